#include "control-plane/cli/process.h"

#include "control-plane/common/formats.h"

void process_drop(struct process *process)
{
    json_drop(&process->result);
}

json_t *process_request(json_t *argv, json_t *env, int64_t timeout)
{
    json_t *request = json_pack("{sO sO*}", "argv", argv, "env", env);

    if (timeout > 0)
        json_object_set_new(request, "timeout_seconds", json_real((double)timeout / SECONDS(1)));
    return request;
}

result process_take_result(struct process *process, json_t *outcome, struct problem *problem)
{
    const json_t *code = json_object_get(outcome, "exit_code");

    if (!json_is_integer(code) || json_integer_value(code) < 0 ||
        json_integer_value(code) > UINT8_MAX)
        return complain(problem, ERR_PROTOCOL, "the command's result has no valid exit code");
    process->result = json_incref(outcome);
    return OK;
}

int process_exit_code(const struct process *process)
{
    return (int)json_integer_value(json_object_get(process->result, "exit_code"));
}

static RESULT ask_for_result(struct process *process, struct call *call, struct problem *problem)
{
    TRY(client_call(process->remote->client, call, problem));
    if (call->status == 202)
        return OK;
    return process_take_result(process, json_object_get(call->answer, "result"), problem);
}

result process_start(struct process *process, const struct remote *remote, json_t *request,
                     struct problem *problem)
{
    SCOPED(text_drop) char *path = remote_path(remote, "/commands");
    SCOPED(call_drop) struct call call = remote_call(remote, "POST", path);
    bool streams = json_is_true(json_object_get(request, "stream_stdin")) ||
                   json_is_true(json_object_get(request, "stream_output"));

    *process = (struct process){.remote = remote};
    uuid_generate(process->id);
    json_object_set_new(request, "command_id", json_string(process->id));
    json_object_set_new(request, "wait_seconds", json_integer(streams ? 0 : CLIENT_WAIT_SECONDS));
    call.json = request;
    if (streams)
        return client_call(remote->client, &call, problem);
    return ask_for_result(process, &call, problem);
}

result process_wait(struct process *process, struct problem *problem)
{
    SCOPED(text_drop) char *path = NULL;
    path = remote_path(process->remote, "/commands/%s?wait_seconds=%d", process->id,
                       CLIENT_WAIT_SECONDS);
    SCOPED(call_drop) struct call call = remote_call(process->remote, "GET", path);

    while (process->result == NULL)
        TRY(ask_for_result(process, &call, problem));
    return OK;
}

static RESULT put_stdin(const struct process *process, struct client *client, size_t offset,
                        struct span bytes, bool is_last, struct problem *problem)
{
    SCOPED(text_drop) char *path = NULL;
    path = remote_path(process->remote, "/commands/%s/stdin?offset=%zu&eof=%s", process->id, offset,
                       is_last ? "true" : "false");
    SCOPED(call_drop) struct call call = remote_call(process->remote, "PUT", path);

    call.upload = &(struct upload){bytes.data, -1, bytes.size};
    call.may_idle = true;
    result outcome = client_call(client, &call, problem);
    return call_refused_as(&call, "conflict") ? fail(ERR_INVALID, "a wrong offset") : outcome;
}

result process_feed(struct process *process, struct client *client, struct span bytes, bool is_last,
                    struct problem *problem)
{
    size_t end = process->fed + bytes.size;
    result outcome = put_stdin(process, client, process->fed, bytes, is_last, problem);

    /* A retry is refused if the first attempt got through. Then the cell is at the next offset. */
    if (outcome.code == ERR_INVALID)
        outcome = put_stdin(process, client, end, span_of_text(""), is_last, problem);
    process->fed = end;
    return outcome;
}

result process_signal(const struct process *process, struct client *client, int number,
                      struct problem *problem)
{
    SCOPED(text_drop) char *path = remote_path(process->remote, "/commands/%s/signal", process->id);
    SCOPED(json_drop) json_t *request = json_pack("{si}", "signal", number);
    SCOPED(call_drop) struct call call = remote_call(process->remote, "POST", path);

    call.json = request;
    return client_call(client, &call, problem);
}
