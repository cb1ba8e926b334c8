#include "control-plane/providers/local/cell.h"

#include <event2/event.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "control-plane/providers/local/bwrap.h"
#include "control-plane/providers/local/cgroup_view.h"
#include "control-plane/providers/local/folder.h"
#include "shared/util/log.h"
#include "shared/util/tree.h"

#define EXIT_BY_SIGNAL 128

/* Processes have this long to end in order, and a step that failed is tried again this often. */
static const struct timeval retry_interval = {.tv_sec = 2};

static const char *const records[ROLE_COUNT] = {BWRAP_RECORD, INIT_RECORD, SIDECAR_RECORD,
                                                WATCHER_RECORD};

/* ---- Holding its processes ---- */

static void on_exit_of_process(UNUSED evutil_socket_t fd, UNUSED short why, void *cell)
{
    local_cell_notice_death(cell);
}

void local_cell_watch(struct local_cell *cell, enum role role)
{
    const struct process *process = &cell->processes[role];

    if (!process->is_held || cell->exits[role])
        return;
    cell->exits[role] =
        event_new(cell->cells->base, process->pidfd, EV_READ, on_exit_of_process, cell);
    REQUIRE(cell->exits[role] && event_add(cell->exits[role], NULL) == 0);
}

result local_cell_recover_processes(struct local_cell *cell)
{
    for (; cell->next_to_recover < ROLE_COUNT; cell->next_to_recover++) {
        const enum role role = cell->next_to_recover;
        TRY(process_recover(&cell->processes[role], cell->setup.folder, records[role]));
        local_cell_watch(cell, role);
    }
    return OK;
}

result local_cell_hold_init(struct local_cell *cell, int64_t pid)
{
    struct process *init = &cell->processes[ROLE_INIT];

    if (init->pid != 0 || pid <= 0)
        return OK;
    result outcome = process_hold_child_of(init, (pid_t)pid, &cell->processes[ROLE_BWRAP]);
    if (outcome.code == ERR_NOT_FOUND) /* it outlives a bubblewrap that is killed */
        outcome = process_hold_by_mount(init, (pid_t)pid, cell->id);
    if (failed(outcome))
        return outcome.code == ERR_NOT_FOUND ? OK : outcome;
    local_cell_watch(cell, ROLE_INIT);
    return process_record(cell->setup.folder, INIT_RECORD, init->pid);
}

/* ---- Beginning its end ---- */

void local_cell_resume_ending(struct local_cell *cell)
{
    event_active(cell->next_step, EV_READ, 0);
}

/* Applies an event that ends a live cell, and has the loop take the next step. */
static void end_by(struct local_cell *cell, enum local_event event)
{
    if (local_state_is_live(cell->state)) {
        cell->last_live_state = cell->state;
        cell->was_never_begun = chore_cancel(&cell->chore);
    }
    local_state_apply(&cell->state, event);
    local_cell_resume_ending(cell);
}

/* ROLE_COUNT if none has died. Ask before killing any process, which would blur the answer. */
static enum role find_first_dead(const struct local_cell *cell)
{
    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (process_is_dying(&cell->processes[role]))
            return role;
    return ROLE_COUNT;
}

void local_cell_fail(struct local_cell *cell, const char *reason, result cause)
{
    SCOPED(text_drop) char *detail = text_clone(result_text(cause));

    end_by(cell, LOCAL_EVENT_FAIL);
    cell->cells->events->faulted(cell->cells->owner, cell->id, reason, detail);
}

void local_cell_notice_death(struct local_cell *cell)
{
    if (local_state_is_live(cell->state))
        cell->first_dead = find_first_dead(cell);
    end_by(cell, LOCAL_EVENT_DIE);
}

void local_cell_stop(struct local_cell *cell, const struct stop_order *order)
{
    /* A recovery that fails here is tried again by the next step. */
    if (!failed(local_cell_recover_processes(cell)) && find_first_dead(cell) != ROLE_COUNT)
        local_cell_notice_death(cell);
    if (order)
        cell->order = *order;
    end_by(cell, LOCAL_EVENT_STOP);
}

/* ---- Explaining a death ---- */

static bool was_admitted(const struct local_cell *cell)
{
    return cell->last_live_state == LOCAL_ADMITTED;
}

/*
 * The sidecar and the launcher each exit when they lose the other, so the cause is the one that a
 * signal ended. We cannot learn how a sidecar ended unless it is our child. Any other is to blame
 * if it died first, or if the launcher exited without a signal.
 */
static bool is_sidecar_to_blame(const struct local_cell *cell, int64_t launcher_code)
{
    const struct process *sidecar = &cell->processes[ROLE_SIDECAR];

    if (cell->first_dead == ROLE_SIDECAR)
        return true;
    if (sidecar->is_child)
        return sidecar->fatal_signal != 0 && !sidecar->was_killed_by_us;
    return sidecar->pid != 0 && launcher_code >= 0 && launcher_code < EXIT_BY_SIGNAL;
}

static const char *find_reason(const struct local_cell *cell, int64_t launcher_code)
{
    const char *folder = cell->setup.folder;
    bool blames_sidecar = is_sidecar_to_blame(cell, launcher_code);
    bool was_killed = launcher_code < 0 || launcher_code == EXIT_BY_SIGNAL + SIGKILL;

    if (cell->first_dead == ROLE_WATCHER)
        return was_admitted(cell) ? "boundary_mismatch" : "provision_failed";
    if (!blames_sidecar && was_killed &&
        (cgroup_saw_oom_kill(folder) || cgroup_view_saw_kill(folder)))
        return "out_of_memory";
    if (!was_admitted(cell))
        return "provision_failed";
    return blames_sidecar ? "sidecar_lost" : "launcher_lost";
}

static void add_to_detail(char **detail, const char *label, const char *text)
{
    SCOPED(text_drop) char *before = *detail;

    *detail = text_format("%s%s%s%s", before, *before ? "; " : "", label, text);
}

static void add_output(char **detail, const char *label, int output)
{
    char tail[TAIL_SIZE];

    output_read_tail(output, tail);
    if (*tail)
        add_to_detail(detail, label, tail);
}

/* The watcher says why before it kills the cell. */
static bool report_eviction(const struct local_cell *cell)
{
    SCOPED(text_drop) char *path = text_format("%s/" EVICTION_FILE, cell->setup.folder);
    char why[DETAIL_SIZE];

    if (failed(kernel_read(path, why, sizeof(why))) || *why == '\0')
        return false;
    cell->cells->events->faulted(cell->cells->owner, cell->id, "evicted", why);
    return true;
}

static void report_fault(struct local_cell *cell)
{
    int64_t code = bwrap_status(cell->setup.folder, STATUS_EXIT_CODE);
    const struct process *sidecar = &cell->processes[ROLE_SIDECAR];
    SCOPED(text_drop) char *detail = text_clone("");
    SCOPED(text_drop) char *code_text = text_format("%" PRId64, code);
    SCOPED(text_drop) char *signal_text = text_format("%d", sidecar->fatal_signal);

    if (sidecar->fatal_signal != 0 && !sidecar->was_killed_by_us)
        add_to_detail(&detail, "the sidecar died of signal ", signal_text);
    if (cell->first_dead == ROLE_WATCHER)
        add_to_detail(&detail, "the watcher died, so the limits no longer held", "");
    if (code >= 0)
        add_to_detail(&detail, "the launcher's exit code was ", code_text);
    add_output(&detail, "the cell said: ", cell->launcher_output);
    add_output(&detail, "the sidecar said: ", cell->sidecar_output);
    cell->cells->events->faulted(cell->cells->owner, cell->id, find_reason(cell, code), detail);
}

/* ---- Proving it gone ---- */

static void kill_processes(struct local_cell *cell)
{
    struct process *bwrap = &cell->processes[ROLE_BWRAP];
    struct process *init = &cell->processes[ROLE_INIT];
    const bool is_overdue = cell->timeouts > 0;

    process_kill(init);
    process_kill(&cell->processes[ROLE_WATCHER]);

    /* A sidecar that has lost its launcher tells the control plane why, and then exits. */
    if (!local_state_owes_report(cell->state) || !was_admitted(cell) || is_overdue)
        process_kill(&cell->processes[ROLE_SIDECAR]);

    /* Until bubblewrap has named its child, that child waits for it in the same process group. */
    if (!process_is_running(bwrap) || (is_overdue && !process_is_running(init)))
        process_kill_group(bwrap);
}

/* Reaps the processes that have exited, and tells whether that is all of them. */
static bool release_exited(struct local_cell *cell)
{
    bool is_all = true;

    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (process_is_running(&cell->processes[role])) {
            is_all = false;
        } else if (cell->processes[role].is_held) {
            event_del(cell->exits[role]);
            process_release(&cell->processes[role]);
        }
    }
    return is_all;
}

/* Kills the processes, and fails with ERR_BUSY while one of them has yet to exit. */
static RESULT end_processes(struct local_cell *cell)
{
    const struct process *init = &cell->processes[ROLE_INIT];

    TRY(local_cell_recover_processes(cell));
    if (init->pid == 0) {
        result held = local_cell_hold_init(cell, bwrap_status(cell->setup.folder, STATUS_PID));
        if (!init->is_held)
            TRY(held);
    }
    kill_processes(cell);
    return release_exited(cell) ? OK : fail(ERR_BUSY, "a process has not exited");
}

static void finish(struct local_cell *cell)
{
    const struct local_cells *cells = cell->cells;
    struct stop_order order = cell->order;
    SCOPED(text_drop)
    char *evidence =
        text_format("exited: PID 1 (host pid %d), sidecar (%d), bubblewrap (%d); files removed",
                    cell->processes[ROLE_INIT].pid, cell->processes[ROLE_SIDECAR].pid,
                    cell->processes[ROLE_BWRAP].pid);
    bool had_process = cell->processes[ROLE_BWRAP].pid != 0;

    local_cell_free(cell);
    if (order.cell_id[0] != '\0')
        cells->events->stopped(cells->owner, &order,
                               had_process ? evidence : "no process on record; no files");
}

static void log_wait(const struct local_cell *cell, result cause)
{
    LOG(LOG_WARN, "local_cleanup_waiting", log_text("cell_id", cell->id), log_error(cause));
}

static result remove_files(void *argument)
{
    const struct cell_setup *setup = &((const struct local_cell *)argument)->setup;
    struct problem problem = {0};

    if (failed(upper_remove_folder(setup->host->images, setup->folder, &problem))) {
        LOG(LOG_WARN, "upper_layer_not_removed", log_text("detail", problem.text));
        return fail(ERR_SYSTEM, "its upper layer could not be removed");
    }
    programs_unpin(setup);
    /* The folder goes last, since it is how everything else is found. */
    TRY(cgroup_remove(setup->folder));
    return tree_remove(setup->folder);
}

/* After a failure, the next step is already due. */
static void on_removed(void *argument, result outcome)
{
    struct local_cell *cell = argument;

    if (failed(outcome))
        log_wait(cell, outcome);
    else if (local_state_apply(&cell->state, LOCAL_EVENT_REMOVE))
        finish(cell);
}

/* It fails if the ending must be looked at again. */
static RESULT advance_ending(struct local_cell *cell)
{
    static const struct chore_steps removal = {remove_files, on_removed};

    if (cell->chore)
        return fail(ERR_BUSY, "its files are still being made or removed");
    TRY(end_processes(cell));
    if (local_state_apply(&cell->state, LOCAL_EVENT_REPORT) && !report_eviction(cell))
        report_fault(cell);
    if (cell->state != LOCAL_STOPPING)
        return OK;
    /*
     * A cell with no record of bubblewrap may have lost that record. If so it can still be seen,
     * because bubblewrap works in the cell's folder until PID 1 exits.
     */
    if (cell->processes[ROLE_BWRAP].pid == 0 && !cell->was_never_begun)
        TRY(process_check_none_works_in(cell->id));
    chore_start(&cell->chore, &cell->cells->removals, &removal, cell);
    return fail(ERR_BUSY, "its files are being removed");
}

static void on_next_step(UNUSED evutil_socket_t fd, short why, void *argument)
{
    struct local_cell *cell = argument;

    cell->timeouts += why == EV_TIMEOUT ? 1 : 0;
    result outcome = advance_ending(cell);
    if (failed(outcome) && why == EV_TIMEOUT)
        log_wait(cell, outcome);
    if (failed(outcome))
        REQUIRE(evtimer_add(cell->next_step, &retry_interval) == 0);
}

/* ---- Making and forgetting it ---- */

struct local_cell *local_cell_new(struct local_cells *cells, const char *cell_id)
{
    struct local_cell *cell = allocate(sizeof(*cell));

    TEXT_COPY(cell->id, cell_id);
    cell->cells = cells;
    cell->setup = (struct cell_setup){
        .host = &cells->host,
        .cell_id = cell->id,
        .folder = text_format("%s/%s", cells->host.folder, cell->id),
    };
    cell->state = LOCAL_CREATED;
    cell->next_to_recover = cell->first_dead = ROLE_COUNT;
    cell->report = cell->launcher_output = cell->sidecar_output = -1;
    cell->started.report = cell->started.output = -1;
    cell->next_step = evtimer_new(cells->base, on_next_step, cell);
    REQUIRE(cell->next_step);
    index_add(&cells->index, cell);
    LIST_INSERT_HEAD(&cells->all, cell, entry);
    return cell;
}

struct local_cell *local_cell_recover(struct local_cells *cells, const char *cell_id)
{
    struct local_cell *cell = index_find(&cells->index, cell_id);

    if (cell)
        return cell;
    cell = local_cell_new(cells, cell_id);
    cell->next_to_recover = 0;
    cell->launcher_output = output_open(cell->setup.folder, LAUNCHER_OUTPUT);
    cell->sidecar_output = output_open(cell->setup.folder, SIDECAR_OUTPUT);
    local_state_apply(&cell->state, LOCAL_EVENT_START);

    /* Admitting a sidecar removes its certificate folder. */
    SCOPED(text_drop) char *certificates = text_format("%s/" SIDECAR_FOLDER, cell->setup.folder);
    if (access(certificates, F_OK) != 0)
        local_state_apply(&cell->state, LOCAL_EVENT_ADMIT);
    return cell;
}

void local_cell_free(struct local_cell *cell)
{
    chore_drop(&cell->chore);
    process_release(&cell->started.bwrap);
    fd_drop(&cell->started.report);
    fd_drop(&cell->started.output);
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (cell->exits[role])
            event_free(cell->exits[role]);
        process_release(&cell->processes[role]);
    }
    if (cell->reported)
        event_free(cell->reported);
    event_free(cell->next_step);
    fd_drop(&cell->report);
    fd_drop(&cell->launcher_output);
    fd_drop(&cell->sidecar_output);
    index_remove(&cell->cells->index, cell);
    LIST_REMOVE(cell, entry);
    text_drop(&cell->setup.folder);
    spec_drop(&cell->setup.spec);
    free(cell);
}
