/* Follows a collection of objects: lists it, watches it, and lists it again after any break. */
#pragma once

#include "control-plane/providers/kubernetes/api.h"

struct feed;

enum sighting {
    SIGHTING_LISTED,
    SIGHTING_ADDED,
    SIGHTING_MODIFIED,
    SIGHTING_DELETED,
};

struct feed_events {
    /* A list begins. Whatever it does not show may have been deleted unseen. */
    void (*listing)(void *owner);
    void (*saw)(void *owner, json_t *object, enum sighting sighting);
    void (*listed)(void *owner);
};

struct feed *feed_start(struct event_base *base, struct kube_api *api, const char *path,
                        const struct feed_events *events, void *owner);
void feed_drop(struct feed **feed);

/* Lists once more, soon. */
void feed_relist(struct feed *feed);

/* Whether every change has been seen, up to a few seconds ago at worst. False for NULL. */
bool feed_is_healthy(const struct feed *feed);
