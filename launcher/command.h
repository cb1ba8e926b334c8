/* The `run`, `stdin` and `signal` requests. The sidecar keeps the fences and the output. */
#pragma once

#include "shared/wire.h"

RESULT command_run(struct stream *stream, json_t *request);
RESULT command_stdin(struct stream *stream, json_t *request);
RESULT command_signal(struct stream *stream, json_t *request);
