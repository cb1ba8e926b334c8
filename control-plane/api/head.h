/* libmicrohttpd accepts heads that a proxy in front of us could read in another way. */
#pragma once

#include <microhttpd.h>

#include "shared/result.h"

/* After a failure the connection must be closed, since where the body ends is in doubt. */
RESULT head_check(struct MHD_Connection *connection, const char *uri_end, const char *version);
