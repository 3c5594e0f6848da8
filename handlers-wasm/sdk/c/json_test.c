// Native: cc -fsanitize=address,undefined json.c json_test.c
#include <assert.h>
#include <string.h>

#include "actiond.h"

// A handler never frees, by design.
const char *__asan_default_options(void) { return "detect_leaks=0"; }

static bool same(const char *actual, const char *expected) { return actual && strcmp(actual, expected) == 0; }

static void members_are_found_only_at_the_top(void) {
    const char *object = " { \"a\" : {\"id\": [1, \"}\\\"\"]} , \"\\u0069d\":7, \"z\":\"x y\"}";
    assert(same(json_member(object, "id"), "7"));
    assert(same(json_member(object, "z"), "\"x y\""));
    assert(same(json_member(json_member(object, "a"), "id"), "[1, \"}\\\"\"]"));
    assert(!json_member(object, "b") && !json_member("[1]", "a") && !json_member(NULL, "a"));
}

static void text_that_is_cut_off_has_no_last_member(void) {
    const char *object = "{\"a\":[\"\\u00e9\\\\\"],\"b\":123}";
    for (size_t length = 0; length < strlen(object); length++) assert(!json_member(strndup(object, length), "b"));
    assert(same(json_member(object, "b"), "123"));
}

static void strings_are_decoded_or_refused(void) {
    assert(same(json_text("\"a\\n\\/\\u00e9\\u2713\\ud83d\\ude00\""), "a\n/é✓😀"));
    assert(same(json_text(json_quote("\"\\\t✓")), "\"\\\t✓"));
    const char *refused[] = {"7", "\"a", "\"\\u0000\"", "\"\\ud83d\"", "\"\\ude00\"", "\"\\u12\"", "\"\\x\""};
    for (size_t at = 0; at < sizeof refused / sizeof *refused; at++) assert(!json_text(refused[at]));
}

static void arrays_and_objects_are_listed_whole(void) {
    const char *const *items = json_items(" [1, \"a,]\" ,[2,{}],null, 5 ]");
    assert(same(items[1], "\"a,]\"") && same(items[2], "[2,{}]") && same(items[4], "5") && !items[5]);
    const char *object = "{\"a\": [], \"b\" :true}";
    assert(same(json_names(object)[1], "\"b\"") && same(json_items(object)[1], "true") && !json_names(object)[2]);
    assert(!json_items("[ ]")[0] && !json_names("{}")[0]);
    assert(!json_items("7") && !json_items("[1,]") && !json_items("[1}") && !json_names("[1]") && !json_items(NULL));
}

static void only_whole_json_is_valid(void) {
    const char *json = "{\"a\":[-0.5e+3,\"\\u00e9\\\\\",true,false,null,{}],\"b\":[ ]}";
    for (size_t length = 0; length < strlen(json); length++) {
        assert(!json_is_valid(strndup(json, length)) && !json_items(strndup(json, length)));
    }
    assert(json_is_valid(json) && json_is_valid(" 7\n"));
    const char *refused[] = {"01", "1.", "-", "NaN", "[1,]", "{1:2}", "\"\t\"", "\"\\x\"", "1 2", "nulls", "{\"a\"}"};
    for (size_t at = 0; at < sizeof refused / sizeof *refused; at++) assert(!json_is_valid(refused[at]));
}

int main(void) {
    arrays_and_objects_are_listed_whole();
    only_whole_json_is_valid();
    members_are_found_only_at_the_top();
    text_that_is_cut_off_has_no_last_member();
    strings_are_decoded_or_refused();
}
