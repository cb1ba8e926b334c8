#include "control-plane/providers/local/provider.h"

#include <dirent.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "control-plane/providers/local/exposure.h"
#include "control-plane/providers/local/ext4.h"
#include "control-plane/providers/local/folder.h"
#include "control-plane/providers/local/limits.h"
#include "control-plane/providers/local/startup.h"
#include "control-plane/providers/local/trial.h"
#include "shared/util/formats.h"

struct local_provider {
    struct provider provider;
    struct local_cells cells;
    struct trials trials;
};

static struct local_provider *local_of(struct provider *provider)
{
    return (struct local_provider *)provider;
}

static struct local_cells *cells_of(struct provider *provider)
{
    return &local_of(provider)->cells;
}

static struct local_cell *find(struct provider *provider, const char *cell_id)
{
    return index_find(&cells_of(provider)->index, cell_id);
}

static result check_pool(struct provider *provider, const struct config *config,
                         const struct pool_config *pool, struct problem *problem)
{
    const struct host *host = &cells_of(provider)->host;
    struct problem cause = {0};
    result outcome = exposure_check(host, config, pool->spec, &cause);

    if (!failed(outcome))
        outcome = trial_check(&local_of(provider)->trials, host, pool, &cause);
    if (failed(outcome))
        return complain(problem, outcome.code, "pool %s: %s", pool->name, cause.text);
    return OK;
}

static json_t *describe_limits(struct provider *provider, const struct cell_spec *spec)
{
    return limits_describe(&cells_of(provider)->host, spec);
}

static void create(struct provider *provider, const char *cell_id, const struct cell_plan *plan)
{
    if (!find(provider, cell_id))
        local_startup_create(cells_of(provider), cell_id, plan->spec);
}

static void start(struct provider *provider, const char *cell_id)
{
    struct local_cell *cell = find(provider, cell_id);

    if (cell)
        local_startup_start(cell);
}

static void observe(struct provider *provider, const char *cell_id, const char *provider_cell_id,
                    const struct cell_plan *plan)
{
    struct local_cells *cells = cells_of(provider);
    struct local_cell *cell = local_cell_recover(cells, cell_id);
    SCOPED(text_drop) char *expected = text_format(PROVIDER_ID_PREFIX "%s", cell->id);

    if (!cell->setup.spec)
        cell->setup.spec = spec_share(plan->spec);
    if (!text_equal(provider_cell_id, expected)) {
        local_cell_fail(cell, "boundary_mismatch", fail(ERR_DENIED, "its recorded id is not ours"));
        return;
    }
    enum verdict verdict = local_startup_verify(cell);
    if (verdict == VERDICT_YES)
        cells->events->verified(cells->owner, cell->id);
    else if (verdict == VERDICT_UNKNOWN)
        local_cell_fail(cell, "launcher_lost", fail(ERR_UNAVAILABLE, "it cannot be watched again"));
}

static void admit(struct provider *provider, const char *cell_id, const struct secret *token,
                  struct question *question)
{
    struct local_cell *cell = find(provider, cell_id);

    question->answer(question, cell ? local_startup_admit(cell, token) : VERDICT_NO);
}

static void verify(struct provider *provider, const char *cell_id, struct question *question)
{
    struct local_cell *cell = find(provider, cell_id);

    question->answer(question, cell ? local_startup_verify(cell) : VERDICT_UNKNOWN);
}

/* Once its sidecar has called, bubblewrap has finished with the cell's loopback. */
static bool locate(struct provider *provider, const char *cell_id, struct cell_location *location)
{
    const struct local_cell *cell = find(provider, cell_id);

    if (!cell || cell->state != LOCAL_ADMITTED || !process_is_running(&cell->processes[ROLE_INIT]))
        return false;
    *location = (struct cell_location){
        .folder = cell->setup.folder,
        .init_pid = cell->processes[ROLE_INIT].pid,
        .init_pidfd = cell->processes[ROLE_INIT].pidfd,
    };
    return true;
}

static void stop(struct provider *provider, const struct stop_order *order,
                 UNUSED struct cell_spec *spec)
{
    local_cell_stop(local_cell_recover(cells_of(provider), order->cell_id), order);
}

static void discard(struct provider *provider, const char *cell_id)
{
    SCOPED(text_drop) char *folder = text_format("%s/%s", cells_of(provider)->host.folder, cell_id);

    /* A discard usually follows a stop, which has left nothing to remove. */
    if (find(provider, cell_id) || access(folder, F_OK) == 0 || errno != ENOENT)
        local_cell_stop(local_cell_recover(cells_of(provider), cell_id), NULL);
}

static void list(struct provider *provider)
{
    struct local_provider *local = local_of(provider);
    DIR *entries = opendir(local->cells.host.folder);
    char id[UUID_SIZE];

    if (!entries)
        return;
    for (const struct dirent *entry = readdir(entries); entry; entry = readdir(entries))
        if (uuid_parse(entry->d_name, id) && text_equal(entry->d_name, id) &&
            !local->trials.is_running)
            local->cells.events->found(local->cells.owner, id);
    closedir(entries);
}

static bool is_busy(struct provider *provider)
{
    const struct local_cell *cell = NULL;

    LIST_FOREACH (cell, &cells_of(provider)->all, entry)
        if (local_state_is_stopping(cell->state))
            return true;
    return false;
}

static void close_provider(struct provider *provider)
{
    struct local_provider *local = local_of(provider);

    for (struct local_cell *cell = LIST_FIRST(&local->cells.all), *next = NULL; cell; cell = next) {
        next = LIST_NEXT(cell, entry);
        local_cell_free(cell);
    }
    cgroups_close(&local->cells.host.cgroups);
    text_drop(&local->cells.host.bwrap);
    text_drop(&local->cells.host.launcher);
    text_drop(&local->cells.host.sidecar);
    text_drop(&local->cells.host.folder);
    json_drop(&local->trials.passed);
    free(local);
}

static const struct provider_ops ops = {
    .check_pool = check_pool,
    .describe_limits = describe_limits,
    .id_prefix = PROVIDER_ID_PREFIX,
    .create = create,
    .start = start,
    .observe = observe,
    .admit = admit,
    .verify = verify,
    .locate = locate,
    .stop = stop,
    .discard = discard,
    .list = list,
    .is_busy = is_busy,
    .close = close_provider,
};

static bool has_every_uid(void)
{
    char map[RECORD_TEXT_SIZE];

    return !failed(kernel_read("/proc/self/uid_map", map, sizeof(map))) &&
           strstr(map, " 4294967295\n");
}

result local_provider_open(const struct provider_context *context, struct provider **provider,
                           struct problem *problem)
{
    SCOPED(text_drop) char *folder = text_format("%s/local", context->config->state_dir);
    SCOPED(text_drop) char *self = realpath("/proc/self/exe", NULL);

    if (!self)
        return complain_about(problem, "/proc/self/exe", fail_system("cannot find our own path"));
    TRY(complain_about(problem, folder, folder_ensure(folder, 0700)));

    const char *programs = dirname(self);
    struct local_provider *local = allocate(sizeof(*local));
    local->provider.ops = &ops;
    local->trials.passed = json_object();
    local->trials.are_skipped = context->skips_trials;
    local->cells = (struct local_cells){
        .base = context->base,
        .events = context->events,
        .owner = context->owner,
        .host.folder = text_clone(folder),
        .host.bwrap = process_find_program("bwrap"),
        .host.launcher = text_format("%s/ampoule-launcher", programs),
        .host.sidecar = text_format("%s/ampoule-sidecar", programs),
        .host.link_folder = context->local_link_folder,
        .host.link_ca = context->link_ca,
        .host.is_root = geteuid() == 0,
        .host.has_every_uid = has_every_uid(),
        .host.has_loop_devices = geteuid() == 0 && has_every_uid() && ext4_is_possible(),
        .host.images = context->images,
        .host.outer = outer_probe(geteuid() == 0),
    };
    chores_init(&local->cells.starts, context->base);
    chores_init(&local->cells.removals, context->base);
    cgroups_open(&local->cells.host.cgroups, context->is_standalone);
    *provider = &local->provider;
    return OK;
}
