/* The `read` and `list` requests. */
#pragma once

#include "shared/wire.h"

RESULT download_file(struct stream *stream, json_t *request);
RESULT download_listing(struct stream *stream, json_t *request);
