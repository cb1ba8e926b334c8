#include "control-plane/providers/local/startup.h"

#include <event2/event.h>
#include <unistd.h>

#include "control-plane/providers/local/boundary.h"
#include "control-plane/providers/local/bwrap.h"
#include "control-plane/providers/local/folder.h"
#include "shared/credential/token.h"
#include "shared/util/tree.h"

/* A cell that is dying fails every check, and its death is then the better explanation. */
static void fail_unless_dying(struct local_cell *cell, const char *reason, result cause)
{
    if (process_is_dying(&cell->processes[ROLE_INIT]))
        local_cell_notice_death(cell);
    else
        local_cell_fail(cell, reason, cause);
}

/* The start and bubblewrap's report come in either order, and the sidecar waits for both. */
static void start_sidecar_when_due(struct local_cell *cell)
{
    struct process *init = &cell->processes[ROLE_INIT];
    struct process *sidecar = &cell->processes[ROLE_SIDECAR];

    if (cell->state != LOCAL_STARTED || !init->is_held || sidecar->pid != 0)
        return;
    result outcome = boundary_check_namespaces(init);
    if (!failed(outcome))
        outcome = programs_start_watcher(&cell->setup, init, &cell->processes[ROLE_WATCHER]);
    local_cell_watch(cell, ROLE_WATCHER);
    if (!failed(outcome))
        outcome = programs_start_sidecar(&cell->setup, init, sidecar, &cell->sidecar_output);
    if (failed(outcome)) {
        fail_unless_dying(cell, "provision_failed", outcome);
        return;
    }
    local_cell_watch(cell, ROLE_SIDECAR);
    cell->cells->events->verified(cell->cells->owner, cell->id);
}

/* bubblewrap's first write names PID 1. If bubblewrap dies instead, its pidfd tells us. */
static void on_report(evutil_socket_t fd, UNUSED short why, void *argument)
{
    struct local_cell *cell = argument;
    char text[RECORD_TEXT_SIZE] = "";

    bool has_text = read(fd, text, sizeof(text) - 1) > 0;
    event_free(cell->reported);
    cell->reported = NULL;
    fd_drop(&cell->report);

    result outcome = local_cell_hold_init(cell, has_text ? number_after(text, STATUS_PID) : -1);
    if (!local_state_is_live(cell->state))
        local_cell_notice_death(cell);
    else if (failed(outcome))
        fail_unless_dying(cell, "provision_failed", outcome);
    else
        start_sidecar_when_due(cell);
}

static result start_bwrap(void *argument)
{
    struct local_cell *cell = argument;
    struct started *started = &cell->started;

    TRY(programs_prepare(&cell->setup));
    return bwrap_start(&cell->setup, &started->bwrap, &started->report, &started->output);
}

static void on_bwrap_started(void *argument, result outcome)
{
    struct local_cell *cell = argument;

    cell->processes[ROLE_BWRAP] = cell->started.bwrap;
    cell->started.bwrap = (struct process){0};
    cell->report = fd_take(&cell->started.report);
    cell->launcher_output = fd_take(&cell->started.output);
    local_cell_watch(cell, ROLE_BWRAP);
    if (!failed(outcome)) {
        cell->reported = event_new(cell->cells->base, cell->report, EV_READ, on_report, cell);
        REQUIRE(cell->reported && event_add(cell->reported, NULL) == 0);
    }
    if (!local_state_is_live(cell->state))
        local_cell_resume_ending(cell);
    else if (failed(outcome))
        local_cell_fail(cell, "provision_failed", outcome);
}

void local_startup_create(struct local_cells *cells, const char *cell_id, struct cell_spec *spec)
{
    static const struct chore_steps steps = {start_bwrap, on_bwrap_started};
    struct local_cell *cell = local_cell_new(cells, cell_id);
    SCOPED(text_drop) char *provider_cell_id = text_format(PROVIDER_ID_PREFIX "%s", cell->id);

    cell->setup.spec = spec_share(spec);
    /* The pool knows the name already, and takes this as its cue for `start`. */
    cells->events->created(cells->owner, cell->id, provider_cell_id);
    chore_start(&cell->chore, &cells->starts, &steps, cell);
}

void local_startup_start(struct local_cell *cell)
{
    if (local_state_apply(&cell->state, LOCAL_EVENT_START))
        start_sidecar_when_due(cell);
}

enum verdict local_startup_verify(struct local_cell *cell)
{
    if (!local_state_is_live(cell->state))
        return VERDICT_NO;
    if (failed(local_cell_recover_processes(cell)))
        return VERDICT_UNKNOWN;

    result outcome = boundary_check_namespaces(&cell->processes[ROLE_INIT]);
    if (!failed(outcome))
        outcome = boundary_check_privileges(&cell->processes[ROLE_INIT], cell->setup.spec);

    /* This comes last, to show that the pid still meant our process while /proc was read. */
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        bool is_needed = role != ROLE_WATCHER || cell->processes[role].pid != 0;
        if (is_needed && !process_is_running(&cell->processes[role])) {
            local_cell_notice_death(cell);
            return VERDICT_NO;
        }
    }
    if (!failed(outcome))
        return VERDICT_YES;
    if (outcome.os_error == EMFILE || outcome.os_error == ENFILE || outcome.os_error == ENOMEM)
        return VERDICT_UNKNOWN;
    fail_unless_dying(cell, "boundary_mismatch", outcome);
    return VERDICT_NO;
}

/* Nothing can be created in a removed folder, so the cell can then write nothing of the host's. */
static RESULT remove_certificates(const struct local_cell *cell)
{
    SCOPED(text_drop) char *launcher = text_format("%s/" LAUNCHER_FOLDER, cell->setup.folder);
    SCOPED(text_drop) char *sidecar = text_format("%s/" SIDECAR_FOLDER, cell->setup.folder);

    TRY(tree_remove(launcher));
    return tree_remove(sidecar);
}

enum verdict local_startup_admit(struct local_cell *cell, const struct secret *token)
{
    char digest[RECORD_TEXT_SIZE];

    if (failed(folder_read_record(cell->setup.folder, TOKEN_RECORD, digest)) ||
        !secret_has_digest(token, digest))
        return VERDICT_NO;
    enum verdict verdict = local_startup_verify(cell);
    if (verdict != VERDICT_YES)
        return verdict;

    result outcome = remove_certificates(cell);
    if (failed(outcome)) {
        local_cell_fail(cell, "provision_failed", outcome);
        return VERDICT_NO;
    }
    return local_state_apply(&cell->state, LOCAL_EVENT_ADMIT) ? VERDICT_YES : VERDICT_NO;
}
