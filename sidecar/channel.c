#include "sidecar/channel.h"

#include "shared/protocol/version.h"
#include "sidecar/canary.h"
#include "sidecar/connection.h"
#include "sidecar/end.h"
#include "sidecar/link.h"
#include "sidecar/options.h"
#include "sidecar/tls.h"

#define REDIAL_MAX_MS 100
#define REDIAL_SHARE 8 /* a pause is this part of the time that has been waited */
#define BACKLOG_MAX (8 * MIB)
#define PROVOKED_MAX MIB
#define STDERR_TAIL_MAX 900

static struct {
    struct connection connection;
    struct watch redial;
    int64_t waited; /* for the launcher to listen */
    int64_t launcher_version;
    struct sanitized *start; /* while it is held back */
    bool connected;
    bool started;
    bool ready;
} state;

static void dial(UNUSED void *owner)
{
    connection_dial(&state.connection, &options.channel);
}

static void on_broken(result why)
{
    if (state.connected)
        end_cell(why.code == ERR_PROTOCOL ? END_LAUNCHER_PROTOCOL_ERROR : END_LAUNCHER_LOST,
                 result_text(why));

    /* The launcher starts beside us, so it is usually a few milliseconds from listening. */
    connection_close(&state.connection);
    const int64_t delay = time_min(1 + state.waited / REDIAL_SHARE, REDIAL_MAX_MS);
    state.waited += delay;
    watch_until(&state.redial, clock_boot() + delay, dial, NULL);
}

static RESULT on_connected(SSL **session)
{
    state.connected = true;
    return tls_for_channel(session);
}

static void on_hello_answered(UNUSED void *owner, json_t *answer)
{
    state.launcher_version = protocol_version_in(answer);
    link_dial(NULL);
}

/*
 * This hello is a request because a launcher of version 1 exits at a notice that it does not know,
 * but refuses such a request and lives on. Its refusal has no version, which means version 1.
 */
static RESULT say_hello(void)
{
    static const struct stream_events events = {.ended = on_hello_answered};
    SCOPED(json_drop) json_t *fields = json_pack("{si}", "protocol", PROTOCOL_VERSION);
    SCOPED(sanitized_drop) struct sanitized *hello = NULL;
    struct stream *stream = NULL;

    TRY(sanitize(MESSAGE_HELLO, fields, &hello));
    return channel_open(hello, &events, NULL, &stream);
}

int64_t channel_launcher_version(void)
{
    return state.launcher_version;
}

static RESULT take_resident_exit(const json_t *notice)
{
    const json_t *exit_code = json_object_get(notice, "exit_code");
    struct span tail = json_span(json_object_get(notice, "stderr"));

    if (!json_is_integer(exit_code))
        return fail(ERR_PROTOCOL, "the resident's exit has no code");
    span_take(&tail, tail.size - size_min(tail.size, STDERR_TAIL_MAX));
    end_cell(END_RESIDENT_EXITED,
             text_format("exit code %lld%s%.*s", json_integer_value(exit_code),
                         tail.size > 0 ? ": " : "", (int)tail.size, (const char *)tail.data));
}

/* Each notice can come only once, so notices cannot flood the link. */
static RESULT on_notice(UNUSED void *owner, json_t *notice)
{
    const char *type = json_get_text(notice, "type");

    if (state.started && text_equal(type, "resident_exited"))
        return take_resident_exit(notice);
    if (!state.started || state.ready || !text_equal(type, "ready"))
        return fail(ERR_PROTOCOL, "a notice is unknown or out of turn");
    state.ready = true;
    link_notify_always(json_pack("{ss}", "type", "ready"));
    return OK;
}

void channel_dial(void)
{
    static const struct connection_events events = {
        .connected = on_connected,
        .secured = say_hello,
        .broken = on_broken,
        .wire = {.notice = on_notice},
    };

    state.connection =
        (struct connection){.role = ROLE_CALLER, .events = &events, .provoked_max = PROVOKED_MAX};
    dial(NULL);
}

static void send_start(void)
{
    wire_notify(state.connection.wire, sanitized_json(state.start));
    sanitized_drop(&state.start);
    state.started = true;
}

void channel_start(json_t *enrolment)
{
    if (state.started || state.start != NULL)
        return;
    result outcome = sanitize(MESSAGE_START, enrolment, &state.start);
    if (failed(outcome))
        end_cell(END_ENROLMENT_REFUSED, result_text(outcome));
    canary_check(send_start);
}

void channel_notify_stalled(bool is_stalled)
{
    SCOPED(json_drop) json_t *fields = json_pack("{sb}", "stalled", is_stalled);
    SCOPED(sanitized_drop) struct sanitized *notice = NULL;

    REQUIRE(!failed(sanitize(MESSAGE_LINK, fields, &notice)));
    if (connection_backlog(&state.connection) <= 2 * BACKLOG_MAX)
        wire_notify(state.connection.wire, sanitized_json(notice));
}

result channel_open(const struct sanitized *request, const struct stream_events *events,
                    void *owner, struct stream **stream)
{
    if (connection_backlog(&state.connection) > BACKLOG_MAX)
        return fail(ERR_BUSY, "the cell has not yet read its earlier requests");
    result opened =
        wire_open(state.connection.wire, sanitized_json(request), events, owner, stream);
    /* To a caller, ERR_TOO_LARGE would speak of a file. */
    return opened.code == ERR_TOO_LARGE ? fail(ERR_INVALID, opened.what) : opened;
}

void channel_flush(bool paused)
{
    connection_flush(&state.connection, paused);
}
