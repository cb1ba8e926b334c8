/* The small text formats of the API: ids, digests, base64 and times. */
#pragma once

#include "shared/credential/attestation.h"

/* A version 7 UUID. They sort by time, which keeps the store's indexes compact. */
void uuid_generate(char id[UUID_SIZE]);

/* Accepts the hyphenated form in either case, and gives it in lower case. */
bool uuid_parse(const char *text, char id[UUID_SIZE]);

/* 1 to 256 bytes of [A-Za-z0-9._:/-]. */
bool is_identifier(const char *text);

bool is_utf8(const char *text);

/* localhost, 127.0.0.0/8 or [::1]. */
bool is_loopback_host(const char *host);

/* The prefix, then 256 random bits. */
struct secret *secret_generate(const char *prefix);

/* What is stored in place of a token or an attestation. */
struct digest digest_of_secret(const struct secret *secret);
bool secret_has_digest(const struct secret *secret, const char *hex);
bool is_digest(const char *text);

/* Whether it is printable ASCII with no space, as a bearer token must be. */
bool secret_is_one_word(const struct secret *secret);

/* What an editor adds unseen would silently become part of the secret. */
#define BYTE_ORDER_MARK_ADVICE "the file starts with a byte order mark; save it as plain ASCII"
bool secret_has_byte_order_mark(const struct secret *secret);

/* Standard base64, with padding. */
json_t *base64_encode(struct span bytes);
RESULT base64_decode(struct span text, struct buffer *bytes);

/* RFC 3339 with any offset, from 1970 to 9999, to Unix milliseconds. */
bool time_parse(const char *text, int64_t *wall);
