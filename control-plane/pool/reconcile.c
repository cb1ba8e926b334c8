#include "control-plane/pool/reconcile.h"

#include "control-plane/pool/contact.h"
#include "control-plane/store/nodes.h"

#define STOP_RETRY_FIRST SECONDS(1)

/* A ready cell is replaced after this many health intervals without its link. */
#define LINK_GRACE_INTERVALS 2
/* This is added, so that a sidecar always has time to dial again. */
#define LINK_GRACE_EXTRA SECONDS(5)

static int64_t link_deadline(const struct records *records, const struct tracker *tracker)
{
    int64_t since = time_max(tracker->facts.unlinked_since, records->trackers->links_behind_at);
    int64_t interval = SECONDS(records->registry->config->health_interval_seconds);

    return steady_postpone(records->clock, since,
                           since + LINK_GRACE_INTERVALS * interval + LINK_GRACE_EXTRA);
}

static RESULT decide(struct records *records, struct tracker *tracker)
{
    const struct registry *registry = records->registry;
    struct cell cell = {0};
    struct moment now = {0};
    TRY(store_cell(records->store, tracker->cell_id, &cell));
    TRY(record_allow_for_stalls(records, &cell, &now));
    if (tracker->node[0] != '\0' && !tracker->is_node_stored)
        TRY(store_node_save(records->store, tracker->cell_id, tracker->node));

    const struct policy policy = {
        .pool = config_pool(registry->config, cell.identity.tenant, cell.pool),
        .key_id = keyring_current(&registry->keyring)->id,
        .draining = registry->is_draining,
        .stop_timeout = contact_stop_timeout(records, tracker),
        .link_deadline = link_deadline(records, tracker),
    };
    while (cell_decide(&cell, &tracker->facts, &policy, now))
        TRY(record_update(records, &cell));
    return OK;
}

result reconcile_decide(struct records *records)
{
    struct trackers *trackers = records->trackers;

    trackers_mark_due(trackers, steady_now(records->clock).steady);
    while (!TAILQ_EMPTY(&trackers->to_decide)) {
        struct tracker *tracker = TAILQ_FIRST(&trackers->to_decide);
        result decided = decide(records, tracker);
        if (decided.code == ERR_NOT_FOUND) {
            /* The commit of its record failed, so nothing was ever made. */
            trackers_remove(trackers, tracker);
            continue;
        }
        TRY(decided);
        trackers_decided(trackers, tracker);
    }
    return OK;
}

static void bring_up(struct tracker *tracker, const struct cell *cell)
{
    struct provider *provider = tracker->provider;
    const char *provider_cell_id = cell->identity.provider_cell_id;

    if (tracker->asked == ASKED_NOTHING && cell->phase == PHASE_PROVISIONING) {
        tracker->asked = ASKED_TO_CREATE;
        provider->ops->create(provider, tracker->cell_id, &tracker->plan);
    } else if (tracker->asked == ASKED_NOTHING) {
        tracker->asked = ASKED_TO_WATCH;
        provider->ops->observe(provider, tracker->cell_id, provider_cell_id, &tracker->plan);
    } else if (tracker->asked == ASKED_TO_CREATE && provider_cell_id[0] != '\0') {
        tracker->asked = ASKED_TO_WATCH;
        provider->ops->start(provider, tracker->cell_id);
    }
}

static void look_after(struct records *records, struct tracker *tracker)
{
    const struct facts *facts = &tracker->facts;
    int64_t due = contact_steer_eviction(records, tracker);

    if (tracker->phase == PHASE_READY && facts->verified && !facts_allow_claim(facts))
        due = time_min(due, link_deadline(records, tracker));
    trackers_wake_at(records->trackers, tracker, due);
}

/* The order is sent again whether or not the provider answered, so a lost reply costs only time. */
static void bring_down(struct records *records, struct tracker *tracker, const struct cell *cell)
{
    int64_t now = steady_now(records->clock).steady;

    if (now >= tracker->next_stop_at) {
        struct stop_order *order = &tracker->order;
        TEXT_COPY(order->cell_id, cell->identity.cell_id);
        TEXT_COPY(order->provider_cell_id, cell->identity.provider_cell_id);
        TEXT_COPY(order->lease_id, cell->lease.id);
        order->generation = cell->lease.generation;
        order->disposition = cell->disposition;
        order->lacks_cause = reason_is_symptom(cell->reason);

        tracker->asked = ASKED_TO_STOP;
        tracker->next_stop_at = now + backoff(STOP_RETRY_FIRST, ++tracker->stops_sent);
        tracker->provider->ops->stop(tracker->provider, order, tracker->plan.spec);
    }
    trackers_wake_at(records->trackers, tracker, tracker->next_stop_at);
}

static void act(struct records *records, struct tracker *tracker, const struct cell *cell)
{
    const struct fleet_context *context = records->context;
    struct provider *provider = tracker->provider;

    tracker->phase = cell->phase;
    tracker->is_node_stored = tracker->node[0] != '\0';
    if (cell->write_off[0] != '\0' && provider->ops->runs_on_nodes) {
        provider->ops->abandon(provider, tracker->cell_id);
    } else if (!cell_holds_slot(cell)) {
        provider->ops->discard(provider, tracker->cell_id);
    } else if (!cell_is_live(cell)) {
        bring_down(records, tracker, cell);
    } else {
        bring_up(tracker, cell);
        look_after(records, tracker);
    }
    if (tracker->plan.spec->network)
        context->sync_egress(context->owner, cell, tracker->plan.spec);
    /* Enrolling a cell starts its resident program, which may use the network at once. */
    if (cell->phase != PHASE_PROVISIONING || !tracker->facts.awaits_gateway)
        context->sync_link(context->owner, cell, tracker->plan.spec);
}

void reconcile_act(struct records *records)
{
    struct trackers *trackers = records->trackers;
    struct tracker *next = NULL;

    for (struct tracker *tracker = TAILQ_FIRST(&trackers->to_act); tracker != NULL;
         tracker = next) {
        struct cell cell = {0};
        next = TAILQ_NEXT(tracker, in_to_act);
        if (failed(store_cell(records->store, tracker->cell_id, &cell)))
            return; /* the next commit fails, and a turn after it comes back here */

        trackers_acted(trackers, tracker);
        act(records, tracker, &cell);
        if (!cell_holds_slot(&cell))
            trackers_remove(trackers, tracker);
    }
}
