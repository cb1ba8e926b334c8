/* The `write` request. The bytes go to a new file, which takes the old one's place at the end. */
#pragma once

#include "shared/wire.h"

RESULT upload_file(struct stream *stream, json_t *request);
