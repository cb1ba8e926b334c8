#include "control-plane/providers/local/programs.h"

#include <fcntl.h>
#include <openssl/rand.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "control-plane/model/image.h"
#include "control-plane/providers/local/assembly.h"
#include "control-plane/providers/local/cgroup_view.h"
#include "control-plane/providers/local/folder.h"
#include "control-plane/providers/local/image_cell.h"
#include "control-plane/providers/local/link_socket.h"
#include "control-plane/providers/local/trust.h"
#include "shared/credential/token.h"
#include "shared/protocol/profile.h"
#include "shared/util/formats.h"
#include "shared/util/members.h"

/* Cells' uids lie above the ranges that accounts, subordinate ids and systemd's containers are
 * given. */
#define FIRST_UID 0x70000000U
#define UID_PAIRS 0x1000000U
/* A container has only 65,536 ids in all. */
#define FIRST_UID_IN_CONTAINER 65532U

#define STATUS_FILE "status"
#define CHANNEL "/channel"
#define CELL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static RESULT make_folder(const char *path, mode_t mode, uid_t owner)
{
    if (mkdir(path, mode) != 0 || chmod(path, mode) != 0)
        return fail_system("cannot make the cell's folder");
    if (owner != 0 && chown(path, owner, owner) != 0)
        return fail_system("cannot give a folder to an unprivileged user");
    return OK;
}

static struct upper upper_of(const struct cell_setup *setup)
{
    return upper_choose(setup->spec, setup->host->has_loop_devices);
}

/* A trial may come before the store has a folder. */
static const char *upper_parent_of(const struct cell_setup *setup)
{
    return setup->is_trial ? setup->folder : setup->host->images->folder;
}

static RESULT prepare_image(struct cell_setup *setup)
{
    const struct host *host = setup->host;
    const char *digest = image_name_digest(setup->spec->image);

    if (!host->is_root && host->outer.can_mount &&
        failed(image_store_namespace(host->images, &setup->store_namespace, &setup->problem)))
        return fail(ERR_UNAVAILABLE, setup->problem.text);
    if (!setup->is_trial) {
        if (digest == NULL)
            return fail(ERR_INVALID, "the image has no digest");
        TRY(folder_write_record(setup->folder, IMAGE_RECORD, digest));
        TRY(image_store_pin(host->images, digest, setup->folder));
    }
    if (upper_of(setup).kind != UPPER_FOLDER)
        return OK;
    return upper_make_folder(upper_parent_of(setup), setup->folder, setup->cell_id);
}

void programs_unpin(const struct cell_setup *setup)
{
    char digest[RECORD_TEXT_SIZE];

    if (!failed(folder_read_record(setup->folder, IMAGE_RECORD, digest)))
        image_store_unpin(setup->host->images, digest, setup->folder);
}

static RESULT check_root_is_possible(const struct cell_setup *setup)
{
    if (setup->spec->image == NULL)
        return fail(ERR_INVALID, "a local cell can have root only with an image");
    const struct id_range *ids = &setup->host->images->ids;
    return ids->is_present ? OK : fail(ERR_UNAVAILABLE, ids->lack.text);
}

result programs_prepare(struct cell_setup *setup)
{
    SCOPED(text_drop) char *launcher = text_format("%s/" LAUNCHER_FOLDER, setup->folder);
    SCOPED(text_drop) char *sidecar = text_format("%s/" SIDECAR_FOLDER, setup->folder);
    const bool has_image = setup->spec->image != NULL;

    if (setup->spec->is_root)
        TRY(check_root_is_possible(setup));
    /* The kernel keeps some quotas by user. With users of its own, a cell cannot use up another's.
     */
    if (setup->host->is_root) {
        uint32_t random = 0;
        REQUIRE(RAND_bytes((unsigned char *)&random, sizeof(random)) == 1);
        setup->cell_user = setup->host->has_every_uid ? FIRST_UID + 2 * (random % UID_PAIRS)
                                                      : FIRST_UID_IN_CONTAINER;
        setup->sidecar_user = setup->cell_user + 1;
    }
    /* The folder above is ours alone: only a process that starts in this one can enter it. */
    TRY(make_folder(setup->folder, 0711, 0));
    /* With an image, the launcher's user is not known yet. */
    TRY(make_folder(launcher, has_image ? 0777 : 0755, setup->cell_user));
    TRY(make_folder(sidecar, 0755, setup->sidecar_user));
    return has_image ? prepare_image(setup) : OK;
}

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
        .upper = upper_of(setup),
        .upper_parent = upper_parent_of(setup),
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

result programs_start_bwrap(const struct cell_setup *setup, struct process *bwrap, int *report,
                            int *output)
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

result programs_start_sidecar(const struct cell_setup *setup, const struct process *init,
                              struct process *sidecar, int *output)
{
    const struct host *host = setup->host;
    SCOPED(secret_drop) struct secret *token = secret_generate("ampct1_");
    struct digest digest = digest_of_secret(token);
    SCOPED(invocation_drop) struct invocation command = {0};

    TRY(folder_write_record(setup->folder, TOKEN_RECORD, digest.hex));
    TRY(invocation_begin(&command, setup->folder, host->sidecar, SIDECAR_OUTPUT, output));
    SCOPED(text_drop)
    char *link = link_socket_address(invocation_pass_copy(&command, host->link_folder));
    ADD(&command, "--cell", setup->cell_id, "--link", link);
    invocation_pass_file(&command, "--link-ca", span_of_text(host->link_ca));
    invocation_pass_file(&command, "--token-file", secret_expose(token));
    ADD(&command, "--channel", "unix:" LAUNCHER_FOLDER CHANNEL);
    ADD(&command, "--own-dir", SIDECAR_FOLDER, "--peer-dir", LAUNCHER_FOLDER);
    invocation_add_number(&command, "--start-timeout", setup->spec->provision_timeout_seconds);
    invocation_add_number(&command, "--kill-fd", invocation_pass_copy(&command, init->pidfd));

    command.spawn.name = SIDECAR_RECORD;
    command.spawn.user = setup->sidecar_user;
    /* The sidecar can then kill the cell with no capability, and the cell's user cannot read it. */
    TRY(process_find_user(init, &command.spawn.real_user));
    return spawn_process(&command.spawn, sidecar);
}

static void add_memory_watch(struct invocation *command, const struct cell_setup *setup)
{
    const int version = setup->host->cgroups.version;
    const int64_t memory = setup->spec->memory;

    invocation_add_number(command, "--memory", memory > 0 ? memory : INT64_MAX);
    invocation_add_number(command, "--kills-fd",
                          invocation_pass(command, cgroup_view_open_kills(version, setup->folder)));
    invocation_add_number(command, "--usage-fd",
                          invocation_pass(command, cgroup_view_open_usage(version, setup->folder)));
}

static void add_disk_watch(struct invocation *command, const struct cell_setup *setup)
{
    const struct upper upper = upper_of(setup);

    invocation_add_number(command, "--disk", upper.bytes);
    invocation_add_number(command, "--inodes", upper.inodes);
    invocation_add_number(command, "--upper-fd",
                          invocation_pass(command, upper_open_folder(setup->folder)));
    invocation_add_number(
        command, "--eviction-fd",
        invocation_pass(command, folder_open(setup->folder, EVICTION_FILE, O_WRONLY | O_CREAT)));
}

/* Lists the writable folders whose files count as memory. */
static char *list_scratch(const struct cell_setup *setup)
{
    SCOPED(json_drop) json_t *folders = layout_scratch_folders(setup->spec);

    if (setup->spec->is_root)
        json_array_append_new(folders, json_string("/dev"));
    if (upper_of(setup).kind == UPPER_TMPFS)
        json_array_append_new(folders, json_string("/"));
    return json_dumps(folders, JSON_COMPACT);
}

result programs_start_watcher(const struct cell_setup *setup, const struct process *init,
                              struct process *watcher)
{
    char *const *cgroups = setup->host->cgroups.parents;
    const int64_t processors = processors_for(setup->spec->cpu_millis);
    const bool watches_disk = upper_of(setup).kind == UPPER_FOLDER;

    if (cgroups[CONTROLLER_MEMORY] && cgroups[CONTROLLER_CPU] && !watches_disk)
        return OK;
    SCOPED(invocation_drop) struct invocation command = {0};
    SCOPED(fd_drop) int output = -1;
    SCOPED(text_drop) char *scratch = list_scratch(setup);

    TRY(invocation_begin(&command, setup->folder, setup->host->launcher, LAUNCHER_OUTPUT, &output));
    invocation_rename(&command, "ampoule-watcher");
    invocation_add_number(&command, "--watch", init->pid);
    invocation_add_number(&command, "--pid-fd", invocation_pass_copy(&command, init->pidfd));
    ADD(&command, "--scratch", scratch);
    if (setup->spec->image != NULL)
        ADD(&command, "--join-users", "1");
    if (watches_disk)
        add_disk_watch(&command, setup);
    if (!cgroups[CONTROLLER_MEMORY])
        add_memory_watch(&command, setup);
    if (!cgroups[CONTROLLER_CPU])
        invocation_add_number(&command, "--processors", processors > 0 ? processors : INT32_MAX);

    command.spawn.name = WATCHER_RECORD;
    command.spawn.user = command.spawn.real_user = setup->cell_user;
    return spawn_process(&command.spawn, watcher);
}

int64_t programs_status(const char *folder, const char *label)
{
    SCOPED(text_drop) char *path = text_format("%s/" STATUS_FILE, folder);
    char text[RECORD_TEXT_SIZE];

    return failed(kernel_read(path, text, sizeof(text))) ? -1 : number_after(text, label);
}
