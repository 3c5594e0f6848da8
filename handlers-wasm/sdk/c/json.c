// Reads JSON as pieces of its own text. Only `json_is_valid` checks what it passes over.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "actiond.h"

static const char SPACE[] = " \t\r\n";

static char *buffer(size_t length) {
    char *memory = calloc(length + 1, 1);
    if (!memory) abort();
    return memory;
}

// Some C libraries measure the whole text in `strspn` and `strncmp`, which would make reading it quadratic.
static const char *skip_any(const char *at, const char *set) {
    while (*at && strchr(set, *at)) at++;
    return at;
}

static const char *skip_word(const char *at, const char *word) {
    while (*word && *at == *word) at++, word++;
    return *word ? NULL : at;
}

static const char *skip_space(const char *at) { return skip_any(at, SPACE); }

// Just past the string that opens at `at`, or NULL if it never closes.
static const char *skip_string(const char *at) {
    for (at++; *at != '"'; at++) {
        if (*at == '\\') at++;
        if (!*at) return NULL;
    }
    return at + 1;
}

// Just past the member's value that starts at `at`, or NULL if the text ends first.
static const char *skip_value(const char *at) {
    size_t depth = 0;
    while (at && *at) {
        if (depth == 0 && (strchr(",}]", *at) || strchr(SPACE, *at))) return at;
        if (*at == '{' || *at == '[') depth++;
        if (*at == '}' || *at == ']') depth--;
        at = *at == '"' ? skip_string(at) : at + 1;
    }
    return NULL;
}

const char *json_member(const char *object, const char *name) {
    if (!object) return NULL;
    const char *at = skip_space(object);
    if (*at != '{') return NULL;
    // Of members with one name, the last counts, as it does in the other languages.
    const char *found = NULL, *found_end = NULL;
    do {
        const char *key = skip_space(at + 1);
        if (*key != '"' || !(at = skip_string(key))) return NULL;
        at = skip_space(at);
        if (*at != ':') return NULL;
        const char *value = skip_space(at + 1);
        if (!(at = skip_value(value)) || at == value) return NULL;
        const char *text = json_text(key);
        if (text && strcmp(text, name) == 0) found = value, found_end = at;
        free((void *)text);
        at = skip_space(at);
    } while (*at == ',');
    return found ? memcpy(buffer(found_end - found), found, found_end - found) : NULL;
}

static const char **append(const char **list, size_t *count, const char *start, const char *end) {
    // The list doubles whenever its count is a power of two.
    if ((*count & (*count - 1)) == 0) list = realloc(list, (2 * *count + 2) * sizeof *list);
    if (!list) abort();
    list[(*count)++] = memcpy(buffer(end - start), start, end - start);
    list[*count] = NULL;
    return list;
}

static const char *const *parts(const char *json, bool wants_names) {
    const char *at = json ? skip_space(json) : "";
    bool is_object = *at == '{';
    if (!is_object && (*at != '[' || wants_names)) return NULL;
    const char close = is_object ? '}' : ']';
    const char **list = (const char **)buffer(sizeof *list);
    if (*skip_space(at + 1) == close) return list;
    size_t count = 0;
    do {
        const char *value = skip_space(at + 1);
        if (is_object) {
            if (*value != '"' || !(at = skip_string(value)) || *skip_space(at) != ':') return NULL;
            if (wants_names) list = append(list, &count, value, at);
            value = skip_space(skip_space(at) + 1);
        }
        if (!(at = skip_value(value)) || at == value) return NULL;
        if (!wants_names) list = append(list, &count, value, at);
        at = skip_space(at);
    } while (*at == ',');
    return *at == close ? list : NULL;
}

const char *const *json_items(const char *json) { return parts(json, false); }

const char *const *json_names(const char *object) { return parts(object, true); }

// Each of these gives what follows its part, or NULL if that part is not valid.

static const char *valid_digits(const char *at) { return isdigit((unsigned char)*at) ? skip_any(at, "0123456789") : NULL; }

static const char *valid_number(const char *at) {
    at += *at == '-';
    at = *at == '0' ? at + 1 : valid_digits(at);
    if (at && *at == '.') at = valid_digits(at + 1);
    if (at && (*at == 'e' || *at == 'E')) at = valid_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    return at;
}

static const char *valid_string(const char *at) {
    if (*at != '"') return NULL;
    for (at++; *at != '"'; at++) {
        if ((unsigned char)*at < ' ') return NULL;
        if (*at != '\\') continue;
        if (!*++at || !strchr("\"\\/bfnrtu", *at)) return NULL;
        for (int digit = 1; *at == 'u' && digit <= 4; digit++) {
            if (!isxdigit((unsigned char)at[digit])) return NULL;
        }
    }
    return at + 1;
}

static const char *valid_value(const char *at, int depth_left) {
    at = skip_space(at);
    if (*at == '"') return valid_string(at);
    if (isalpha((unsigned char)*at)) return skip_word(at, *at == 't' ? "true" : *at == 'f' ? "false" : "null");
    if (*at != '{' && *at != '[') return valid_number(at);
    const char close = *at == '{' ? '}' : ']';
    if (depth_left == 0) return NULL;
    if (*skip_space(at + 1) == close) return skip_space(at + 1) + 1;
    do {
        if (close == '}' && (!(at = valid_string(skip_space(at + 1))) || *(at = skip_space(at)) != ':')) return NULL;
        if (!(at = valid_value(at + 1, depth_left - 1))) return NULL;
        at = skip_space(at);
    } while (*at == ',');
    return *at == close ? at + 1 : NULL;
}

bool json_is_valid(const char *json) {
    const char *end = json ? valid_value(json, 128) : NULL;
    return end && !*skip_space(end);
}

// The UTF-16 unit of the \uXXXX at `at`, or 0 if there is none.
static unsigned long read_unit(const char *at) {
    if (!skip_word(at, "\\u")) return 0;
    for (int digit = 2; digit < 6; digit++) {
        if (!isxdigit((unsigned char)at[digit])) return 0;
    }
    char digits[5] = {at[2], at[3], at[4], at[5]};
    return strtoul(digits, NULL, 16);
}

static char *write_utf8(char *out, unsigned long point) {
    static const unsigned char LEADS[] = {0x00, 0xC0, 0xE0, 0xF0};
    int following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = LEADS[following] | point >> 6 * following;
    while (following--) *out++ = 0x80 | (point >> 6 * following & 0x3F);
    return out;
}

const char *json_text(const char *json) {
    static const char ESCAPES[] = "\"\\/bfnrt", MEANINGS[] = "\"\\/\b\f\n\r\t";
    const char *end = json && *json == '"' ? skip_string(json) : NULL;
    if (!end) return NULL;
    char *text = buffer(end - json), *out = text;
    for (const char *at = json + 1; at < end - 1;) {
        if (*at != '\\') {
            *out++ = *at++;
            continue;
        }
        const char *escape = strchr(ESCAPES, at[1]);
        if (escape) {
            *out++ = MEANINGS[escape - ESCAPES];
            at += 2;
            continue;
        }
        unsigned long point = read_unit(at);
        if (point == 0 || (point & 0xFC00) == 0xDC00) return NULL;
        at += 6;
        if ((point & 0xFC00) == 0xD800) {
            unsigned long low = read_unit(at);
            if ((low & 0xFC00) != 0xDC00) return NULL;
            point = 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF));
            at += 6;
        }
        out = write_utf8(out, point);
    }
    return text;
}

const char *json_quote(const char *text) {
    char *json = buffer(6 * strlen(text) + 2), *out = json;
    *out++ = '"';
    for (; *text; text++) {
        unsigned char byte = *text;
        if (byte == '"' || byte == '\\' || iscntrl(byte)) {
            out += sprintf(out, "\\u%04x", byte);
        } else {
            *out++ = byte;
        }
    }
    *out = '"';
    return json;
}
