#include "control-plane/metrics/metrics.h"

#include <stdio.h>
#include <time.h>

#include "control-plane/common/index.h"
#include "control-plane/pool/lifecycle.h"

/* From a commit on a fast disk to a pod that has to pull its image. */
const int64_t histogram_bounds[HISTOGRAM_BUCKETS] = {
    500,    1000,   2500,    5000,    10000,   25000,    50000,    100000,
    250000, 500000, 1000000, 2500000, 5000000, 15000000, 60000000, 300000000,
};

static struct store_metrics store;
static struct index pools;

int64_t metrics_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void histogram_add(struct histogram *histogram, int64_t duration)
{
    size_t bucket = 0;

    while (bucket < HISTOGRAM_BUCKETS && duration > histogram_bounds[bucket])
        bucket++;
    if (bucket < HISTOGRAM_BUCKETS)
        histogram->buckets[bucket]++;
    histogram->count++;
    histogram->sum += duration;
}

struct store_metrics *metrics_of_store(void)
{
    return &store;
}

struct pool_metrics *metrics_of_pool(const char *tenant, const char *pool)
{
    char key[2 * NAME_SIZE];
    (void)snprintf(key, sizeof(key), "%s/%s", tenant, pool);

    struct pool_metrics *metrics = index_find(&pools, key);
    if (metrics == NULL) {
        metrics = allocate(sizeof(*metrics));
        TEXT_COPY(metrics->key, key);
        index_add(&pools, metrics);
    }
    return metrics;
}

/* A timeline is on the wall clock, which may have stepped back in between. */
static void add_interval(struct histogram *histogram, int64_t from, int64_t to)
{
    histogram_add(histogram, to > from ? (to - from) * 1000 : 0);
}

static void count_ending(struct pool_metrics *metrics, const struct cell *cell)
{
    metrics->lost += cell_was_lost(cell);
    if (!cell->provider_absent) {
        metrics->endings[ENDING_WRITTEN_OFF]++;
        return;
    }
    metrics->endings[cell->phase == PHASE_DESTROYED ? ENDING_DESTROYED : ENDING_QUARANTINED]++;
    add_interval(&metrics->teardown, cell->timeline.stopping_at, cell->timeline.absent_at);
}

/* A pool's cell is written once while it is ready, and never after it has given up its slot. */
void metrics_count_change(const struct cell *cell)
{
    if (!cell_is_of_pool(cell) || (cell->phase != PHASE_READY && cell_holds_slot(cell)))
        return;
    struct pool_metrics *metrics = metrics_of_pool(cell->identity.tenant, cell->pool);

    if (cell->phase == PHASE_READY)
        add_interval(&metrics->provisioning, cell->timeline.created_at, cell->timeline.ready_at);
    else
        count_ending(metrics, cell);
}
