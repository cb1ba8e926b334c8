#include "control-plane/link/transport.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/err.h>

#define RECORD_SIZE (16 * KIB)

/*
 * One busy cell yields to the others after this many records. It is a small part of a window, so
 * that credit goes back while the cell is still sending.
 */
#define RECORDS_PER_TURN 8
#define LAST_RECORDS_MAX 32

struct transport {
    int fd;
    SSL *tls;
    struct wire *wire;
    struct event *readable;
    struct event *writable;
    const struct transport_events *events;
    void *owner;
    bool is_receiving;
};

/* Sorts the outcome of a read or write that moved no bytes into "later" and "never". */
static RESULT wait_or_fail(struct transport *transport, int status)
{
    int error = SSL_get_error(transport->tls, status);

    ERR_clear_error();
    if (error == SSL_ERROR_WANT_WRITE)
        event_add(transport->writable, NULL);
    else if (error != SSL_ERROR_WANT_READ)
        return fail(ERR_UNAVAILABLE, "the connection has closed or failed");
    return OK;
}

static RESULT read_records(struct transport *transport, int records)
{
    uint8_t record[RECORD_SIZE];

    for (int count = 0; count < records; count++) {
        size_t size = 0;
        int status = SSL_read_ex(transport->tls, record, sizeof(record), &size);
        if (status != 1)
            return wait_or_fail(transport, status);
        if (count == 0 && transport->events->heard != NULL)
            transport->events->heard(transport->owner);
        result taken = wire_receive(transport->wire, span_of(record, size));
        explicit_bzero(record, size);
        TRY(taken);
    }
    return OK;
}

static RESULT receive(struct transport *transport, int records)
{
    transport->is_receiving = true;
    result outcome = read_records(transport, records);
    transport->is_receiving = false;
    return outcome;
}

static RESULT send_output(struct transport *transport)
{
    while (wire_output(transport->wire).size > 0) {
        struct span output = wire_output(transport->wire);
        size_t size = 0;
        int status = SSL_write_ex(transport->tls, output.data, output.size, &size);
        if (status != 1)
            return wait_or_fail(transport, status);
        wire_sent(transport->wire, size);
    }
    return OK;
}

/* A sidecar that has gone may have left an `ended` notice behind its last data. */
static RESULT send_or_hear_out(struct transport *transport)
{
    result sent = send_output(transport);
    if (failed(sent))
        TRY(receive(transport, LAST_RECORDS_MAX));
    return sent;
}

static void on_socket(UNUSED evutil_socket_t fd, short what, void *context)
{
    struct transport *transport = context;
    const struct transport_events *events = transport->events;

    if (what == EV_READ && events->may_read != NULL && !events->may_read(transport->owner))
        return;
    ERR_clear_error(); /* libcurl shares OpenSSL's queue of errors */
    result outcome = receive(transport, RECORDS_PER_TURN);
    if (!failed(outcome))
        outcome = send_or_hear_out(transport);
    if (failed(outcome))
        events->closed(transport->owner, outcome);
}

static result on_notice(void *context, json_t *notice)
{
    struct transport *transport = context;
    return transport->events->notice(transport->owner, notice);
}

/*
 * Output that receiving causes is sent right after it, with no event. An event made active would
 * run, and so read again, before the loop next polls, and a busy cell could keep that up.
 */
static void on_output(void *context)
{
    struct transport *transport = context;

    if (!transport->is_receiving)
        event_active(transport->writable, EV_WRITE, 0);
}

struct transport *transport_accept(struct event_base *base, SSL_CTX *tls, int fd,
                                   const struct transport_events *events, void *owner)
{
    static const struct wire_events wire_events = {.notice = on_notice, .has_output = on_output};
    struct transport *transport = allocate(sizeof(*transport));

    *transport = (struct transport){
        .fd = fd,
        .tls = SSL_new(tls),
        .wire = wire_new(ROLE_CALLER, &wire_events, transport),
        .readable = event_new(base, fd, EV_READ | EV_PERSIST, on_socket, transport),
        .writable = event_new(base, fd, EV_WRITE, on_socket, transport),
        .events = events,
        .owner = owner,
    };
    REQUIRE(transport->tls != NULL && transport->readable != NULL && transport->writable != NULL);
    int attached = SSL_set_fd(transport->tls, fd);
    REQUIRE(attached == 1);
    SSL_set_accept_state(transport->tls);
    event_add(transport->readable, NULL);
    return transport;
}

void transport_drop(struct transport **dropped)
{
    struct transport *transport = *dropped;

    if (transport == NULL)
        return;
    *dropped = NULL;
    result sent = send_output(transport);
    (void)sent; /* a lost `stop` does no harm, since the provider stops the cell */
    wire_drop(&transport->wire);
    event_free(transport->readable);
    event_free(transport->writable);
    SSL_free(transport->tls);
    fd_drop(&transport->fd);
    free(transport);
}

struct wire *transport_wire(const struct transport *transport)
{
    return transport->wire;
}
