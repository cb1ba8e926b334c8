/* Passes what the feeds see on to the cells that it concerns. The owner is the struct cluster. */
#pragma once

#include "control-plane/providers/kubernetes/feed.h"

extern const struct feed_events pod_sightings;
extern const struct feed_events runtime_class_sightings;
