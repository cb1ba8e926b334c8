#include "launcher/channel.h"

#include "shared/loop.h"

/* Then the other descriptors get their turn. */
#define RECORDS_PER_TURN 16

static struct {
    struct tls *tls;
    struct wire *wire;
    struct watch watch;
    result ending;
} channel;

void channel_end(result why)
{
    if (!failed(channel.ending))
        channel.ending = why;
    loop_stop();
}

static RESULT receive(void)
{
    static uint8_t record[TLS_RECORD_MAX];

    for (int i = 0; i < RECORDS_PER_TURN && !failed(channel.ending); i++) {
        size_t size = 0;
        TRY(tls_read(channel.tls, record, &size));
        if (size == 0)
            break;
        TRY(wire_receive(channel.wire, span_of(record, size)));
    }
    return OK;
}

static RESULT flush(void)
{
    while (wire_output(channel.wire).size > 0) {
        size_t size = 0;
        TRY(tls_write(channel.tls, wire_output(channel.wire), &size));
        if (size == 0)
            break;
        wire_sent(channel.wire, size);
    }
    watch_set(&channel.watch, wire_output(channel.wire).size > 0 ? POLLIN | POLLOUT : POLLIN);
    return OK;
}

static void on_ready(void *owner, int events)
{
    result outcome = events != POLLOUT ? receive() : OK;

    (void)owner;
    if (failed(outcome))
        channel_end(outcome);
}

/* All that a turn has produced leaves together, in as few records as it fits. */
static void before_sleep(void *owner)
{
    result outcome = channel.wire != NULL ? flush() : OK;

    (void)owner;
    if (failed(outcome))
        channel_end(outcome);
}

void channel_start(struct tls *tls, int fd, const struct wire_events *events)
{
    REQUIRE(channel.tls == NULL);
    channel.tls = tls;
    channel.wire = wire_new(ROLE_CALLEE, events, NULL);
    watch_start(&channel.watch, fd, POLLIN, on_ready, NULL);
}

void channel_notify(json_t *notice)
{
    wire_notify(channel.wire, notice);
    json_decref(notice);
}

result channel_run(void)
{
    TRY(loop_run(before_sleep, NULL));
    return channel.ending;
}
