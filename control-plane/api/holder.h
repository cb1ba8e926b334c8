/* For the routes on which a Lease-Attestation header shows who holds the lease. */
#pragma once

#include "control-plane/api/request.h"

/* Gives the lease's cell, in whatever phase, and the attestation that matched it. */
RESULT holder_check(struct request *request, struct cell *cell, struct secret **attestation);

/* Says why the lease is no longer live. */
void holder_refuse(struct request *request, const struct cell *cell);
