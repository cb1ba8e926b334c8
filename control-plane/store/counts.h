/* How many cells hold a pool's slots, at a cost that does not grow with the pool. */
#pragma once

#include "control-plane/store/store.h"

/* Of every release that the pool has had. */
struct counts {
    int64_t provisioning;
    int64_t ready;
    int64_t leased;
    int64_t stopping;
    int64_t cleanup_pending;
};

/* For store_open: counts the cells once, and follows each write from then on. */
bool store_start_counting(struct store *store);

RESULT store_counts(struct store *store, const char *tenant, const char *pool,
                    struct counts *counts);
