/* All that we read for ourselves in a request's head, once libmicrohttpd has split it. */
#pragma once

#include <microhttpd.h>

#include "shared/credential/secret.h"

/* For MHD_OPTION_STRICT_FOR_CLIENT. With less, version 1.0 unfolds a header before we look. */
#define HEAD_STRICTNESS 1

/* As libmicrohttpd hands them over, in its own buffer. */
struct request_line {
    const char *method;
    const char *path;
    const char *uri_end; /* its first NUL, before it was decoded */
    const char *version;
};

/*
 * libmicrohttpd accepts heads that a proxy in front of us could read in another way. After a
 * failure the connection must be closed, since where the body ends is in doubt.
 */
RESULT head_check(struct MHD_Connection *connection, const struct request_line *line);

/* NULL unless the Authorization header holds one bearer token. */
struct secret *head_bearer_token(struct MHD_Connection *connection);

/* What Content-Length and Content-Type say. The length is 0 if none is declared. */
size_t head_declared_length(struct MHD_Connection *connection);
bool head_says_json(struct MHD_Connection *connection);

/* An object of the query's keys. A value that spells a number or a flag gets that type. */
RESULT head_read_query(struct MHD_Connection *connection, json_t **query);
