/* All that the sidecar may ask of the launcher, and when. */
#pragma once

#include "launcher/options.h"
#include "shared/wire.h"

/* Begins the wait for the `start` notice. No evaluation code runs before that. */
void requests_setup(const struct options *options);

extern const struct wire_events requests_events;
