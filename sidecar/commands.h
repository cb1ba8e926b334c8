/*
 * The fences that make a command run at most once. They belong to the lease and not to a
 * connection, so they outlive the link and the control plane.
 */
#pragma once

#include "shared/wire.h"
#include "sidecar/sanitize.h"

/* On success each of these owns the caller's stream. */
RESULT commands_run(struct stream *caller, const struct sanitized *request, int64_t deadline);
RESULT commands_collect(struct stream *caller, const char *id, int64_t deadline);
RESULT commands_follow(struct stream *caller, const char *id);

/* Whether there is such a command, and if asked, whether its standard input is streamed. */
RESULT commands_check(const char *id, bool needs_stdin);
