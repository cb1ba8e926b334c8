/*
 * Each side is given credit only when the other has given it, so whatever arrives can be sent on
 * at once, and a relay holds no bytes of its own.
 */
#include "sidecar/relay.h"

#include <stdlib.h>

#include "sidecar/answers.h"
#include "sidecar/channel.h"

struct relay {
    struct stream *caller;
    struct stream *launcher; /* NULL once it has answered, and the rest of an upload is dropped */
    struct route route;
    uint64_t downloaded;
    size_t owed; /* uploaded, and not yet granted again */
    bool finished;
};

static bool activated;

static void conclude(struct relay *relay, json_t *answer)
{
    answer_with(relay->caller, answer);
    free(relay);
}

static RESULT on_upload(void *owner, enum frame_kind kind, struct span bytes)
{
    struct relay *relay = owner;

    if (relay->launcher == NULL) {
        stream_grant(relay->caller, bytes.size);
        return OK;
    }
    relay->owed += bytes.size;
    stream_send(relay->launcher, kind, bytes);
    return OK;
}

static void on_upload_finished(void *owner)
{
    struct relay *relay = owner;

    relay->finished = true;
    if (relay->launcher != NULL)
        stream_finish(relay->launcher);
    else
        conclude(relay, json_object());
}

static void on_caller_credit(void *owner, size_t size)
{
    struct relay *relay = owner;
    stream_grant(relay->launcher, size);
}

static void on_caller_gone(void *owner, json_t *none)
{
    struct relay *relay = owner;

    (void)none;
    if (relay->launcher != NULL)
        stream_cancel(relay->launcher);
    free(relay);
}

static RESULT on_download(void *owner, enum frame_kind kind, struct span bytes)
{
    struct relay *relay = owner;

    if (kind != FRAME_DATA || relay->route.upload)
        return fail(ERR_PROTOCOL, "data came on a stream that takes none");
    relay->downloaded += bytes.size;
    if (relay->downloaded <= relay->route.download_max) {
        stream_send(relay->caller, kind, bytes);
        return OK;
    }
    answer_refusal(relay->caller, "file_too_large", "the cell sent more than was allowed");
    on_caller_gone(relay, NULL);
    return OK;
}

static void on_launcher_credit(void *owner, size_t size)
{
    struct relay *relay = owner;

    relay->owed -= size;
    stream_grant(relay->caller, size);
}

static void on_answered(void *owner, json_t *answer)
{
    struct relay *relay = owner;
    SCOPED(json_drop) json_t *refusal = answer_read_refusal(answer);

    /* The launcher forgets a command when it ends. What is sent to it after that is dropped. */
    if (relay->route.to_command && text_equal(json_get_text(refusal, "error"), "not_found"))
        json_drop(&refusal);
    if (relay->route.activates && refusal == NULL)
        activated = true;

    relay->launcher = NULL;
    if (refusal != NULL)
        conclude(relay, json_incref(refusal));
    else if (relay->route.upload && !relay->finished)
        stream_grant(relay->caller, relay->owed);
    else
        conclude(relay, json_object());
}

result relay_open(struct stream *caller, const struct sanitized *request, struct route route)
{
    static const struct stream_events from_launcher = {
        .data = on_download, .credit = on_launcher_credit, .ended = on_answered};
    static const struct stream_events from_uploader = {
        .data = on_upload, .finished = on_upload_finished, .ended = on_caller_gone};
    static const struct stream_events from_downloader = {.credit = on_caller_credit,
                                                         .ended = on_caller_gone};
    struct relay *relay = allocate(sizeof(*relay));

    *relay = (struct relay){.caller = caller, .route = route};
    result outcome = channel_open(request, &from_launcher, relay, &relay->launcher);
    if (failed(outcome))
        free(relay);
    else
        stream_attach(caller, route.upload ? &from_uploader : &from_downloader, relay);
    return outcome;
}

bool relay_has_activated(void)
{
    return activated;
}
