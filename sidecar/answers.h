/*
 * The launcher's answers. None is passed on as it came: the launcher may be hostile, so each is
 * read into values of known range, and one that does not fit ends the cell.
 */
#pragma once

#include "shared/json.h"

struct exit_status {
    int code;
    bool timed_out;
    const char *spawn_error; /* a literal, or NULL */
};

/* The launcher's refusal, built anew; or NULL if the answer is not a refusal. */
json_t *answer_read_refusal(const json_t *answer);
struct exit_status answer_read_exit(const json_t *answer);
