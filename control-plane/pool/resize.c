#include "control-plane/pool/resize.h"

#include <stdlib.h>

#include "control-plane/store/counts.h"
#include "control-plane/store/plans.h"
#include "shared/protocol/version.h"
#include "shared/util/formats.h"

/* The cells of one spec that is made on demand, and the claims that are to get them. */
struct group {
    struct unused_cells cells;
    struct cell_spec *spec; /* NULL if no claim needs it */
    int64_t claims;
};

/* One look at one pool. */
struct resizing {
    struct records *records;
    const struct pool_config *pool;
    struct counts counts; /* with the cells that this look has added */
    struct pool_load load;
    struct group *groups; /* in the order of their first claims */
    size_t group_count;
};

static void resizing_drop(struct resizing *resizing)
{
    free(resizing->groups);
}

static struct group *group_of(struct resizing *resizing, const char *policy_digest)
{
    for (size_t i = 0; i < resizing->group_count; i++) {
        if (text_equal(resizing->groups[i].cells.policy_digest, policy_digest))
            return &resizing->groups[i];
    }
    resizing->groups =
        reallocarray(resizing->groups, resizing->group_count + 1, sizeof(struct group));
    REQUIRE(resizing->groups != NULL);
    struct group *group = &resizing->groups[resizing->group_count++];
    *group = (struct group){0};
    TEXT_COPY(group->cells.policy_digest, policy_digest);
    return group;
}

/* A claim that awaits its image has no right to a slot yet, so a slow pull delays nobody else. */
static void count_claims(struct resizing *resizing, const struct waiting *waiting)
{
    int64_t room = pool_room(resizing->pool, &resizing->counts);
    const struct claim *claim = NULL;

    while ((claim = waiting_next(waiting, resizing->pool, claim)) != NULL) {
        const struct demand *demand = &claim->demand;
        if (demand->state == DEMAND_WARM_CELL) {
            resizing->load.warm_claims++;
            room--;
        } else if (demand->state == DEMAND_OWN_CELL && room > 0) {
            struct group *group = group_of(resizing, demand->release.policy_digest);
            group->spec = demand->spec;
            group->claims++;
            resizing->load.on_demand_claims++;
            room--;
        }
    }
}

static result count_cells(void *resizing, const void *record)
{
    const struct unused_cells *cells = record;

    group_of(resizing, cells->policy_digest)->cells = *cells;
    return OK;
}

static struct cell cell_of(const struct pool_config *pool, const struct runtime_release *release)
{
    struct cell cell = {.identity.release = *release};

    TEXT_COPY(cell.identity.tenant, pool->tenant);
    TEXT_COPY(cell.pool, pool->name);
    return cell;
}

static struct cell_plan plan_for(struct provider *provider, const char *cell_id,
                                 struct cell_spec *spec)
{
    const struct provider_ops *ops = provider->ops;

    return (struct cell_plan){
        .spec = spec_share(spec),
        .protocol = PROTOCOL_VERSION,
        .manifest = ops->manifest != NULL ? ops->manifest(provider, cell_id, spec) : json_object(),
    };
}

static RESULT add_cell(struct records *records, struct cell cell, struct cell_spec *spec)
{
    struct moment now = steady_now(records->clock);
    char *id = cell.identity.cell_id;

    uuid_generate(id);
    TEXT_COPY(cell.provider, provider_names[spec->provider]);
    TEXT_COPY(cell.key_id, keyring_current(&records->registry->keyring)->id);
    cell_move(&cell, PHASE_PROVISIONING, now);
    cell.deadline = now.steady + SECONDS(spec->provision_timeout_seconds);

    struct provider *provider = records->registry->providers[spec->provider];
    struct tracker *tracker = trackers_add(records->trackers, id, provider, now.steady);
    if (provider->ops->id_prefix != NULL) {
        SCOPED(text_drop) char *name = text_format("%s%s", provider->ops->id_prefix, id);
        TEXT_COPY(cell.identity.provider_cell_id, name);
    }
    trackers_set_plan(tracker, plan_for(provider, id, spec));
    TRY(store_plan_save(records->store, id, &tracker->plan));
    return record_insert(records, &cell);
}

static RESULT stop_some(struct records *records, struct cell like, enum phase phase, int64_t count)
{
    like.phase = phase;
    for (int64_t i = 0; i < count; i++) {
        struct cell cell = like;
        TRY(store_cell_next_in_pool(records->store, &cell));
        TRY(record_stop(records, &cell, DISPOSITION_DESTROYED, REASON_SURPLUS));
    }
    return OK;
}

static RESULT apply(struct records *records, struct cell like, struct cell_spec *spec,
                    struct pool_resize change, bool keeps_surplus)
{
    if (!keeps_surplus) {
        TRY(stop_some(records, like, PHASE_READY, change.stop_ready));
        TRY(stop_some(records, like, PHASE_PROVISIONING, change.stop_provisioning));
    }
    for (int64_t i = 0; i < change.create; i++)
        TRY(add_cell(records, like, spec));
    return OK;
}

static RESULT resize_group(struct resizing *resizing, const struct group *group, bool keeps_surplus)
{
    struct runtime_release release = release_on_demand(resizing->pool);
    struct pool_resize change =
        on_demand_decide(resizing->pool, &resizing->counts, &group->cells, group->claims);

    TEXT_COPY(release.policy_digest, group->cells.policy_digest);
    resizing->counts.provisioning += change.create;
    resizing->counts.provisioning_on_demand += change.create;
    if (change.create > 0)
        TRY(store_spec_save(resizing->records->store, group->spec));
    return apply(resizing->records, cell_of(resizing->pool, &release), group->spec, change,
                 keeps_surplus);
}

/* A cell is kept for a caller who may come back, but not while a claim of another spec needs room.
 */
static bool may_keep_surplus(const struct resizing *resizing)
{
    int64_t claims = resizing->load.warm_claims + resizing->load.on_demand_claims;

    return resizing->group_count == 0 || claims == 0 ||
           slots_held(&resizing->counts) + claims <= resizing->pool->target;
}

static RESULT resize(struct records *records, const struct waiting *waiting,
                     const struct pool *pool, int64_t now)
{
    const struct pool_config *config = pool->config;
    SCOPED(resizing_drop) struct resizing resizing = {.records = records, .pool = config};
    const struct counts *counts = &resizing.counts;

    TRY(store_counts(records->store, config->tenant, config->name, &resizing.counts));
    count_claims(&resizing, waiting);
    if (counts->provisioning_on_demand + counts->ready_on_demand > 0)
        TRY(store_each_unused_on_demand(records->store, config, count_cells, &resizing));

    bool keeps_surplus = now < pool->keeps_surplus_until && may_keep_surplus(&resizing);
    for (size_t i = 0; i < resizing.group_count; i++)
        TRY(resize_group(&resizing, &resizing.groups[i], keeps_surplus));
    struct pool_resize change = pool_decide(config, counts, resizing.load, pool_health(pool, now));
    return apply(records, cell_of(config, &config->release), config->spec, change, keeps_surplus);
}

/* When time alone will next change what the pool should do. */
static int64_t next_change(const struct pool *pool, int64_t now)
{
    return time_min(now < pool->retry_at ? pool->retry_at : NEVER,
                    now < pool->keeps_surplus_until ? pool->keeps_surplus_until : NEVER);
}

result pools_resize(struct records *records, const struct waiting *waiting)
{
    struct registry *registry = records->registry;
    int64_t now = steady_now(records->clock).steady;
    int64_t next_due = NEVER;

    if (now < registry->resize_due)
        return OK;
    for (size_t i = 0; i < registry->pool_count && !registry->is_draining; i++) {
        struct pool *pool = &registry->pools[i];
        if (pool->needs_resize)
            TRY(resize(records, waiting, pool, now));
        pool->needs_resize = next_change(pool, now) != NEVER;
        next_due = time_min(next_due, next_change(pool, now));
    }
    registry->resize_due = next_due;
    return OK;
}
