#include "control-plane/providers/local/bwrap.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "control-plane/model/image.h"
#include "control-plane/providers/local/assembly.h"
#include "control-plane/providers/local/cgroup_view.h"
#include "control-plane/providers/local/folder.h"
#include "control-plane/providers/local/image_cell.h"
#include "control-plane/providers/local/trust.h"
#include "shared/protocol/profile.h"
#include "shared/util/formats.h"
#include "shared/util/members.h"

#define STATUS_FILE "status"
#define CELL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static void add_own_tmpfs(struct invocation *command, const struct layout *layout,
                          const struct place *place)
{
    SCOPED(text_drop) char *mode = text_format("%04o", layout_mode_of(place));

    invocation_add_number(command, "--size", layout->space.bytes);
    ADD(command, "--perms", mode, "--tmpfs");
}

static void add_place(struct invocation *command, const struct layout *layout,
                      const struct place *place)
{
    const char *source = place->source;

    switch (place->kind) {
    case PLACE_SYSTEM:
    case PLACE_GIVEN:
    case PLACE_RUNTIME:
    case PLACE_HIDDEN:
    case PLACE_PROGRAMS:
        ADD(command, "--ro-bind", source);
        break;
    case PLACE_CERTIFICATE:
        ADD(command, "--bind", source);
        break;
    case PLACE_SCRATCH:
        add_own_tmpfs(command, layout, place);
        break;
    case PLACE_LINK:
        ADD(command, "--symlink", source);
        break;
    case PLACE_TEXT:
        /* Covering a file of the pool's root takes a mount. Elsewhere a copy is cheaper. */
        ADD(command, "--perms", "0444");
        invocation_add_number(command, layout->has_root ? "--ro-bind-data" : "--file",
                              invocation_pass(command, memory_file(span_of_text(source))));
        break;
    case PLACE_PROC:
        ADD(command, "--proc");
        break;
    case PLACE_DEV:
        ADD(command, "--dev");
        break;
    case PLACE_QUEUES:
        ADD(command, "--mqueue");
        break;
    case PLACE_MASKED_FILE:
        ADD(command, "--dev-bind", "/dev/null");
        break;
    case PLACE_MASKED_FOLDER:
        ADD(command, "--ro-bind", OUTER_ROOT OUTER_EMPTY);
        break;
    }
    ADD(command, place->target);
}

/* Some runtimes size their thread pools by these variables, and never look at the cgroup. */
static void add_thread_counts(struct invocation *command, int64_t processors)
{
    static const char *const names[] = {"OMP_NUM_THREADS", "GOMAXPROCS", "PYTHON_CPU_COUNT"};
    cpu_set_t allowed;

    if (processors == 0 ||
        (sched_getaffinity(0, sizeof(allowed), &allowed) == 0 && processors >= CPU_COUNT(&allowed)))
        return;
    for (size_t i = 0; i < COUNT(names); i++) {
        ADD(command, "--setenv");
        invocation_add_number(command, names[i], processors);
    }
}

static void add_environment(struct invocation *command, const struct layout *layout)
{
    ADD(command, "--setenv", "PATH",
        layout->has_own_programs ? CELL_PATH ":" CELL_PROGRAMS : CELL_PATH);
    ADD(command, "--setenv", "USER", CELL_USER, "--setenv", "LOGNAME", CELL_USER);
    ADD(command, "--setenv", "HOME", CELL_HOME, "--setenv", "LANG", "C.UTF-8");
}

static void add_places(struct invocation *command, const struct layout *layout)
{
    /* Every mount of the tree is nodev already, apart from the devices. */
    if (layout->has_outer_namespace)
        ADD(command, "--dev-bind", OUTER_ROOT OUTER_TREE, "/");
    for (size_t i = 0; i < layout->count; i++)
        if (!layout->has_outer_namespace || !assembly_includes(&layout->places[i]))
            add_place(command, layout, &layout->places[i]);
}

static void add_host_sandbox(struct invocation *command, const struct layout *layout)
{
    ADD(command, "--unshare-user", "--unshare-net", "--uid", CELL_UID, "--gid", CELL_UID);
    add_environment(command, layout);
    add_places(command, layout);
    if (!layout->has_outer_namespace)
        ADD(command, "--remount-ro", "/dev", "--remount-ro", "/");
}

/* The launcher needs SETPCAP to shrink its bounding set, and then gives that up too. */
static void add_root_capabilities(struct invocation *command)
{
    static const char *const names[] = {ROOT_CAPABILITY_NAMES "SETPCAP"};

    for (size_t i = 0; i < COUNT(names); i++) {
        SCOPED(text_drop) char *name = text_format("CAP_%s", names[i]);
        ADD(command, "--cap-add", name);
    }
}

/* The child puts the cell's user namespace and its user in the place of these two descriptors. */
static void add_image_sandbox(struct invocation *command, const struct cell_setup *setup,
                              struct image_cell *image)
{
    image->namespace_fd = setup->host->is_root
                              ? invocation_pass(command, memory_file(span_of_text("")))
                              : invocation_pass_copy(command, setup->store_namespace);
    image->arguments_fd = invocation_pass(command, memory_file(span_of_text("")));
    invocation_add_number(command, "--userns", image->namespace_fd);
    invocation_add_number(command, "--args", image->arguments_fd);
    ADD(command, "--cap-drop", "ALL");
    if (image->spec->is_root)
        add_root_capabilities(command);
    add_places(command, image->layout);
}

static void add_launcher_options(struct invocation *command, const struct cell_setup *setup)
{
    ADD(command, "--channel", "unix:" CELL_RUNTIME "/" LAUNCHER_FOLDER CHANNEL);
    ADD(command, "--own-dir", CELL_RUNTIME "/" LAUNCHER_FOLDER);
    ADD(command, "--peer-dir", CELL_RUNTIME "/" SIDECAR_FOLDER);
    ADD(command, "--socket", "/dev/shm/.ampoule.sock");
    invocation_add_number(command, "--start-timeout", setup->spec->provision_timeout_seconds);
    if (setup->spec->is_root)
        ADD(command, "--privileges", "root");
    if (setup->spec->processes > 0)
        invocation_add_number(command, "--max-processes", setup->spec->processes);
}

/* The cgroups and mounts that bubblewrap's process enters before its exec. */
struct sandbox {
    const struct cell_setup *setup;
    struct cell_cgroups cgroups;
    struct layout layout;
    struct image_cell image; /* if it has one */
};

static void sandbox_drop(struct sandbox *sandbox)
{
    cell_cgroups_drop(&sandbox->cgroups);
    layout_drop(&sandbox->layout);
    image_layers_drop(&sandbox->image.layers);
}

static RESULT describe_image(struct sandbox *sandbox)
{
    const struct cell_setup *setup = sandbox->setup;
    const struct image_store *store = setup->host->images;

    sandbox->image = (struct image_cell){
        .spec = setup->spec,
        .layout = &sandbox->layout,
        .rights = &setup->host->outer,
        .ids = &store->ids,
        .upper = programs_upper(setup),
        .upper_parent = programs_upper_parent(setup),
        .owner = setup->cell_user,
    };
    if (!setup->host->outer.can_mount)
        return fail(ERR_UNAVAILABLE, "an image needs Ampoule to mount in a user namespace, which "
                                     "this host allows only bubblewrap; see docs/local.md");
    if (setup->is_trial)
        return OK;
    return image_store_layers(store, image_name_digest(setup->spec->image), &sandbox->image.layers);
}

static RESULT prepare_sandbox(struct sandbox *sandbox)
{
    const struct cell_setup *setup = sandbox->setup;
    const struct host *host = setup->host;
    const struct cgroup_limits limits = {setup->spec->memory, setup->spec->cpu_millis};

    sandbox->layout.has_outer_namespace = host->outer.can_mount;
    sandbox->layout.can_overlay = host->outer.can_overlay;
    if (setup->spec->image != NULL)
        TRY(describe_image(sandbox));
    TRY(cgroup_make(&host->cgroups, setup->folder, setup->cell_id, &limits, &sandbox->cgroups));
    TRY(cgroup_view_make(host->cgroups.version, &sandbox->cgroups, &limits, setup->folder,
                         &sandbox->layout));
    if (setup->spec->network)
        TRY(trust_place(&sandbox->layout));
    return layout_plan(setup->spec, host->launcher, setup->folder, &sandbox->layout);
}

static RESULT enter_outer(const struct sandbox *sandbox)
{
    const uid_t user = sandbox->setup->cell_user;
    const struct id_pair ours = {geteuid(), getegid()};

    if (user == 0)
        TRY(outer_enter_as_ordinary_user(&sandbox->setup->host->outer));
    else if (syscall(SYS_setgroups, 0, NULL) != 0) /* the C library would change our parent too */
        return fail_system("cannot leave root's groups");
    TRY(outer_begin());
    TRY(assembly_make(&sandbox->layout, user == 0 ? ours : (struct id_pair){user, user}));
    return outer_finish();
}

static result enter_sandbox(const void *argument)
{
    const struct sandbox *sandbox = argument;

    for (enum controller each = 0; each < CONTROLLER_COUNT; each++) {
        const char *join_file = sandbox->cgroups.join_files[each];
        if (join_file && failed(kernel_write(join_file, "0")))
            return fail_system("cannot join the cell's cgroup");
    }
    if (sandbox->layout.has_image)
        return image_cell_enter(&sandbox->image);
    return sandbox->layout.has_outer_namespace ? enter_outer(sandbox) : OK;
}

static void add_sandbox(struct invocation *command, struct sandbox *sandbox)
{
    ADD(command, "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup",
        "--as-pid-1", "--new-session", "--hostname", CELL_HOSTNAME, "--chdir", "/");
    add_thread_counts(command, processors_for(sandbox->setup->spec->cpu_millis));
    if (sandbox->setup->spec->network)
        trust_add_variables(command);
    if (sandbox->layout.has_image)
        add_image_sandbox(command, sandbox->setup, &sandbox->image);
    else
        add_host_sandbox(command, &sandbox->layout);
}

/* bubblewrap's end is open both ways: a broken pipe would kill it and strand its child. */
static RESULT add_reports(struct invocation *command, const char *folder, int *report)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return fail_system("cannot make a pipe");
    *report = ends[0];
    SCOPED(fd_drop) int write_end = ends[1];
    SCOPED(text_drop) char *path = text_format("/proc/self/fd/%d", write_end);
    invocation_add_number(command, "--info-fd",
                          invocation_pass(command, open(path, O_RDWR | O_CLOEXEC)));
    invocation_add_number(
        command, "--json-status-fd",
        invocation_pass(command, folder_open(folder, STATUS_FILE, O_WRONLY | O_CREAT | O_EXCL)));
    return OK;
}

/* Mounting a path of the pool's may hang, and only a forked child can be killed meanwhile. */
static bool needs_fork(const struct cell_setup *setup)
{
    const struct cell_spec *spec = setup->spec;
    const bool has_pools_paths =
        spec->local.root != NULL || json_array_size(spec->local.mounts) > 0;

    return spec->image != NULL ||
           (setup->host->outer.can_mount && (has_pools_paths || !setup->host->is_root));
}

result bwrap_start(const struct cell_setup *setup, struct process *bwrap, int *report, int *output)
{
    const struct host *host = setup->host;
    SCOPED(sandbox_drop) struct sandbox sandbox = {.setup = setup};
    SCOPED(invocation_drop) struct invocation command = {0};

    if (!host->bwrap)
        return fail(ERR_UNAVAILABLE, "bubblewrap (bwrap) is not installed");
    TRY(prepare_sandbox(&sandbox));
    TRY(invocation_begin(&command, setup->folder, host->bwrap, LAUNCHER_OUTPUT, output));
    TRY(add_reports(&command, setup->folder, report));
    add_sandbox(&command, &sandbox);
    ADD(&command, "--", CELL_LAUNCHER);
    if (setup->is_trial)
        ADD(&command, "--version");
    else
        add_launcher_options(&command, setup);

    command.spawn.name = BWRAP_RECORD;
    if (!sandbox.layout.has_image) /* or else the child has changed user already */
        command.spawn.user = command.spawn.real_user = setup->cell_user;
    command.spawn.prepare = enter_sandbox;
    command.spawn.argument = &sandbox;
    command.spawn.needs_fork = needs_fork(setup);
    return spawn_process(&command.spawn, bwrap);
}

int64_t bwrap_status(const char *folder, const char *label)
{
    SCOPED(text_drop) char *path = text_format("%s/" STATUS_FILE, folder);
    char text[RECORD_TEXT_SIZE];

    return failed(kernel_read(path, text, sizeof(text))) ? -1 : number_after(text, label);
}
