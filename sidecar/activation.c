#include "sidecar/activation.h"

#include "shared/credential/digest.h"
#include "sidecar/answers.h"
#include "sidecar/channel.h"
#include "sidecar/link.h"
#include "sidecar/relay.h"

static struct digest sent;

/* If the launcher refuses it, it refuses the request behind it too. */
static void on_empty_activation_ended(UNUSED void *owner, json_t *answer)
{
    json_decref(answer_read_refusal(answer));
}

result activation_relay(struct stream *caller, const struct sanitized *request)
{
    static const struct stream_events unheard = {.ended = on_empty_activation_ended};
    struct digest digest = digest_of_json(json_object_get(sanitized_json(request), "activation"));
    bool first = sent.hex[0] == '\0';
    struct stream *stream = NULL;

    if (!first && !text_equal(sent.hex, digest.hex))
        return fail(ERR_CONFLICT, "the cell already has a different activation");
    TRY(caller != NULL ? relay_open(caller, request)
                       : channel_open(request, &unheard, NULL, &stream));
    sent = digest;
    if (first)
        link_say_always(json_pack("{ss ss}", "type", "activated", "digest", sent.hex));
    return OK;
}

result activation_ensure(void)
{
    SCOPED(sanitized_drop) struct sanitized *empty = NULL;

    if (sent.hex[0] != '\0')
        return OK;
    TRY(sanitize(MESSAGE_ACTIVATE, NULL, &empty));
    return activation_relay(NULL, empty);
}
