#include "launcher/channel.h"

#include "shared/cell/loop.h"

/*
 * After this many records, the other descriptors get their turn, and credit is sent. That must come
 * well within a window, or the sender would stand still while we decrypt.
 */
#define RECORDS_PER_TURN 8

static struct {
    struct tls *tls;
    struct wire *wire;
    struct watch watch;
} channel;

static RESULT receive(void)
{
    static uint8_t record[TLS_RECORD_MAX];

    for (int i = 0; i < RECORDS_PER_TURN; i++) {
        size_t size = 0;
        TRY(tls_read(channel.tls, record, &size));
        if (size == 0)
            break;
        TRY(wire_receive(channel.wire, span_of(record, size)));
    }
    return OK;
}

static RESULT transmit(void)
{
    while (wire_output(channel.wire).size > 0) {
        size_t size = 0;
        TRY(tls_write(channel.tls, wire_output(channel.wire), &size));
        if (size == 0)
            break;
        wire_sent(channel.wire, size);
    }
    channel.watch.interest = wire_output(channel.wire).size > 0 ? POLLIN | POLLOUT : POLLIN;
    return OK;
}

static void on_ready(UNUSED void *owner)
{
    if (channel.watch.events != POLLOUT)
        loop_stop_on(receive());
}

void channel_flush(void)
{
    if (channel.tls != NULL)
        loop_stop_on(transmit());
}

void channel_prepare(const struct wire_events *handlers)
{
    channel.wire = wire_new(ROLE_CALLEE, handlers, NULL);
}

void channel_start(struct tls *tls, int fd)
{
    REQUIRE(channel.tls == NULL);
    channel.tls = tls;
    watch_start(&channel.watch, fd, POLLIN, on_ready, NULL);
}

void channel_notify(json_t *notice)
{
    wire_notify(channel.wire, notice);
    json_decref(notice);
}
