/* The `run`, `stdin` and `signal` requests. The sidecar keeps the fences and the output. */
#include <signal.h>
#include <stdlib.h>

#include "launcher/descendants.h"
#include "launcher/input.h"
#include "launcher/output.h"
#include "launcher/requests.h"
#include "launcher/spawn.h"
#include "shared/reply.h"

#define COMMANDS_MAX 64
#define TIMEOUT_MAX (INT64_MAX / 2)

/* It lives until its process has exited and its output has been passed on. */
struct command {
    LIST_ENTRY(command) entry;
    char *id;
    struct stream *stream; /* NULL once cancelled */
    struct process process;
    struct input input;
    struct output output;
    struct output errors;
    struct watch timeout;
    bool timed_out;
    int exit_code;
};

static LIST_HEAD(, command) commands;
static size_t command_count;

static bool is_running(const struct command *command)
{
    return command->process.child.pid != 0;
}

static struct command *find_command(const json_t *request)
{
    struct command *command = NULL;

    LIST_FOREACH (command, &commands, entry) {
        if (text_equal(command->id, json_get_text(request, "command_id")))
            break;
    }
    return command;
}

static void finish_if_done(void *owner)
{
    struct command *command = owner;

    if (is_running(command) || !output_is_done(&command->output) ||
        !output_is_done(&command->errors))
        return;
    SCOPED(json_drop) json_t *spawn_error = spawn_take_error(&command->process);
    if (command->stream != NULL)
        stream_answer(command->stream,
                      json_pack("{si sb sO*}", "exit_code", command->exit_code, "timed_out",
                                command->timed_out, "spawn_error", spawn_error));
    LIST_REMOVE(command, entry);
    command_count--;
    free(command->id);
    free(command);
}

static void on_exit_code(void *owner, int exit_code)
{
    struct command *command = owner;

    command->exit_code = exit_code;
    /* It may have ended by itself just before the timer's kill. */
    command->timed_out = command->timed_out && exit_code == 128 + SIGKILL;
    watch_stop(&command->timeout);
    input_stop(&command->input);
    output_cut(&command->output);
    output_cut(&command->errors);
    finish_if_done(command);
}

static void send_signal(const struct command *command, int number)
{
    const pid_t pid = command->process.child.pid;

    if (!is_running(command))
        return;
    if (number == SIGKILL)
        descendants_kill(pid, command->process.mark);
    else if (kill(-pid, number) != 0)
        kill(pid, number); /* it is too young to have its group */
}

static void on_timeout(void *owner)
{
    struct command *command = owner;

    command->timed_out = true;
    send_signal(command, SIGKILL);
}

static void on_credit(void *owner, UNUSED size_t size)
{
    struct command *command = owner;

    output_resume(&command->output);
    output_resume(&command->errors);
}

static void on_cancelled(void *owner, UNUSED json_t *answer)
{
    struct command *command = owner;

    command->stream = NULL;
    send_signal(command, SIGKILL);
    output_stop(&command->output);
    output_stop(&command->errors);
    finish_if_done(command);
}

result command_run(struct stream *stream, json_t *request)
{
    static const struct stream_events events = {.credit = on_credit, .ended = on_cancelled};
    const char *id = json_get_text(request, "command_id");
    struct process process = {0};
    int64_t timeout = NEVER;

    if (id == NULL)
        return fail(ERR_INVALID, "command_id must be a text");
    if (find_command(request) != NULL)
        return fail(ERR_CONFLICT, "a command with this command_id is running");
    if (command_count >= COMMANDS_MAX)
        return fail(ERR_BUSY, "the cell is running as many commands as it may");
    TRY(request_number(request, "timeout_ms", TIMEOUT_MAX, &timeout));
    TRY(spawn(request, &process));

    struct command *command = allocate(sizeof(*command));
    const struct pipes *pipes = &process.pipes;
    *command = (struct command){.id = text_clone(id), .stream = stream, .process = process};
    LIST_INSERT_HEAD(&commands, command, entry);
    command_count++;
    stream_attach(stream, &events, command);
    children_await(&command->process.child, on_exit_code, command);
    output_start(&command->output, pipes->output, stream, FRAME_DATA, finish_if_done, command);
    output_start(&command->errors, pipes->errors, stream, FRAME_STDERR, finish_if_done, command);
    input_start(&command->input, pipes->input, json_span(json_object_get(request, "stdin")),
                json_is_true(json_object_get(request, "stream_stdin")));
    if (timeout != NEVER)
        watch_until(&command->timeout, clock_boot() + timeout, on_timeout, command);
    return OK;
}

/* The sidecar refuses an id that never ran, so here and below one that is not found has ended. */
result command_stdin(struct stream *stream, json_t *request)
{
    struct command *command = find_command(request);
    bool running = command != NULL && is_running(command);

    return input_feed(running ? &command->input : NULL, stream, request);
}

result command_signal(struct stream *stream, json_t *request)
{
    const struct command *command = find_command(request);
    int64_t number = 0;

    TRY(request_number(request, "signal", SIGRTMAX, &number));
    if (number == 0)
        return fail(ERR_INVALID, "signal must be the number of a signal");
    if (command != NULL)
        send_signal(command, (int)number);
    reply_outcome(stream, OK);
    return OK;
}
