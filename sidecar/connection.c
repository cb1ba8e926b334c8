#include "sidecar/connection.h"

#include <netinet/tcp.h>
#include <string.h>

#include <openssl/err.h>

#include "sidecar/targets.h"

/* A whole record fits, so OpenSSL never keeps bytes of which poll would not tell us. */
#define RECORD_MAX (16 * KIB)
/*
 * One turn of the loop reads at most this many, so a flood holds up no timer and no other peer. It
 * is a small part of a window, so that the programs before and after us work meanwhile.
 */
#define RECORDS_PER_TURN 8
#define LAST_RECORDS_MAX 32

/* Returns what a TLS call that made no progress waits for, or 0 if the connection has failed. */
static int awaited(const struct connection *connection, int status)
{
    int error = SSL_get_error(connection->session, status);

    if (error == SSL_ERROR_WANT_READ)
        return POLLIN;
    return error == SSL_ERROR_WANT_WRITE ? POLLOUT : 0;
}

size_t connection_backlog(const struct connection *connection)
{
    return connection->wire != NULL ? wire_output(connection->wire).size : 0;
}

static RESULT deliver(struct connection *connection, struct span bytes)
{
    size_t before = connection_backlog(connection);

    if (connection->events->heard != NULL)
        connection->events->heard();
    TRY(wire_receive(connection->wire, bytes));
    connection->provoked += connection_backlog(connection) - before;
    if (connection->provoked > connection->provoked_max)
        return fail(ERR_PROTOCOL, "the peer keeps sending, but does not read");
    return OK;
}

static RESULT receive(struct connection *connection, size_t records)
{
    static uint8_t record[RECORD_MAX];

    for (size_t i = 0; i < records; i++) {
        ERR_clear_error();
        int size = SSL_read(connection->session, record, sizeof(record));
        if (size <= 0 && awaited(connection, size) == 0)
            return fail(ERR_UNAVAILABLE, "the connection was closed");
        if (size <= 0)
            break;
        result outcome = deliver(connection, span_of(record, (size_t)size));
        explicit_bzero(record, (size_t)size);
        TRY(outcome);
    }
    return OK;
}

static RESULT transmit(struct connection *connection)
{
    while (connection_backlog(connection) > 0) {
        struct span output = wire_output(connection->wire);
        ERR_clear_error();
        int size = SSL_write(connection->session, output.data, (int)size_min(output.size, MIB));
        if (size <= 0 && awaited(connection, size) == 0)
            return fail(ERR_UNAVAILABLE, "the connection was closed");
        if (size <= 0)
            break;
        wire_sent(connection->wire, (size_t)size);
        connection->provoked -= size_min(connection->provoked, (size_t)size);
    }
    return OK;
}

static RESULT shake_hands(struct connection *connection)
{
    ERR_clear_error();
    int status = SSL_connect(connection->session);
    if (status == 1) {
        connection->wire = wire_new(connection->role, &connection->events->wire, NULL);
        return connection->events->secured();
    }
    if (SSL_get_verify_result(connection->session) != X509_V_OK)
        return fail(ERR_DENIED, "the peer's certificate is not the trusted one");

    int interest = awaited(connection, status);
    connection->watch.interest = interest;
    return interest != 0 ? OK : fail(ERR_UNAVAILABLE, "the TLS handshake failed");
}

result connection_outcome(int fd)
{
    int error = 0;
    socklen_t size = sizeof(error);

    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) != 0)
        error = errno;
    if (error != 0)
        return (result){.code = ERR_SYSTEM, .os_error = error, .what = "cannot connect"};
    return OK;
}

static RESULT finish_connecting(struct connection *connection)
{
    TRY(connection_outcome(connection->watch.fd));
    TRY(connection->events->connected(&connection->session));
    if (SSL_set_fd(connection->session, connection->watch.fd) != 1)
        return fail(ERR_SYSTEM, "cannot start a TLS session");
    return shake_hands(connection);
}

static void on_ready(void *owner)
{
    struct connection *connection = owner;
    result outcome = OK;

    if (connection->session == NULL)
        outcome = finish_connecting(connection);
    else if (connection->wire == NULL)
        outcome = shake_hands(connection);
    else if (connection->watch.events != POLLOUT) /* writing is left to connection_flush */
        outcome = receive(connection, RECORDS_PER_TURN);
    if (failed(outcome))
        connection->events->broken(outcome);
}

result connection_begin(const struct address *wanted, int *begun)
{
    const struct address *address = targets_find(wanted);
    const int on = 1;
    SCOPED(fd_drop)
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fail_system("cannot make a socket");
    if (address->any.sa_family != AF_UNIX &&
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0)
        return fail_system("cannot set TCP_NODELAY");
    if (connect(fd, &address->any, address->size) != 0 && errno != EINPROGRESS)
        return fail_system("cannot connect");
    *begun = fd_take(&fd);
    return OK;
}

void connection_dial(struct connection *connection, const struct address *address)
{
    int fd = -1;

    result outcome = connection_begin(address, &fd);
    if (failed(outcome))
        connection->events->broken(outcome);
    else
        watch_start(&connection->watch, fd, POLLOUT, on_ready, connection);
}

void connection_flush(struct connection *connection, bool paused)
{
    if (connection->wire == NULL)
        return;
    result sent = transmit(connection);
    if (failed(sent)) {
        /* What the peer said before it left may explain why. */
        result received = receive(connection, LAST_RECORDS_MAX);
        connection->events->broken(failed(received) ? received : sent);
        return;
    }
    int reading = paused ? POLLRDHUP : POLLIN;
    connection->watch.interest = reading | (connection_backlog(connection) > 0 ? POLLOUT : 0);
}

void connection_drain(struct connection *connection, int64_t deadline)
{
    struct pollfd writable = {.fd = connection->watch.fd, .events = POLLOUT};

    while (!failed(transmit(connection)) && connection_backlog(connection) > 0) {
        int64_t left = deadline - clock_boot();
        if (left <= 0 || poll(&writable, 1, (int)left) <= 0)
            break;
    }
}

void connection_close(struct connection *connection)
{
    wire_drop(&connection->wire);
    watch_close(&connection->watch);
    SSL_free(connection->session);
    connection->session = NULL;
    connection->provoked = 0;
}
