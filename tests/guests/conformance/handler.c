#include <stdlib.h>

#include "actiond.h"

static double sum(const char *json) {
    const char *const *items = json_items(json);
    double total = items ? 0 : strtod(json, NULL);
    while (items && *items) total += sum(*items++);
    return total;
}

actiond_result handle(const actiond_call *call) {
    const char *text = json_member(call->params, "text");
    actiond_result answer = actiond_json(actiond_send((actiond_request){
        .upstream = "api",
        .method = text ? "POST" : "GET",
        .path = actiond_format("/items/%s", actiond_escape(json_text(json_member(call->params, "id")))),
        .body = text ? actiond_format("{\"text\": %s}", text) : NULL,
    }));
    if (answer.kind != ACTIOND_OK) return answer;
    const char *name = json_text(json_member(answer.text, "name"));
    return (actiond_result){
        ACTIOND_OK,
        actiond_format("{\"sum\": %.17g, \"name\": %s, \"user\": %s, \"attempt\": %u, \"settings\": %s, \"facts\": %s}",
                       sum(answer.text), name ? json_quote(name) : "null", call->user ? json_quote(call->user) : "null",
                       call->attempt, call->settings, call->facts ? call->facts : "{}"),
    };
}
