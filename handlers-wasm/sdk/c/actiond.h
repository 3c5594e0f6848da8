// Write an actiond handler in C: define `handle`.
//
// Strings end in NUL and are never freed, because each run gets a fresh instance.
#ifndef ACTIOND_H
#define ACTIOND_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    ACTIOND_OK,
    ACTIOND_INVALID,   // The parameters are wrong; the agent should propose something else.
    ACTIOND_REJECTED,  // The upstream refused for good.
    ACTIOND_TRANSIENT, // A passing fault. The host tries again only where that cannot repeat a write.
    ACTIOND_UNKNOWN,   // The action may have taken effect; a person resolves it.
} actiond_kind;

typedef struct {
    actiond_kind kind;
    const char *text; // JSON if `kind` is ACTIOND_OK, else a message for the agent. UTF-8.
} actiond_result;

// One attempt at one approved proposal.
typedef struct {
    const char *proposal_id;
    const char *action;
    const char *target;
    const char *params;   // JSON
    const char *settings; // JSON
    const char *facts; // JSON: those that the egress rules name. NULL if the action has no lookups.
    const char *agent;
    const char *user; // NULL if the agent acts for nobody.
    const char *idempotency_key;
    unsigned attempt; // Counts from 1.
} actiond_call;

typedef struct {
    const char *upstream; // As the manifest names it. The host adds its credential.
    const char *method;
    const char *path;           // With any query string; put values in with `actiond_escape`.
    const char *const *headers; // Name, value, ..., NULL. Optional; the host sets Content-Type.
    const char *body;           // Optional.
} actiond_request;

typedef struct {
    int status; // 0 if there was no answer.
    const char *body;
    size_t body_length;
    actiond_result failure; // What anything but a 2xx usually means; `kind` is ACTIOND_OK for a 2xx.
} actiond_response;

// Performs the action.
actiond_result handle(const actiond_call *call);

// Sends a request. One that matches no [[egress]] rule ends the run.
actiond_response actiond_send(actiond_request request);

// A 2xx answer's body, if it is JSON; an empty one counts as null. Otherwise, the failure to return.
actiond_result actiond_json(actiond_response response);

// Percent-encodes a path segment, or a query or form value.
const char *actiond_escape(const char *text);

// Like sprintf, into a new string.
__attribute__((format(printf, 1, 2))) const char *actiond_format(const char *format, ...);

// The JSON text of an object's member. NULL if there is none, or if `object` is NULL or no object.
const char *json_member(const char *object, const char *name);

// The JSON text of each item of an array, or of each member's value of an object, and then NULL.
// NULL if `json` is NULL or neither.
const char *const *json_items(const char *json);

// The name of each member of an object as a JSON string, in the order of `json_items`, and then NULL.
// NULL if `object` is NULL or no object.
const char *const *json_names(const char *object);

// Whether `json` is one whole JSON value, nested at most 128 deep. `strtod` reads a number, and `strcmp` the rest.
bool json_is_valid(const char *json);

// The text that a JSON string holds. NULL if `json` is NULL or no string, or if the text holds NUL.
const char *json_text(const char *json);

// `text` as a JSON string, quotes included.
const char *json_quote(const char *text);

#endif
