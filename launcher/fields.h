/* Fields that several requests have. */
#pragma once

#include "shared/json.h"

/* Reads an integer from 0 to max. If it is absent or null, *number keeps its value. */
RESULT request_number(const json_t *request, const char *key, int64_t max, int64_t *number);

/* Reads `path`, as seen from the workdir. The caller frees it. */
RESULT request_path(const json_t *request, char **path);
