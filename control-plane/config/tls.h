/* How the API is protected on the way: HTTPS, loopback, or an explicit choice of neither. */
#pragma once

#include "control-plane/config/config.h"
#include "control-plane/config/schema.h"

RESULT config_load_tls(const struct entry *root, const json_t *keys, struct config *config);
