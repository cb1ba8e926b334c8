#include "control-plane/metrics/survey.h"

#include <stdio.h>
#include <stdlib.h>

/* A configuration allows no name that a label would have to escape. */
static struct pool_survey *pool_named(struct survey *survey, const char *tenant, const char *name)
{
    struct pool_survey fresh = {.is_pool = name[0] != '\0', .oldest_stopping_at = NEVER};
    (void)snprintf(fresh.labels, sizeof(fresh.labels), "tenant=\"%s\",pool=\"%s\"", tenant, name);

    struct pool_survey *pool = index_find(&survey->by_labels, fresh.labels);
    if (pool == NULL) {
        pool = allocate(sizeof(*pool));
        *pool = fresh;
        pool->metrics = metrics_of_pool(tenant, name);
        index_add(&survey->by_labels, pool);
        STAILQ_INSERT_TAIL(&survey->pools, pool, entry);
    }
    return pool;
}

static result add_group(void *survey, const void *record)
{
    const struct cell_group *group = record;
    struct pool_survey *pool = pool_named(survey, group->tenant, group->pool);

    pool->cells[group->phase] = group->count;
    if (group->oldest_stopping_at != 0)
        pool->oldest_stopping_at = time_min(pool->oldest_stopping_at, group->oldest_stopping_at);
    return OK;
}

void survey_take(struct survey *survey, struct fleet *fleet, struct store *store)
{
    const struct config *config = fleet_config(fleet);

    STAILQ_INIT(&survey->pools);
    for (size_t i = 0; i < config->pool_count; i++) {
        const struct pool_config *configured = &config->pools[i];
        struct pool_survey *pool = pool_named(survey, configured->tenant, configured->name);
        struct pool_status status = {0};

        pool->config = configured;
        if (!failed(fleet_pool_status(fleet, configured, &status)))
            pool->waiting_claims = status.waiting_claims;
    }
    for (size_t i = 0; i < config->tenant_count; i++)
        pool_named(survey, config->tenants[i].name, "");
    survey->has_cells = !failed(store_cell_each_group(store, add_group, survey));
}

void survey_drop(struct survey *survey)
{
    while (!STAILQ_EMPTY(&survey->pools)) {
        struct pool_survey *pool = STAILQ_FIRST(&survey->pools);
        STAILQ_REMOVE_HEAD(&survey->pools, entry);
        index_remove(&survey->by_labels, pool);
        free(pool);
    }
}
