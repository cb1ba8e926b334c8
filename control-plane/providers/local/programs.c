#include "control-plane/providers/local/programs.h"

#include <fcntl.h>
#include <openssl/rand.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control-plane/model/image.h"
#include "control-plane/providers/local/cgroup_view.h"
#include "control-plane/providers/local/folder.h"
#include "control-plane/providers/local/link_socket.h"
#include "shared/credential/token.h"
#include "shared/util/formats.h"
#include "shared/util/members.h"

/* Cells' uids lie above the ranges that accounts, subordinate ids and systemd's containers are
 * given. */
#define FIRST_UID 0x70000000U
#define UID_PAIRS 0x1000000U
/* A container has only 65,536 ids in all. */
#define FIRST_UID_IN_CONTAINER 65532U

static RESULT make_folder(const char *path, mode_t mode, uid_t owner)
{
    if (mkdir(path, mode) != 0 || chmod(path, mode) != 0)
        return fail_system("cannot make the cell's folder");
    if (owner != 0 && chown(path, owner, owner) != 0)
        return fail_system("cannot give a folder to an unprivileged user");
    return OK;
}

struct upper programs_upper(const struct cell_setup *setup)
{
    return upper_choose(setup->spec, setup->host->has_loop_devices);
}

/* A trial may come before the store has a folder. */
const char *programs_upper_parent(const struct cell_setup *setup)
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
    if (programs_upper(setup).kind != UPPER_FOLDER)
        return OK;
    return upper_make_folder(programs_upper_parent(setup), setup->folder, setup->cell_id);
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
    const struct upper upper = programs_upper(setup);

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
    if (programs_upper(setup).kind == UPPER_TMPFS)
        json_array_append_new(folders, json_string("/"));
    return json_dumps(folders, JSON_COMPACT);
}

result programs_start_watcher(const struct cell_setup *setup, const struct process *init,
                              struct process *watcher)
{
    char *const *cgroups = setup->host->cgroups.parents;
    const int64_t processors = processors_for(setup->spec->cpu_millis);
    const bool watches_disk = programs_upper(setup).kind == UPPER_FOLDER;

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
