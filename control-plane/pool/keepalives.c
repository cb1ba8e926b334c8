/* No lease ends for want of a keepalive that could not have reached us. */
#include "control-plane/pool/internal.h"
#include "control-plane/pool/leases.h"

typedef result lease_action(struct fleet *fleet, struct cell *cell);

static result collect(void *ids, const void *record)
{
    const struct cell *cell = record;

    if (cell->phase == PHASE_LEASED && cell->keepalive_seconds > 0)
        json_array_append_new(ids, json_string(cell->identity.cell_id));
    return OK;
}

/* In two passes, since a visitor may not write. */
static RESULT for_each_kept_alive(struct fleet *fleet, lease_action *act)
{
    SCOPED(json_drop) json_t *ids = json_array();

    TRY(store_cell_each_unsettled(fleet->store, collect, ids));
    for (size_t i = 0; i < json_array_size(ids); i++) {
        struct cell cell = {0};
        TRY(store_cell(fleet->store, json_text(json_array_get(ids, i)), &cell));
        TRY(act(fleet, &cell));
    }
    return OK;
}

static result suspend(struct fleet *fleet, struct cell *cell)
{
    cell->deadline = cell->lease_deadline;
    return record_deadline(fleet, cell);
}

result fleet_suspend_keepalives(struct fleet *fleet)
{
    return for_each_kept_alive(fleet, suspend);
}

result keepalives_resume(struct fleet *fleet)
{
    return for_each_kept_alive(fleet, lease_keep_alive);
}
