/* The jobs that call a server. Each has its `address`, and requests as they go on the wire. */
#include <stdlib.h>
#include <sys/epoll.h>

#include "tests/bench/timer/http.h"
#include "tests/bench/timer/jobs.h"
#include "tests/bench/timer/stopwatch.h"

#define CLIENTS_MAX 256
#define PATIENCE_MS 60000

struct exchange {
    int64_t began;
    int64_t took;
    struct answer answer;
};

struct exchanges {
    struct exchange *each;
    size_t count;
};

struct client {
    struct connection connection;
    struct exchange *exchange; /* the one that it is in */
};

static struct client clients[CLIENTS_MAX];
static size_t connected;

static struct exchanges exchanges_new(size_t count)
{
    return (struct exchanges){allocate(count * sizeof(struct exchange)), count};
}

static void exchanges_drop(struct exchanges *exchanges)
{
    for (size_t i = 0; i < exchanges->count; i++)
        buffer_drop(&exchanges->each[i].answer.body);
    free(exchanges->each);
}

static json_t *report_of(const struct exchanges *exchanges, int64_t took)
{
    json_t *list = json_array();

    for (size_t i = 0; i < exchanges->count; i++) {
        const struct exchange *exchange = &exchanges->each[i];
        json_array_append_new(list, json_pack("[I i o]", (json_int_t)exchange->took,
                                              exchange->answer.status,
                                              json_lossy(buffer_span(&exchange->answer.body))));
    }
    return json_pack("{sI so}", "took", (json_int_t)took, "exchanges", list);
}

/* A new connection makes one call that is not timed, so that the server has accepted it. */
static RESULT connect_clients(const json_t *job, size_t count)
{
    struct span greeting = json_span(json_object_get(job, "greeting"));
    const char *text = json_get_text(job, "address");
    struct address address;

    if (text == NULL || count < 1 || count > CLIENTS_MAX)
        return fail(ERR_INVALID, "a job needs an address, and 1 to 256 clients");
    TRY(address_parse(text, &address));
    for (; connected < count; connected++) {
        SCOPED(exchanges_drop) struct exchanges unread = exchanges_new(1);
        struct connection *connection = &clients[connected].connection;
        TRY(tcp_connect(&address, &connection->fd));
        TRY(http_call(connection, greeting, &unread.each->answer));
    }
    return OK;
}

/* `call` is [the text before the lease's id, that before its attestation, the rest]. */
static char *request_on_lease(const json_t *call, const json_t *granted)
{
    return text_format("%s%s%s%s%s", json_text(json_array_get(call, 0)),
                       json_get_text(json_object_get(granted, "lease"), "lease_id"),
                       json_text(json_array_get(call, 1)),
                       json_get_text(granted, "lease_attestation"),
                       json_text(json_array_get(call, 2)));
}

/* Sends the `claim`, and then each of the `calls` on the lease that it got. */
result job_lease(const json_t *job, json_t **report)
{
    const json_t *calls = json_object_get(job, "calls");
    struct connection *connection = &clients[0].connection;
    SCOPED(exchanges_drop) struct exchanges exchanges = exchanges_new(1 + json_array_size(calls));
    SCOPED(json_drop) json_t *granted = NULL;
    struct exchange *claim = &exchanges.each[0];

    TRY(connect_clients(job, 1));
    int64_t began = stopwatch_now();
    int64_t mark = began;
    TRY(http_call(connection, json_span(json_object_get(job, "claim")), &claim->answer));
    claim->took = stopwatch_lap(&mark);

    TRY(json_read(buffer_span(&claim->answer.body), JSON_DEPTH_MAX, &granted));
    if (json_get_text(granted, "lease_attestation") == NULL)
        return fail(ERR_NOT_FOUND, "the claim got no lease");
    for (size_t i = 1; i < exchanges.count; i++) {
        SCOPED(text_drop) char *request = request_on_lease(json_array_get(calls, i - 1), granted);
        TRY(http_call(connection, span_of_text(request), &exchanges.each[i].answer));
        exchanges.each[i].took = stopwatch_lap(&mark);
    }
    *report = report_of(&exchanges, mark - began);
    return OK;
}

struct flood {
    const json_t *requests;
    struct exchanges *exchanges;
    size_t sent;
    size_t answered;
};

static RESULT send_next(struct flood *flood, struct client *client)
{
    if (flood->sent == flood->exchanges->count)
        return OK;
    struct span request = json_span(json_array_get(flood->requests, flood->sent));
    client->exchange = &flood->exchanges->each[flood->sent++];
    client->exchange->began = stopwatch_now();
    return http_send(&client->connection, request);
}

static RESULT receive(struct flood *flood, struct client *client)
{
    struct exchange *exchange = client->exchange;

    if (exchange == NULL)
        return fail(ERR_PROTOCOL, "the server spoke, or hung up, without being asked");
    TRY(http_receive(&client->connection, &exchange->answer));
    if (exchange->answer.status == 0)
        return OK;
    exchange->took = stopwatch_now() - exchange->began;
    client->exchange = NULL;
    flood->answered++;
    return send_next(flood, client);
}

static RESULT receive_all(struct flood *flood, int poller)
{
    struct epoll_event events[CLIENTS_MAX];

    while (flood->answered < flood->exchanges->count) {
        int count = epoll_wait(poller, events, CLIENTS_MAX, PATIENCE_MS);
        if (count <= 0)
            return fail(ERR_UNAVAILABLE, "the server stopped answering");
        for (int i = 0; i < count; i++)
            TRY(receive(flood, events[i].data.ptr));
    }
    return OK;
}

/* Sends the `requests` through that many `clients`, each taking the next once it is answered. */
result job_flood(const json_t *job, json_t **report)
{
    const json_t *requests = json_object_get(job, "requests");
    size_t count = job_number(job, "clients");
    SCOPED(exchanges_drop) struct exchanges exchanges = exchanges_new(json_array_size(requests));
    SCOPED(fd_drop) int poller = epoll_create1(EPOLL_CLOEXEC);
    struct flood flood = {.requests = requests, .exchanges = &exchanges};

    TRY(connect_clients(job, count));
    for (size_t i = 0; i < count; i++) {
        struct epoll_event event = {.events = EPOLLIN, .data.ptr = &clients[i]};
        if (epoll_ctl(poller, EPOLL_CTL_ADD, clients[i].connection.fd, &event) != 0)
            return fail_system("cannot watch a connection");
    }

    int64_t mark = stopwatch_now();
    for (size_t i = 0; i < count; i++)
        TRY(send_next(&flood, &clients[i]));
    TRY(receive_all(&flood, poller));
    *report = report_of(&exchanges, stopwatch_lap(&mark));
    return OK;
}
