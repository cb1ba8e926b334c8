/* What a command wrote and how it ended, the memory that this may take, and who is reading it. */
#pragma once

#include <sys/queue.h>

#include "shared/wire.h"
#include "sidecar/answers.h"
#include "sidecar/spool.h"

enum pipe {
    PIPE_STDOUT,
    PIPE_STDERR,
    PIPE_COUNT
};

/* All zero but for the first three fields is the output of a command that has just started. */
struct output {
    struct stream *source; /* on the channel; NULL once the command has ended */
    bool streamed;
    size_t cap; /* for each pipe, unless streamed */

    struct spool kept[PIPE_COUNT];
    uint64_t written[PIPE_COUNT];
    struct exit_status exit;
    json_t *refusal;     /* the launcher's answer, if it was not an exit */
    bool called_running; /* a caller was told to come back later */
    bool evicted;
    LIST_HEAD(, reader) readers;
    struct reader *follower; /* one of the readers, or NULL */
    STAILQ_ENTRY(output) finished;
};

/* The launcher's data, and then its answer. */
void output_take(struct output *output, enum frame_kind kind, struct span bytes);
void output_finish(struct output *output, const json_t *answer);

/* On success each answers the caller, now or later. The deadline may be NEVER. */
RESULT output_collect(struct output *output, struct stream *caller, int64_t deadline);
RESULT output_follow(struct output *output, struct stream *caller);
