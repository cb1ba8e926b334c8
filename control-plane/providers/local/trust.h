/*
 * Gives a cell with egress the certificate authorities that the host names in SSL_CERT_FILE, for
 * bwrap.c. Behind a proxy or a mirror with a private CA, an image's own list would refuse every
 * server. Only certificates are copied, so a key in the same file never reaches a cell.
 */
#pragma once

#include "control-plane/providers/local/invocation.h"

/* Places the certificates in the layout. It does nothing unless the variable names a file. */
RESULT trust_place(struct layout *layout);

/* Points the usual variables at them. The image's ENV and the pool's env come before these. */
void trust_add_variables(struct invocation *command);
