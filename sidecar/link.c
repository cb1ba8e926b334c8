#include "sidecar/link.h"

#include "shared/log.h"
#include "sidecar/activation.h"
#include "sidecar/authority.h"
#include "sidecar/channel.h"
#include "sidecar/connection.h"
#include "sidecar/end.h"
#include "sidecar/options.h"
#include "sidecar/requests.h"
#include "sidecar/resolve.h"
#include "sidecar/tls.h"

#define REDIAL_MIN_MS 20
#define REDIAL_MAX_MS 2000
#define CONNECT_TIMEOUT_MS 5000
#define ENROL_TIMEOUT_MS 30000
#define PING_MAX_MS SECONDS(86400)
#define PINGS_MISSED_MAX 3
#define CONGESTION MIB

static struct {
    struct connection connection;
    struct watch timer; /* until the next dial, or until we give this connection up */
    int64_t redial_delay;
    int64_t silence_max;
    bool enrolled; /* on this connection */
    bool launcher_ready;
    const char *last_failure;
} state;

/* Takes the notice over. */
static void say(json_t *notice)
{
    if (state.connection.wire != NULL)
        wire_notify(state.connection.wire, notice);
    json_decref(notice);
}

static void on_redial(UNUSED void *owner)
{
    link_dial();
}

static void on_broken(result why)
{
    /* An outage may last for hours, so only a change is logged. */
    if (!text_equal(why.what, state.last_failure))
        LOG(LOG_WARN, "link_down", log_text("cell_id", options.cell_id), log_error(why));
    state.last_failure = why.what;
    state.enrolled = false;
    resolve_cancel();
    connection_close(&state.connection);

    /* The spread keeps a pool's cells from all dialling a restarted control plane at once. */
    int64_t spread = clock_boot() % (state.redial_delay / 2);
    watch_until(&state.timer, clock_boot() + state.redial_delay - spread, on_redial, NULL);
    state.redial_delay = time_min(state.redial_delay * 2, REDIAL_MAX_MS);
}

static void on_silence(UNUSED void *owner)
{
    on_broken(fail(ERR_UNAVAILABLE, "the control plane is silent"));
}

static void allow_silence(int64_t duration)
{
    watch_until(&state.timer, clock_boot() + duration, on_silence, NULL);
}

static void on_heard(void)
{
    if (state.enrolled)
        allow_silence(state.silence_max);
}

static RESULT on_connected(SSL **session)
{
    allow_silence(ENROL_TIMEOUT_MS);
    return tls_for_link(session);
}

/* The token is read only now that the server is verified, and is not kept. */
static RESULT say_hello(void)
{
    SCOPED(secret_drop) struct secret *token = NULL;
    TRY(reword(secret_load(options.token_file, &token), "cannot read a token from --token-file"));

    SCOPED(json_drop) json_t *hello = NULL;
    hello = json_pack("{ss ss so}", "type", "hello", "cell_id", options.cell_id, "token",
                      secret_json(token));
    if (hello == NULL || json_dumpb(hello, NULL, 0, JSON_COMPACT) > FRAME_REPLY_MAX)
        return fail(ERR_INVALID, "the cell's id or token is not text");
    say(json_incref(hello));
    return OK;
}

static void take_enrolment(json_t *notice)
{
    int64_t ping = json_integer_value(json_object_get(notice, "ping_ms"));
    if (ping < 1 || ping > PING_MAX_MS)
        end_cell(END_ENROLMENT_REFUSED, "ping_ms is missing or out of range");
    authority_enrol(notice);
    channel_start(notice);

    state.enrolled = true;
    state.last_failure = NULL;
    state.redial_delay = REDIAL_MIN_MS;
    state.silence_max = PINGS_MISSED_MAX * ping;
    on_heard();
    if (state.launcher_ready)
        link_say_ready();
    link_say_activated();
}

static RESULT on_notice(UNUSED void *owner, json_t *notice)
{
    const char *type = json_get_text(notice, "type");

    if (text_equal(type, "stop"))
        end_cell(END_STOPPED, "");
    else if (text_equal(type, "ping"))
        say(json_pack("{ss}", "type", "pong"));
    else if (text_equal(type, "enrol"))
        take_enrolment(notice);
    else if (text_equal(type, "lease") && state.enrolled)
        authority_bind(notice);
    else
        return fail(ERR_PROTOCOL, "a notice is unknown or out of turn");
    return OK;
}

static RESULT on_opened(UNUSED void *owner, struct stream *stream, json_t *request)
{
    requests_serve(stream, request);
    return OK;
}

void link_prepare(void)
{
    static const struct connection_events events = {
        .connected = on_connected,
        .secured = say_hello,
        .heard = on_heard,
        .broken = on_broken,
        .wire = {.notice = on_notice, .opened = on_opened},
    };

    state.redial_delay = REDIAL_MIN_MS;
    state.connection = (struct connection){
        .role = ROLE_CALLEE, .events = &events, .provoked_max = SIZE_MAX, .fd = -1};
}

static void on_resolved(const struct address *address)
{
    if (address == NULL) {
        on_broken(fail(ERR_NOT_FOUND, "the link's host name has no address"));
        return;
    }
    allow_silence(CONNECT_TIMEOUT_MS);
    connection_dial(&state.connection, address);
}

void link_dial(void)
{
    allow_silence(ENROL_TIMEOUT_MS);
    resolve_start(options.link, on_resolved);
}

void link_say_ready(void)
{
    state.launcher_ready = true;
    if (state.enrolled)
        say(json_pack("{ss}", "type", "ready"));
}

void link_say_activated(void)
{
    if (state.enrolled && activation_digest()[0] != '\0')
        say(json_pack("{ss ss}", "type", "activated", "digest", activation_digest()));
}

void link_say_ended(const char *reason, const char *detail)
{
    say(json_pack("{ss ss so}", "type", "ended", "reason", reason, "detail",
                  json_lossy(span_of_text(detail))));
}

void link_flush(void)
{
    connection_flush(&state.connection, false);
}

void link_drain(int64_t patience)
{
    connection_drain(&state.connection, clock_boot() + patience);
}

bool link_is_congested(void)
{
    return state.connection.wire != NULL && wire_output(state.connection.wire).size > CONGESTION;
}
