// Joins `handle` and `actiond_send` to the generated bindings.
#define _GNU_SOURCE // vasprintf and mempcpy
#include "actiond.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "bindings.h"

// Enough for an API's explanation; an HTML error page should not fill the agent's context.
enum { QUOTED_CHARS = 500 };

static exports_actiond_handler_action_list_upstream_t upstreams;

// The bindings expect this from an object file that holds the WIT; the build embeds the WIT instead.
void __component_type_object_force_link_bindings(void) {}

static void *allocate(size_t size) {
    void *memory = calloc(size + 1, 1);
    if (!memory) abort();
    return memory;
}

static char *terminated(const uint8_t *bytes, size_t length) { return memcpy(allocate(length), bytes, length); }

static char *from_wit(bindings_string_t string) { return terminated(string.ptr, string.len); }

static bindings_string_t to_wit(const char *text) { return (bindings_string_t){(uint8_t *)text, strlen(text)}; }

const char *actiond_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    if (vasprintf(&text, format, arguments) < 0) abort();
    va_end(arguments);
    return text;
}

const char *actiond_escape(const char *text) {
    char *escaped = allocate(3 * strlen(text));
    for (char *out = escaped; *text; text++) {
        unsigned char byte = *text;
        bool plain = isalnum(byte) || strchr("-._~", byte);
        out += sprintf(out, plain ? "%c" : "%%%02X", byte);
    }
    return escaped;
}

// The length of the UTF-8 character at `at`, or 0 if there is none. NUL counts as none.
static size_t character_length(const char *at) {
    const unsigned char *bytes = (const unsigned char *)at;
    size_t length = *bytes < 0x80 ? *bytes > 0 : *bytes < 0xC2 ? 0 : *bytes < 0xE0 ? 2 : *bytes < 0xF0 ? 3 : 4;
    unsigned long point = *bytes & (0x7F >> length);
    for (size_t next = 1; next < length; next++) {
        if ((bytes[next] & 0xC0) != 0x80) return 0;
        point = point << 6 | (bytes[next] & 0x3F);
    }
    if (length == 3 && (point < 0x800 || (point & 0xF800) == 0xD800)) return 0;
    if (length == 4 && (*bytes > 0xF4 || point < 0x10000 || point > 0x10FFFF)) return 0;
    return length;
}

// Up to `most` characters from `*at` as UTF-8, because text that is not would trap. It moves `*at` past them.
static char *mended(const char **at, const char *end, size_t most) {
    size_t size = end - *at;
    char *text = allocate(4 * (size < most ? size : most)), *out = text;
    for (; *at < end && most > 0; most--) {
        size_t length = character_length(*at);
        out = length ? mempcpy(out, *at, length) : stpcpy(out, "\uFFFD");
        *at += length ? length : 1;
    }
    return text;
}

static const char *after_byte_order_mark(const char *body) { return body + (strncmp(body, "\uFEFF", 3) ? 0 : 3); }

static const char *describe(const actiond_response *response) {
    const char *at = after_byte_order_mark(response->body), *end = response->body + response->body_length;
    while (at < end && isspace((unsigned char)*at)) at++;
    while (at < end && isspace((unsigned char)end[-1])) end--;
    const char *quoted = mended(&at, end, QUOTED_CHARS);
    const char *more = at < end ? "…" : "";
    return actiond_format("the upstream answered %d%s%s%s", response->status, *quoted ? ": " : "", quoted, more);
}

actiond_result actiond_json(actiond_response response) {
    if (response.failure.kind != ACTIOND_OK) return response.failure;
    const char *at = after_byte_order_mark(response.body), *end = response.body + response.body_length;
    if (at == end) return (actiond_result){ACTIOND_OK, "null"};
    const char *json = at;
    while (at < end && character_length(at)) at += character_length(at);
    if (at < end) json = mended(&(const char *){json}, end, response.body_length);
    if (json_is_valid(json)) return (actiond_result){ACTIOND_OK, json};
    // The host knows whether a write has happened, and repeats it only if that is safe.
    return (actiond_result){ACTIOND_TRANSIENT,
                            actiond_format("the upstream answered %d: not the expected JSON", response.status)};
}

static actiond_kind classify(const actiond_handler_http_response_t *answer) {
    int status = answer->status;
    if (status >= 200 && status < 300) return ACTIOND_OK;
    if (status == 400 || status == 404 || status == 410 || status == 413 || status == 422) return ACTIOND_INVALID;
    if (status == 408 || status == 425 || status == 429 || status >= 500) return ACTIOND_TRANSIENT;
    for (size_t at = 0; status == 403 && at < answer->headers.len; at++) {
        if (strcasecmp(from_wit(answer->headers.ptr[at].f0), "retry-after") == 0) return ACTIOND_TRANSIENT;
    }
    // After a redirect the host still ends a write as unknown.
    return ACTIOND_REJECTED;
}

static const char *base_url(const char *name) {
    for (size_t at = 0; at < upstreams.len; at++) {
        if (strcmp(from_wit(upstreams.ptr[at].name), name) == 0) return from_wit(upstreams.ptr[at].base_url);
    }
    return NULL;
}

static actiond_handler_http_headers_t header_pairs(const char *const *flat) {
    size_t count = 0;
    while (flat && flat[2 * count] && flat[2 * count + 1]) count++;
    bindings_tuple2_string_string_t *pairs = allocate(count * sizeof *pairs);
    for (size_t at = 0; at < count; at++) {
        pairs[at] = (bindings_tuple2_string_string_t){to_wit(flat[2 * at]), to_wit(flat[2 * at + 1])};
    }
    return (actiond_handler_http_headers_t){pairs, count};
}

static actiond_response unanswered(actiond_kind kind, const char *message) {
    return (actiond_response){.body = "", .failure = {kind, message}};
}

actiond_response actiond_send(actiond_request request) {
    const char *base = base_url(request.upstream);
    if (!base) {
        return unanswered(ACTIOND_REJECTED,
                          actiond_format("the handler needs the upstream `%s`; name it in an [[egress]] rule "
                                         "of the manifest",
                                         request.upstream));
    }
    bindings_string_t body = to_wit(request.body ? request.body : "");
    actiond_handler_http_request_t outgoing = {
        .method = to_wit(request.method),
        .url = to_wit(actiond_format("%s%s", base, request.path)),
        .headers = header_pairs(request.headers),
        .body = {body.ptr, body.len},
    };
    actiond_handler_http_response_t answer;
    actiond_handler_http_send_error_t error;
    if (!actiond_handler_http_send(&outgoing, &answer, &error)) {
        // The host knows whether a write is in doubt, and then repeats it only if the action is idempotent.
        bool left = error.tag == ACTIOND_HANDLER_HTTP_SEND_ERROR_NO_ANSWER;
        const char *what = left ? "got no answer, and may have taken effect" : "was not sent";
        const char *cause = from_wit(left ? error.val.no_answer : error.val.not_sent);
        return unanswered(ACTIOND_TRANSIENT, actiond_format("the request %s: %s", what, cause));
    }
    actiond_response response = {
        .status = answer.status,
        .body = terminated(answer.body.ptr, answer.body.len),
        .body_length = answer.body.len,
        .failure.kind = classify(&answer),
    };
    response.failure.text = describe(&response);
    return response;
}

bool exports_actiond_handler_action_run(exports_actiond_handler_action_invocation_t *invocation,
                                        bindings_string_t *json,
                                        exports_actiond_handler_action_failure_t *failure) {
    upstreams = invocation->upstreams;
    actiond_result result = handle(&(actiond_call){
        .proposal_id = from_wit(invocation->proposal_id),
        .action = from_wit(invocation->action),
        .target = from_wit(invocation->target),
        .params = from_wit(invocation->params),
        .settings = json_member(from_wit(invocation->context), "settings"),
        .facts = json_member(from_wit(invocation->context), "facts"),
        .agent = from_wit(invocation->agent),
        .user = invocation->user.is_some ? from_wit(invocation->user.val) : NULL,
        .idempotency_key = from_wit(invocation->idempotency_key),
        .attempt = invocation->attempt,
    });

    // The bindings free what is returned, and the text may be a literal.
    bindings_string_t text;
    bindings_string_dup(&text, result.text ? result.text : "null");
    switch (result.kind) {
    case ACTIOND_OK:
        *json = text;
        return true;
    case ACTIOND_INVALID:
        failure->tag = EXPORTS_ACTIOND_HANDLER_ACTION_FAILURE_INVALID;
        break;
    case ACTIOND_REJECTED:
        failure->tag = EXPORTS_ACTIOND_HANDLER_ACTION_FAILURE_REJECTED;
        break;
    case ACTIOND_TRANSIENT:
        failure->tag = EXPORTS_ACTIOND_HANDLER_ACTION_FAILURE_TRANSIENT;
        break;
    default:
        failure->tag = EXPORTS_ACTIOND_HANDLER_ACTION_FAILURE_UNKNOWN;
    }
    // Every member of the union is a string.
    failure->val.unknown = text;
    return false;
}
