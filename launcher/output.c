#include "launcher/output.h"

#include <sys/ioctl.h>
#include <unistd.h>

/* Past this many, a daemon's pipe is closed and its next write fails. */
#define DISCARDS_MAX 256

static struct watch discards[DISCARDS_MAX];
static uint8_t chunk[FRAME_DATA_MAX];

static bool is_at_end(ssize_t got)
{
    return got == 0 || (got < 0 && errno != EAGAIN);
}

static void on_discardable(void *owner)
{
    struct watch *watch = owner;

    if (is_at_end(read(watch->fd, chunk, sizeof(chunk))))
        watch_close(watch);
}

void output_discard(int fd)
{
    for (size_t i = 0; i < DISCARDS_MAX; i++) {
        if (discards[i].handle == NULL) {
            watch_start(&discards[i], fd, POLLIN, on_discardable, &discards[i]);
            return;
        }
    }
    close(fd);
}

bool output_is_done(const struct output *output)
{
    return output->watch.handle == NULL;
}

void output_stop(struct output *output)
{
    if (output_is_done(output))
        return;
    watch_stop(&output->watch);
    output_discard(output->watch.fd);
}

static void on_readable(void *owner)
{
    struct output *output = owner;
    /* Half, so that a flood on one of a command's pipes leaves credit for the other. */
    size_t share = (stream_credit(output->stream) + 1) / 2;

    if (share == 0) {
        output->watch.interest = 0;
        return;
    }
    size_t wanted = size_min(size_min(share, output->owed), sizeof(chunk));
    ssize_t got = read(output->watch.fd, chunk, wanted);
    if (got > 0) {
        stream_send(output->stream, output->kind, span_of(chunk, (size_t)got));
        if (output->owed != SIZE_MAX)
            output->owed -= (size_t)got;
    }
    if (is_at_end(got) || output->owed == 0)
        output_stop(output);
    output->progressed(output->owner);
}

void output_start(struct output *output, int fd)
{
    output->owed = SIZE_MAX;
    watch_start(&output->watch, fd, POLLIN, on_readable, output);
}

void output_resume(struct output *output)
{
    output->watch.interest = POLLIN;
}

void output_cut(struct output *output)
{
    int waiting = 0;

    if (output_is_done(output))
        return;
    REQUIRE(ioctl(output->watch.fd, FIONREAD, &waiting) == 0);
    output->owed = (size_t)waiting;
    if (output->owed == 0)
        output_stop(output);
}
