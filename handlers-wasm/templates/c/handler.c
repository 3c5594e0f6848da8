#include "actiond.h"

actiond_result handle(const actiond_call *call) {
    const char *ticket = json_text(json_member(call->params, "ticket"));
    const char *text = json_text(json_member(call->params, "text"));
    if (!ticket || !text) return (actiond_result){ACTIOND_INVALID, "ticket and text must be text without NUL"};

    actiond_response response = actiond_send((actiond_request){
        .upstream = "api",
        .method = "POST",
        .path = actiond_format("/tickets/%s/notes", actiond_escape(ticket)),
        .body = actiond_format("{\"text\": %s}", json_quote(text)),
    });
    actiond_result note = actiond_json(response);
    if (note.kind != ACTIOND_OK) return note;

    const char *id = json_text(json_member(note.text, "id"));
    if (!id) return (actiond_result){ACTIOND_UNKNOWN, "the answer names no note"};
    return (actiond_result){ACTIOND_OK, actiond_format("{\"note_id\": %s}", json_quote(id))};
}
