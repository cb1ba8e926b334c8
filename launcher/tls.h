/*
 * The server's side of the channel's mutual TLS, for listener.c and channel.c. Only this module and
 * nettle/ use mbedTLS. Only the pinned certificate is accepted, and the private key is wiped before
 * any evaluation code runs.
 */
#pragma once

#include "shared/util/buffer.h"
#include "shared/util/result.h"

#define TLS_RECORD_MAX (16 * KIB)

struct tls;

/* Makes the key pair, in memory, and publishes its certificate in own_dir. */
RESULT tls_make_identity(const char *own_dir);

/* Reads the one certificate that a peer may show. Once that has worked, it reads no more. */
RESULT tls_pin_peer(const char *peer_dir);

/* Wipes the private key. No handshake may follow, or be under way. */
void tls_forget_key(void);

/* Takes over the non-blocking socket. The peer must be pinned. */
struct tls *tls_new(int fd);
void tls_drop(struct tls **tls);

/* Sets *wait_for to POLLIN or POLLOUT, or to 0 once the peer has proved to be the pinned one. */
RESULT tls_handshake(struct tls *tls, int *wait_for);

/*
 * Each moves at most one record, and sets *size to 0 if it would block. A read takes a whole
 * record, so nothing stays behind unseen by poll. After a write that would block, the next must
 * start with the same bytes. A peer that has hung up is ERR_UNAVAILABLE.
 */
RESULT tls_read(struct tls *tls, uint8_t record[static TLS_RECORD_MAX], size_t *size);
RESULT tls_write(struct tls *tls, struct span bytes, size_t *size);
