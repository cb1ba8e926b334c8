/* An HTTP request that is carried out in a cell, as one stream on its link. */
#pragma once

#include "control-plane/api/request.h"

/* What came from the cell before its answer. */
struct call_output {
    struct buffer data;
    struct buffer errors;
};

struct call_kind {
    /* Whether it can set something going in the cell, so that the boundary is read back first. */
    bool verifies;
    /* Whether the request's raw body goes to the cell. */
    bool uploads;
    /* Output is either passed on as it comes, or kept up to this much a stream. */
    void (*pass_on)(struct request *request, enum frame_kind kind, struct span bytes);
    size_t keep_max;
    /* The cell has answered, and not with a refusal. This replies or fails. */
    result (*answered)(struct request *request, json_t *answer, const struct call_output *output);
    /* Optional: the reply once the call's patience has run out with no output. */
    void (*gave_up)(struct request *request);
};

/*
 * Checks the request's fields, its lease and the cell's boundary, and sends the operation, whose
 * reference it takes. Nothing that holds the attestation is sent on. patience is usually NEVER.
 */
RESULT call_start(struct request *request, const struct call_kind *kind, json_t *operation,
                  int64_t patience);

/* For `answered`, when there is nothing more to say. */
result call_reply_ok(struct request *request, json_t *answer, const struct call_output *output);

/* Replies with the kept output, which must be JSON, as the member of that name. */
RESULT call_reply_json(struct request *request, const char *name, const struct call_output *output);

/* Replies with the kept output as a command's, within the body's last member. */
void call_reply_transcript(struct request *request, json_t *body);
