/* Waits for the sidecar: the first peer to prove that it has the pinned certificate's key. */
#pragma once

#include "launcher/options.h"
#include "launcher/tls.h"

/*
 * Publishes our certificate and listens. By the time that `connected` is given its connection,
 * every other one and the listening socket are closed, and the private key is wiped.
 */
RESULT listener_start(const struct options *options, void (*connected)(struct tls *tls, int fd));

/* Makes a non-blocking socket that listens on an address as shared/address.h takes it. */
RESULT listener_bind(const char *address, int *fd);
