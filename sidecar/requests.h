/* The gate that every request from the link passes. */
#pragma once

#include "shared/wire.h"

/* Checks the attestation, sanitizes, and then answers the stream or hands it on. */
void requests_serve(struct stream *caller, const json_t *request);
