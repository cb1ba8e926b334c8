#include "control-plane/http/server.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "control-plane/http/connections.h"

/* Room for connections that have been cut off, and that libmicrohttpd has not closed yet. */
#define CONNECTIONS_CLOSING 32U
#define TLS_PRIORITIES "SECURE128:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:-SHA1"
/* This bounds a request's head and buffers its upload. All of it is cleared after each request. */
#define CONNECTION_MEMORY (32 * KIB)
/* A refused body is read to its end, up to this much, so that its sender gets to read why. */
#define DISCARD_MAX (16 * MIB)
#define HANGUPS_PER_TURN 64
#define FLUSH_ROUNDS_MAX 16
#define GATHER_ROUNDS_MAX 4
#define BUSY_ROUNDS_MAX 8

/* Reads one request. */
struct reader {
    LIST_ENTRY(reader) entry;
    struct exchange *exchange;
    void *request;
    struct head head; /* its method is NULL until all of it has come */
    bool has_escaped_path;
    struct admission admitted;
    size_t received;
    struct buffer body;
    bool has_whole_body;
};

struct http {
    const struct http_hooks *hooks;
    void *owner;
    struct MHD_Daemon *daemon;
    struct http_certificate *renewed; /* NULL while the daemon's own is in use */
    struct event *daemon_event;
    struct event *hangup_event;
    struct connections connections;
    struct exchanges exchanges;
    LIST_HEAD(, reader) readers;
};

/* ---- Reading a request ---- */

static bool is_open(const struct reader *reader)
{
    return exchange_state(reader->exchange) == EXCHANGE_OPEN;
}

static bool wants_json(const struct reader *reader)
{
    return is_open(reader) && reader->admitted.body != BODY_NONE &&
           reader->admitted.body != BODY_RAW;
}

static RESULT check_size(const struct reader *reader, size_t size)
{
    if (size > reader->admitted.body)
        return fail(ERR_TOO_LARGE, "the JSON is over this route's limit");
    return OK;
}

/* Only here is the path seen before it is decoded, when %00 would end it and %2F split it. */
static void *on_request_line(void *context, const char *uri, struct MHD_Connection *connection)
{
    struct http *http = context;
    struct reader *reader = allocate(sizeof(*reader));

    reader->request = http->hooks->new_request(http->owner);
    reader->exchange = exchange_new(&http->exchanges, connection, reader->request);
    reader->head.uri_end = uri != NULL ? uri + strlen(uri) : NULL;
    reader->has_escaped_path = uri == NULL || uri[strcspn(uri, "%?")] == '%';
    LIST_INSERT_HEAD(&http->readers, reader, entry);
    return reader;
}

/* An answer that is sent from here, before the body, also closes the connection. */
static bool read_head(struct http *http, struct reader *reader)
{
    struct exchange *exchange = reader->exchange;
    const struct head *head = &reader->head;

    if (reply_if_failed(exchange, head_check(head)))
        return exchange_send(exchange);
    if (reader->has_escaped_path)
        reply_if_failed(exchange, fail(ERR_PROTOCOL, "the path must not hold a % escape"));
    else
        reader->admitted = http->hooks->admit(reader->request, exchange, head);

    if (wants_json(reader) && !head_says_json(head))
        reply_error(exchange, 415, "unsupported_media_type",
                    "Content-Type must be application/json");
    if (wants_json(reader))
        reply_if_failed(exchange, check_size(reader, head_declared_length(head)));

    bool skips_body =
        head_value(head, "Expect") != NULL || head_declared_length(head) > DISCARD_MAX;
    if (exchange_state(exchange) == EXCHANGE_ANSWERED && skips_body)
        return exchange_send(exchange);
    return true;
}

/* Leaves in *size how much was not taken. */
static bool read_body(struct reader *reader, const char *data, size_t *size)
{
    struct exchange *exchange = reader->exchange;
    struct span bytes = span_of(data, *size);

    if (is_open(reader) && reader->admitted.body == BODY_RAW) {
        *size -= exchange_upload(exchange, bytes);
        return true;
    }
    *size = 0;
    reader->received += bytes.size;
    if (wants_json(reader) && !reply_if_failed(exchange, check_size(reader, reader->received)) &&
        !reply_if_failed(exchange, exchange_reserve_bytes(exchange, bytes.size)))
        buffer_append(&reader->body, bytes);
    return reader->admitted.is_authenticated || reader->received <= DISCARD_MAX;
}

/* libmicrohttpd comes here again each time that the connection is resumed. */
static bool end_body(struct http *http, struct reader *reader)
{
    if (!reader->has_whole_body && is_open(reader)) {
        if (reader->admitted.body == BODY_RAW)
            exchange_end_upload(reader->exchange);
        else
            http->hooks->dispatch(reader->request, buffer_span(&reader->body));
    }
    reader->has_whole_body = true;
    buffer_drop(&reader->body);
    return exchange_send(reader->exchange);
}

static enum MHD_Result on_progress(void *http, struct MHD_Connection *connection, const char *path,
                                   const char *method, const char *version, const char *data,
                                   size_t *size, void **state)
{
    struct reader *reader = *state;

    if (reader == NULL || exchange_is_abandoned(reader->exchange))
        return MHD_NO;
    if (reader->head.method == NULL) {
        reader->head = (struct head){connection, method, path, reader->head.uri_end, version};
        return read_head(http, reader) ? MHD_YES : MHD_NO;
    }
    return (*size > 0 ? read_body(reader, data, size) : end_body(http, reader)) ? MHD_YES : MHD_NO;
}

static void on_request_done(void *context, struct MHD_Connection *connection, void **state,
                            UNUSED enum MHD_RequestTerminationCode code)
{
    struct http *http = context;
    struct reader *reader = *state;

    if (reader != NULL) {
        struct exchange_summary summary = exchange_free(reader->exchange);
        http->hooks->free_request(reader->request, &summary);
        LIST_REMOVE(reader, entry);
        buffer_drop(&reader->body);
        free(reader);
    }
    *state = NULL;
    connection_set_deadline(connection, true);
}

/* ---- Running libmicrohttpd ---- */

static bool has_input(const struct http *http)
{
    struct pollfd daemon = {.fd = event_get_fd(http->daemon_event), .events = POLLIN};
    return poll(&daemon, 1, 0) == 1;
}

/* Each round takes each connection one step on. A delay of 0 means that one has more to do. */
static void run_while_busy(struct http *http, int rounds_max)
{
    MHD_UNSIGNED_LONG_LONG delay = 0;

    for (int round = 0; round < rounds_max && delay == 0; round++) {
        MHD_run(http->daemon);
        if (MHD_get_timeout(http->daemon, &delay) != MHD_YES)
            return;
    }
}

static void run_daemon(void *context)
{
    struct http *http = context;
    MHD_UNSIGNED_LONG_LONG delay = 0;

    /* A round reads 16 KiB of an upload, and several of those then share one write to the cell. */
    run_while_busy(http, BUSY_ROUNDS_MAX);
    /* While answers are held for a commit, requests that have already come get to share it. */
    for (int round = 0;
         round < GATHER_ROUNDS_MAX && !LIST_EMPTY(&http->exchanges.held) && has_input(http);
         round++)
        MHD_run(http->daemon);
    if (MHD_get_timeout(http->daemon, &delay) == MHD_YES)
        timer_set(http->exchanges.run, (int64_t)delay);
    http->hooks->has_run(http->owner);
}

static void on_daemon_ready(UNUSED evutil_socket_t fd, UNUSED short what, void *http)
{
    run_daemon(http);
}

/* libmicrohttpd does not look at a suspended connection, so it would miss its caller leaving. */
static void on_hangups(evutil_socket_t fd, UNUSED short what, UNUSED void *http)
{
    struct epoll_event hangups[HANGUPS_PER_TURN];

    int count = epoll_wait(fd, hangups, HANGUPS_PER_TURN, 0);
    for (int i = 0; i < count; i++)
        exchange_abandon(hangups[i].data.ptr);
}

static struct event *watch(struct http *http, int fd, event_callback_fn handler)
{
    struct event *event = event_new(http->exchanges.base, fd, EV_READ | EV_PERSIST, handler, http);
    REQUIRE(event != NULL);
    event_add(event, NULL);
    return event;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode code)
{
    struct http *http = context;

    if (code == MHD_CONNECTION_NOTIFY_STARTED && http->renewed != NULL)
        http_certificate_present(http->renewed, connection);
    connections_notify(&http->connections, connection, state, code);
}

/* libmicrohttpd reads the key and the certificate here, and does not look at them again. */
static struct MHD_Daemon *start_daemon(struct http *http, const struct http_options *options)
{
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME;
    struct MHD_OptionItem tls[4] = {{.option = MHD_OPTION_END}};

    if (options->tls_key != NULL) {
        void *key = (void *)secret_expose(options->tls_key).data;
        void *certificate = (void *)secret_expose(options->tls_certificate).data;
        flags |= MHD_USE_TLS;
        tls[0] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, key};
        tls[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, certificate};
        tls[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES};
    }
    /* clang-format off */
    return MHD_start_daemon(flags, 0, NULL, NULL, on_progress, http,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_LISTEN_SOCKET, options->listen_fd,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)http->connections.max + CONNECTIONS_CLOSING,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
        MHD_OPTION_STRICT_FOR_CLIENT, HEAD_STRICTNESS,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, http,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_done, http,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, http,
        MHD_OPTION_END);
    /* clang-format on */
}

result http_open(const struct http_options *options, struct http **opened)
{
    SCOPED(http_drop) struct http *http = allocate(sizeof(*http));

    *http = (struct http){.hooks = options->hooks, .owner = options->owner};
    connections_init(&http->connections, options->base);
    http->exchanges = (struct exchanges){
        .base = options->base,
        .run = timer_new(options->base, run_daemon, http),
        .hangup_fd = epoll_create1(EPOLL_CLOEXEC),
        .must_hold = options->hooks->must_hold,
        .shares.connections_max = http->connections.max,
    };
    http->daemon = start_daemon(http, options);
    if (http->exchanges.hangup_fd < 0 || http->daemon == NULL)
        return fail_system("cannot start the HTTP server");

    int daemon_fd = MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    http->daemon_event = watch(http, daemon_fd, on_daemon_ready);
    http->hangup_event = watch(http, http->exchanges.hangup_fd, on_hangups);
    *opened = http;
    http = NULL;
    return OK;
}

void http_use_certificate(struct http *http, struct http_certificate **certificate)
{
    http_certificate_replace(&http->renewed, certificate);
}

void http_send_held(struct http *http, result outcome)
{
    exchanges_send_held(&http->exchanges, outcome);
}

void http_visit_jobs(struct http *http, const struct job *job,
                     void (*visit)(void *state, const void *news), const void *news)
{
    struct reader *reader = NULL;

    LIST_FOREACH (reader, &http->readers, entry) {
        void *state = exchange_job_state(reader->exchange, job);
        if (state != NULL)
            visit(state, news);
    }
}

/* ---- Shutting down ---- */

result http_check_open(const struct http *http)
{
    if (http->exchanges.is_closing)
        return fail(ERR_UNAVAILABLE, "the control plane is shutting down");
    return OK;
}

static void refuse(struct http *http, bool only_waits)
{
    struct reader *reader = NULL;

    http->exchanges.is_closing = true;
    LIST_FOREACH (reader, &http->readers, entry) {
        if (reader->head.method != NULL)
            exchange_refuse(reader->exchange, http_check_open(http), only_waits);
    }
}

void http_close(struct http *http)
{
    int listen_fd = MHD_quiesce_daemon(http->daemon);

    fd_drop(&listen_fd);
    refuse(http, true);
}

bool http_is_idle(const struct http *http)
{
    return LIST_EMPTY(&http->readers);
}

void http_refuse_all(struct http *http)
{
    refuse(http, false);
}

void http_flush(struct http *http)
{
    run_while_busy(http, FLUSH_ROUNDS_MAX);
}

void http_drop(struct http **dropped)
{
    struct http *http = *dropped;
    struct reader *reader = NULL;

    if (http == NULL)
        return;
    /* libmicrohttpd aborts if it is stopped with a connection suspended. */
    LIST_FOREACH (reader, &http->readers, entry)
        exchange_abandon(reader->exchange);
    if (http->daemon_event != NULL) {
        event_free(http->daemon_event);
        event_free(http->hangup_event);
    }
    if (http->daemon != NULL)
        MHD_stop_daemon(http->daemon);
    http_certificate_drop(&http->renewed);
    timer_drop(&http->exchanges.run);
    fd_drop(&http->exchanges.hangup_fd);
    free(http);
    *dropped = NULL;
}
