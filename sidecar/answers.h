/*
 * Answers, from the launcher and to the control plane. None is passed on as it came: the launcher
 * may be hostile, so each is read into values of known range, and one that does not fit ends the
 * cell.
 */
#pragma once

#include "shared/wire.h"

struct exit_status {
    int code;
    bool timed_out;
    const char *spawn_error; /* a literal, or NULL */
};

/* The launcher's refusal, built anew; or NULL if the answer is not a refusal. */
json_t *answer_read_refusal(const json_t *answer);
struct exit_status answer_read_exit(const json_t *answer);

/* Each ends a stream of the link. */
void answer_refusal(struct stream *caller, const char *code, const char *message);
void answer_failure(struct stream *caller, result failure);
