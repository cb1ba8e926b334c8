/* The one connection to the sidecar. The cell lives as long as it does. */
#pragma once

#include "launcher/tls.h"
#include "shared/wire.h"

/* Takes over the connection, whose handshake is done. */
void channel_start(struct tls *tls, int fd, const struct wire_events *events);

/* Takes the notice over. */
void channel_notify(json_t *notice);

/* Runs the event loop until channel_end, or until the channel breaks, and returns why. */
RESULT channel_run(void);

/* ERR_UNAVAILABLE marks an ordinary end. The first reason counts. */
void channel_end(result why);
