#include "control-plane/providers/local/programs.h"

#include <fcntl.h>
#include <openssl/rand.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control-plane/common/formats.h"
#include "control-plane/providers/local/folder.h"
#include "control-plane/providers/local/stage.h"

/* Above the ranges that accounts, subordinate ids and systemd's containers are given. */
#define FIRST_UID 0x70000000U
#define UID_PAIRS 0x1000000U
/* For a container, which has 65,536 ids in all. */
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

result programs_prepare(struct blueprint *blueprint)
{
    SCOPED(text_drop) char *launcher = text_format("%s/" LAUNCHER_FOLDER, blueprint->folder);
    SCOPED(text_drop) char *sidecar = text_format("%s/" SIDECAR_FOLDER, blueprint->folder);

    /* Users of its own keep a cell from using up what the kernel rations by user. */
    if (blueprint->host->is_root) {
        uint32_t random = 0;
        REQUIRE(RAND_bytes((unsigned char *)&random, sizeof(random)) == 1);
        blueprint->cell_user = blueprint->host->has_every_uid ? FIRST_UID + 2 * (random % UID_PAIRS)
                                                              : FIRST_UID_IN_CONTAINER;
        blueprint->sidecar_user = blueprint->cell_user + 1;
    }
    /* The folder above is ours alone: only a process that starts in this one can enter it. */
    TRY(make_folder(blueprint->folder, 0711, 0));
    TRY(make_folder(launcher, 0755, blueprint->cell_user));
    return make_folder(sidecar, 0755, blueprint->sidecar_user);
}

static void add_place(struct invocation *command, const struct layout *layout, size_t index)
{
    const struct place *place = &layout->places[index];
    SCOPED(text_drop) char *staged = text_format(STAGE "/%zu", index);
    bool is_staged = stage_holds(layout, place);
    const char *source = is_staged ? staged : place->source;

    switch (place->kind) {
    case PLACE_SYSTEM:
    case PLACE_GIVEN:
    case PLACE_RUNTIME:
        ADD(command, "--ro-bind", source);
        break;
    case PLACE_EXCHANGE:
        ADD(command, "--bind", source);
        break;
    case PLACE_SCRATCH:
        if (!is_staged && layout->scratch_bytes > 0)
            invocation_add_number(command, "--size", layout->scratch_bytes);
        if (is_staged)
            ADD(command, "--bind", source);
        else
            ADD(command, "--tmpfs");
        break;
    case PLACE_LINK:
        ADD(command, "--symlink", source);
        break;
    case PLACE_TEXT:
        /* Over a file of a given root it takes a mount. Elsewhere a copy is cheaper. */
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
    }
    ADD(command, place->target);
}

static void add_sandbox(struct invocation *command, const struct blueprint *blueprint,
                        const struct layout *layout)
{
    ADD(command, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts",
        "--unshare-cgroup", "--as-pid-1", "--new-session");
    if (!json_is_true(json_object_get(blueprint->shape, "network")))
        ADD(command, "--unshare-net");
    ADD(command, "--uid", CELL_UID, "--gid", CELL_UID, "--hostname", CELL_HOSTNAME, "--chdir", "/");
    ADD(command, "--setenv", "PATH", CELL_PATH, "--setenv", "HOME", CELL_HOME);
    ADD(command, "--setenv", "USER", CELL_USER, "--setenv", "LOGNAME", CELL_USER);
    ADD(command, "--setenv", "LANG", "C.UTF-8");
    for (size_t i = 0; i < layout->count; i++)
        add_place(command, layout, i);
    ADD(command, "--remount-ro", "/dev", "--remount-ro", "/");
}

/* A null in the shape leaves the option out. */
static void add_setting(struct invocation *command, const char *option, const json_t *shape,
                        const char *key)
{
    const json_t *value = json_object_get(shape, key);

    if (json_is_integer(value))
        invocation_add_number(command, option, json_integer_value(value));
}

static void add_launcher_options(struct invocation *command, const struct blueprint *blueprint)
{
    ADD(command, "--channel", "unix:" CELL_RUNTIME "/" LAUNCHER_FOLDER CHANNEL);
    ADD(command, "--own-dir", CELL_RUNTIME "/" LAUNCHER_FOLDER);
    ADD(command, "--peer-dir", CELL_RUNTIME "/" SIDECAR_FOLDER);
    ADD(command, "--socket", "/dev/shm/.ampoule.sock");
    add_setting(command, "--start-timeout", blueprint->shape, "provision_timeout_seconds");
    add_setting(command, "--max-processes", blueprint->shape, "processes");
    if (!blueprint->host->cgroups.parent)
        add_setting(command, "--max-memory", blueprint->shape, "memory");
}

struct surroundings {
    const struct layout *stage; /* or NULL */
    const char *cgroup_door;    /* or NULL */
    uid_t user;
};

static result enter_surroundings(const void *argument)
{
    const struct surroundings *surroundings = argument;

    if (surroundings->cgroup_door && failed(kernel_write(surroundings->cgroup_door, "0")))
        return fail_system("cannot join the cell's cgroup");
    return surroundings->stage ? stage_enter(surroundings->stage, surroundings->user) : OK;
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

result programs_start_bwrap(const struct blueprint *blueprint, bool is_trial, struct process *bwrap,
                            int *report, int *output)
{
    const struct host *host = blueprint->host;
    int64_t memory = json_integer_value(json_object_get(blueprint->shape, "memory"));
    bool uses_stage = host->is_root || host->bwrap_lacks_size;
    SCOPED(layout_drop)
    struct layout layout = {.stages_sources = uses_stage, .stages_scratch = host->bwrap_lacks_size};
    SCOPED(invocation_drop) struct invocation command = {0};
    SCOPED(text_drop) char *door = NULL;

    if (!host->bwrap)
        return fail(ERR_UNAVAILABLE, "bubblewrap (bwrap) is not installed");
    TRY(layout_plan(blueprint->shape, host->launcher, blueprint->folder, &layout));
    if (memory > 0 && host->cgroups.parent)
        TRY(cgroup_make(&host->cgroups, blueprint->folder, blueprint->cell_id, memory, &door));

    TRY(invocation_begin(&command, blueprint->folder, host->bwrap, LAUNCHER_OUTPUT, output));
    TRY(add_reports(&command, blueprint->folder, report));
    add_sandbox(&command, blueprint, &layout);
    ADD(&command, "--", CELL_LAUNCHER);
    if (is_trial)
        ADD(&command, "--version");
    else
        add_launcher_options(&command, blueprint);

    struct surroundings surroundings = {uses_stage ? &layout : NULL, door, blueprint->cell_user};
    command.spawn.name = BWRAP_NOTE;
    command.spawn.user = command.spawn.real_user = blueprint->cell_user;
    command.spawn.prepare = enter_surroundings;
    command.spawn.argument = &surroundings;
    command.spawn.needs_fork =
        (uses_stage && !host->is_root) || (door && host->cgroups.version == 2);
    return spawn_process(&command.spawn, bwrap);
}

result programs_start_sidecar(const struct blueprint *blueprint, const struct process *init,
                              struct process *sidecar, int *output)
{
    const struct host *host = blueprint->host;
    SCOPED(secret_drop) struct secret *token = secret_generate("ampct1_");
    struct digest digest = digest_of_secret(token);
    SCOPED(invocation_drop) struct invocation command = {0};

    TRY(note_write(blueprint->folder, TOKEN_NOTE, digest.hex));
    TRY(invocation_begin(&command, blueprint->folder, host->sidecar, SIDECAR_OUTPUT, output));
    ADD(&command, "--cell", blueprint->cell_id, "--link", host->link_address);
    invocation_pass_file(&command, "--link-ca", span_of_text(host->link_ca));
    invocation_pass_file(&command, "--token-file", secret_expose(token));
    ADD(&command, "--channel", "unix:" LAUNCHER_FOLDER CHANNEL);
    ADD(&command, "--own-dir", SIDECAR_FOLDER, "--peer-dir", LAUNCHER_FOLDER);
    add_setting(&command, "--start-timeout", blueprint->shape, "provision_timeout_seconds");
    invocation_add_number(&command, "--kill-fd",
                          invocation_pass(&command, fcntl(init->pidfd, F_DUPFD_CLOEXEC, 0)));

    command.spawn.name = SIDECAR_NOTE;
    command.spawn.user = blueprint->sidecar_user;
    /* It may then kill the cell with no capability, while the cell's user still cannot read it. */
    command.spawn.real_user = blueprint->cell_user;
    return spawn_process(&command.spawn, sidecar);
}

int64_t programs_status(const char *folder, const char *label)
{
    SCOPED(text_drop) char *path = text_format("%s/" STATUS_FILE, folder);
    char text[NOTE_TEXT_SIZE];

    return failed(kernel_read(path, text, sizeof(text))) ? -1 : number_after(text, label);
}
