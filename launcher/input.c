#include "launcher/input.h"

#include <stdlib.h>
#include <unistd.h>

#include "launcher/reply.h"
#include "launcher/requests.h"

/* Each request brings a window of credit, so those that are cut off could pile bytes up. */
#define UNWRITTEN_MAX FRAME_REQUEST_MAX

struct feed {
    struct stream *stream;
    struct input *input; /* NULL once the command has ended */
    size_t ungranted;
    bool eof;
    bool finished;
};

static void feed_free(void *owner, UNUSED json_t *answer)
{
    struct feed *feed = owner;

    if (feed->input != NULL)
        feed->input->feed = NULL;
    free(feed);
}

/* Call when all of its bytes have been written or dropped. */
static void feed_settle(struct feed *feed)
{
    if (feed->finished) {
        reply_done(feed->stream);
        feed_free(feed, NULL);
    } else {
        stream_grant(feed->stream, feed->ungranted);
        feed->ungranted = 0;
    }
}

static void write_more(void *owner)
{
    struct input *input = owner;
    struct span bytes = buffer_span(&input->unwritten);

    if (input->watch.handle != NULL && bytes.size > 0) {
        ssize_t written = write(input->watch.fd, bytes.data, bytes.size);
        if (written > 0)
            buffer_consume(&input->unwritten, (size_t)written);
        else if (errno != EAGAIN)
            watch_close(&input->watch);
    }
    if (input->watch.handle != NULL && input->unwritten.size > 0) {
        input->watch.interest = POLLOUT;
        return;
    }
    buffer_drop(&input->unwritten);
    input->watch.interest = 0;
    if (input->ended)
        watch_close(&input->watch);
    if (input->feed != NULL)
        feed_settle(input->feed);
}

static void feed_advance(struct feed *feed)
{
    if (feed->input != NULL)
        write_more(feed->input);
    else
        feed_settle(feed);
}

static result on_data(void *owner, UNUSED enum frame_kind kind, struct span bytes)
{
    struct feed *feed = owner;

    feed->ungranted += bytes.size;
    if (feed->input != NULL) {
        feed->input->offset += (int64_t)bytes.size;
        buffer_append(&feed->input->unwritten, bytes);
    }
    feed_advance(feed);
    return OK;
}

static void on_finished(void *owner)
{
    struct feed *feed = owner;

    feed->finished = true;
    if (feed->input != NULL)
        feed->input->ended = feed->eof;
    feed_advance(feed);
}

static RESULT make_way(struct input *input, int64_t offset)
{
    if (input->ended)
        return fail(ERR_CONFLICT, "the command's standard input is closed");
    if (offset != input->offset)
        return fail(ERR_CONFLICT, "offset is not the number of bytes that have arrived so far");
    if (input->unwritten.size > UNWRITTEN_MAX)
        return fail(ERR_BUSY, "the command has not read its earlier input");
    if (input->feed != NULL) {
        reply_refusal(input->feed->stream, "conflict", "a newer upload has taken over");
        feed_free(input->feed, NULL);
    }
    return OK;
}

result input_feed(struct input *input, struct stream *stream, const json_t *request)
{
    static const struct stream_events events = {
        .data = on_data, .finished = on_finished, .ended = feed_free};
    int64_t offset = 0;

    TRY(request_number(request, "offset", INT64_MAX, &offset));
    if (input != NULL)
        TRY(make_way(input, offset));

    struct feed *feed = allocate(sizeof(*feed));
    feed->stream = stream;
    feed->input = input;
    feed->eof = !json_is_false(json_object_get(request, "eof"));
    if (input != NULL)
        input->feed = feed;
    stream_attach(stream, &events, feed);
    return OK;
}

void input_start(struct input *input, int fd, struct span text, bool more_follows)
{
    input->ended = !more_follows;
    buffer_append(&input->unwritten, text);
    watch_start(&input->watch, fd, 0, write_more, input);
    write_more(input);
}

void input_stop(struct input *input)
{
    watch_close(&input->watch);
    write_more(input);
    if (input->feed != NULL)
        input->feed->input = NULL;
    input->feed = NULL;
}
