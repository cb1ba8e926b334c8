/* The options that `run` and `batch` have in common. */
#pragma once

#include "control-plane/cli/command.h"
#include "control-plane/cli/copy_in.h"

#define TIMEOUT_SECONDS_MAX (365 * 86400)

/* clang-format off */
#define SETTINGS_OPTIONS \
    {"pool", "NAME", "the pool to take cells from (default: `default`, or the only one)"}, \
    {"copy-in", "LOCAL[:REMOTE]", "copy a file or folder in first; repeatable"}, \
    {"artifact", "REMOTE", "copy a file or folder out afterwards; repeatable"}, \
    {"artifacts-dir", "DIR", "where artifacts go (default: artifacts)"}, \
    {"max-artifact-mib", "N", "the most to take from one cell (default: 4096)"}
/* clang-format on */

#define SETTINGS_NOTES                                                                      \
    "AMPOULE_URL and AMPOULE_TOKEN_FILE name a running control plane. With no URL, one is " \
    "started\nfor this command alone, and nothing of it is left afterwards."

struct settings {
    const char *pool; /* or NULL */
    int64_t timeout;  /* milliseconds, or 0 for none */
    struct copy_plan copies;
    json_t *artifacts; /* an array of paths */
    const char *artifacts_dir;
    int64_t artifact_bytes_max;
    const char *receipts_dir; /* of a batch, or NULL */
};

/* Keeps the timeout that is already there unless --timeout is given. */
RESULT settings_read(const struct arguments *arguments, struct settings *settings,
                     struct problem *problem);
void settings_drop(struct settings *settings);

/* Reads a positive decimal number of seconds, as milliseconds rounded up. */
bool timeout_parse(const char *text, int64_t *timeout);
