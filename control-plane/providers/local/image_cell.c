#include "control-plane/providers/local/image_cell.h"

#include <fcntl.h>
#include <grp.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control-plane/providers/local/account.h"
#include "control-plane/providers/local/assembly.h"
#include "control-plane/providers/local/folder.h"
#include "control-plane/providers/local/image_files.h"
#include "control-plane/providers/local/overlay.h"
#include "shared/util/file.h"

/* bubblewrap and the watcher are in the cell's user namespace too. */
#define OWN_PROCESSES 2

static unsigned id_count(const struct image_cell *cell)
{
    return cell->ids->is_present ? ID_COUNT : 1;
}

/* What an id of the cell is called where its first id is `first`. With one id, all are that one. */
static struct id_pair shift(const struct image_cell *cell, struct id_pair first, struct id_pair ids)
{
    if (!cell->ids->is_present)
        return first;
    return (struct id_pair){first.user + ids.user, first.group + ids.group};
}

/* ---- The outer user namespace ---- */

static RESULT enter(int namespace_fd)
{
    if (setns(namespace_fd, CLONE_NEWUSER) != 0)
        return fail_system("cannot enter a user namespace");
    return user_namespace_keep_capabilities();
}

/* An ordinary user enters it first, for the right to mount. It has the ids of the store's. */
static RESULT enter_as_ordinary_user(const struct image_cell *cell)
{
    const struct id_mapping same = {.count = id_count(cell), .has_one_more = cell->ids->is_present};
    SCOPED(fd_drop) int outer = -1;

    TRY(enter(cell->namespace_fd));
    TRY(user_namespace_make(&same, &outer));
    TRY(enter(outer));
    return outer_cap_inotify(cell->rights);
}

/* Root enters it last, since it needs its own rights for the mounts. */
static RESULT enter_as_root(const struct image_cell *cell, struct id_pair first)
{
    SCOPED(fd_drop) int outer = -1;

    if (setgroups(0, NULL) != 0)
        return fail_system("cannot leave root's groups");
    TRY(user_namespace_become((struct id_pair){cell->owner, cell->owner}));
    TRY(user_namespace_make(&(struct id_mapping){.outside = first, .count = id_count(cell)},
                            &outer));
    return enter(outer);
}

/* A loop device's number is the cell's alone on this host. With none, the range is a random one. */
static RESULT choose_first_ids(const struct image_cell *cell, int device, struct id_pair *first)
{
    const unsigned range = device >= 0 ? (unsigned)device : cell->owner / 2 % CELL_RANGE_COUNT;
    const bool has_own_range = cell->owner != 0 && cell->ids->is_present;

    if (range >= CELL_RANGE_COUNT)
        return fail(ERR_BUSY, "this host has too many loop devices in use");
    first->user = first->group = has_own_range ? CELL_RANGES_START + range * ID_COUNT : cell->owner;
    return OK;
}

/* ---- The network ---- */

/* As under Docker, any user may listen on a low port, and may ping. */
static RESULT enter_own_network(const struct image_cell *cell, gid_t first)
{
    SCOPED(text_drop) char *groups = text_format("%u %u", first, first + id_count(cell) - 1);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};

    if (unshare(CLONE_NEWNET) != 0)
        return fail_system("cannot make a network namespace");
    SCOPED(fd_drop) int any = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (any < 0 || ioctl(any, SIOCSIFFLAGS, &loopback) != 0)
        return fail_system("cannot bring the loopback up");
    TRY(kernel_write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"));
    return kernel_write("/proc/sys/net/ipv4/ping_group_range", groups);
}

/* ---- The files ---- */

static RESULT mount_layers(const struct image_cell *cell, struct id_pair first)
{
    const struct id_mapping stored = {
        {cell->ids->first_uid, cell->ids->first_gid}, first, .count = ID_COUNT};
    SCOPED(fd_drop) int id_map = -1;

    if (cell->owner != 0 && cell->ids->is_present)
        TRY(user_namespace_make(&stored, &id_map));
    return overlay_mount(&cell->layers, first, id_map);
}

/* A home such as /dev/null cannot be made usable, and the cell runs without one. */
static RESULT welcome_user(const struct image_cell *cell, int root, struct id_pair first,
                           struct account *account)
{
    SCOPED(text_drop) char *passwd = image_files_read(root, "/etc/passwd");
    SCOPED(text_drop) char *group = image_files_read(root, "/etc/group");
    const char *given_home = json_get_text(cell->spec->env, "HOME");

    TRY(account_find(cell->spec->user, passwd, group, account));
    const struct id_pair user = shift(cell, first, account->ids);
    const char *const others[] = {"/tmp",
                                  given_home && *given_home == '/' ? given_home : account->home};
    for (size_t i = 0; i < COUNT(others); i++) {
        result lent = image_files_lend(root, others[i], user);
        if (lent.os_error == ENOSPC)
            return lent;
    }
    return reword(image_files_lend(root, cell->spec->workdir, user),
                  "cannot make the workdir usable by the cell's user");
}

static RESULT add_pool_mounts(const struct layout *layout, int root)
{
    for (size_t i = 0; i < layout->count; i++) {
        const struct place *place = &layout->places[i];
        if (place->kind == PLACE_GIVEN && layout_is_in_image(layout, place))
            TRY(image_files_mount(root, place->source, place->target));
    }
    return OK;
}

static RESULT make_files(const struct image_cell *cell, struct id_pair first,
                         struct account *account)
{
    TRY(mount_layers(cell, first));

    SCOPED(fd_drop) int root = open(OVERLAY_ROOT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return fail_system("cannot open the image's overlay");
    TRY(image_files_add_own(root, cell->layout));
    if (!cell->spec->is_root)
        TRY(welcome_user(cell, root, first, account));
    TRY(add_pool_mounts(cell->layout, root));
    TRY(overlay_mount_sys());
    return assembly_add_to_image(root, cell->layout, cell->spec->is_root);
}

/* ---- The cell's own user namespace ---- */

/* A namespace keeps its maker's limit on processes, for all of its users together. */
static RESULT make_limited(const struct id_mapping *mapping, int64_t processes, int *namespace_fd)
{
    struct rlimit before;

    if (getrlimit(RLIMIT_NPROC, &before) != 0)
        return fail_system("cannot read the limit on processes");
    struct rlimit limit = before;
    if (processes > 0 && (rlim_t)processes + OWN_PROCESSES < limit.rlim_cur)
        limit.rlim_cur = (rlim_t)processes + OWN_PROCESSES;
    if (setrlimit(RLIMIT_NPROC, &limit) != 0)
        return fail_system("cannot limit the cell's processes");
    TRY(user_namespace_make(mapping, namespace_fd));
    return setrlimit(RLIMIT_NPROC, &before) == 0 ? OK : fail_system("cannot restore a limit");
}

static RESULT pass_arguments(int file, const struct account *account)
{
    SCOPED(text_drop) char *user = text_format("%u", account->ids.user);
    SCOPED(text_drop) char *group = text_format("%u", account->ids.group);
    const char *const words[] = {
        "--uid", user,          "--gid", group, account->home ? "--setenv" : NULL,
        "HOME",  account->home, NULL};

    for (size_t i = 0; words[i]; i++)
        TRY(file_write_all(file, (struct span){(const uint8_t *)words[i], strlen(words[i]) + 1}));
    return lseek(file, 0, SEEK_SET) == 0 ? OK : fail_system("cannot pass arguments on");
}

/* Its owner is the user that bubblewrap runs as, who may therefore enter it and mount there. */
static RESULT make_own_namespace(const struct image_cell *cell, const struct account *account)
{
    const struct id_pair zero = {0, 0};
    const struct id_mapping mapping = {cell->ids->is_present ? zero : account->ids, zero,
                                       .count = id_count(cell)};
    SCOPED(fd_drop) int own = -1;

    if (cell->ids->is_present && setgroups(account->group_count, account->groups) != 0)
        return fail_system("cannot set the groups of the cell's user");
    TRY(user_namespace_become(shift(cell, zero, account->ids)));
    TRY(make_limited(&mapping, cell->spec->processes, &own));
    if (dup2(own, cell->namespace_fd) < 0)
        return fail_system("cannot pass a descriptor on");
    return pass_arguments(cell->arguments_fd, account);
}

result image_cell_enter(const struct image_cell *cell)
{
    SCOPED(account_drop) struct account account = {0}; /* which is root's, until one is found */
    struct id_pair first = {0, 0};
    int device = -1;

    TRY(cell->owner == 0 ? enter_as_ordinary_user(cell) : user_namespace_keep_capabilities());
    TRY(outer_begin());
    TRY(upper_mount(&cell->upper, cell->upper_parent, OVERLAY_DISK, &device));
    TRY(choose_first_ids(cell, device, &first));
    TRY(enter_own_network(cell, first.group));
    TRY(make_files(cell, first, &account));
    TRY(outer_finish());
    if (cell->owner != 0)
        TRY(enter_as_root(cell, first));
    return make_own_namespace(cell, &account);
}
