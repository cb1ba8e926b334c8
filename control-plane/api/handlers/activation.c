/* Activating a cell, and fetching its resident's result. */
#include "control-plane/api/call.h"
#include "control-plane/api/routes.h"

/* Even a result that is already there takes a trip to the cell. */
#define RESULT_WAIT_MIN SECONDS(1)

result handle_activate(struct request *request)
{
    static const char *const known[] = {"payload", "env", NULL};
    static const struct call_kind kind = {.verifies = true, .answered = call_reply_ok};
    struct fields in = request_body(request);

    request_allow_no_query(request);
    fields_allow_only(&in, known);
    json_t *payload = json_object_get(request->body, "payload");
    json_t *env = field_environment(&in, "env");
    const struct member members[] = {
        {"op", json_string("activate")},
        {"payload", payload != NULL ? json_incref(payload) : json_null()},
        {"env", env != NULL ? json_incref(env) : json_object()},
    };
    return call_start(request, &kind, object_of(members, COUNT(members)), NEVER);
}

static result on_result(struct request *request, json_t *answer, const struct call_output *output)
{
    (void)answer;
    return call_reply_json(request, "result", output);
}

static void on_no_result_yet(struct request *request)
{
    reply(request, 202, json_pack("{sn}", "result"));
}

result handle_result(struct request *request)
{
    static const char *const known[] = {"wait_seconds", NULL};
    static const struct call_kind kind = {
        .keep_max = MIB,
        .answered = on_result,
        .gave_up = on_no_result_yet,
    };
    struct fields query = request_query(request);

    fields_allow_only(&query, known);
    int64_t wait = field_duration(&query, "wait_seconds", WAIT_SECONDS_MAX, NEVER);
    return call_start(request, &kind, json_pack("{ss}", "op", "result"),
                      wait > RESULT_WAIT_MIN ? wait : RESULT_WAIT_MIN);
}
