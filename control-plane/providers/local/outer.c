#include "control-plane/providers/local/outer.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "control-plane/providers/local/folder.h"

/* A cell's inotify quota is the user's, divided by this. */
#define INOTIFY_PARTS 4

/* The probing child reports these bits in its exit code. */
enum {
    CAN_MOUNT = 1,
    CAN_CAP_INOTIFY = 2,
    CAN_OVERLAY = 4,
};

static RESULT map_to_itself(const char *path, unsigned id)
{
    char map[32];

    (void)snprintf(map, sizeof(map), "%u %u 1", id, id);
    return kernel_write(path, map);
}

/* Gives an ordinary user the right to mount, until the next exec. */
static RESULT enter_user_namespace(void)
{
    uid_t user = geteuid();
    gid_t group = getegid();

    /* The maps of a process that is not dumpable belong to root. */
    if (prctl(PR_SET_DUMPABLE, 1) != 0 || unshare(CLONE_NEWUSER) != 0)
        return fail_system("cannot make a user namespace");
    TRY(kernel_write("/proc/self/setgroups", "deny"));
    TRY(map_to_itself("/proc/self/uid_map", user));
    return map_to_itself("/proc/self/gid_map", group);
}

static RESULT write_number(const char *path, int64_t number)
{
    char digits[32];

    (void)snprintf(digits, sizeof(digits), "%" PRId64, number);
    return kernel_write(path, digits);
}

/* These files are those of the user namespace that we are in, and bind all namespaces below it. */
result outer_cap_inotify(const struct outer_rights *rights)
{
    if (rights->inotify_instances == 0)
        return OK;
    TRY(write_number("/proc/sys/user/max_inotify_instances", rights->inotify_instances));
    return write_number("/proc/sys/user/max_inotify_watches", rights->inotify_watches);
}

static RESULT enter_mount_namespace(void)
{
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_PRIVATE | MS_REC, NULL) != 0)
        return fail_system("cannot make a mount namespace");
    return OK;
}

result outer_mount_tmpfs(const char *path, const struct space *space)
{
    char options[96] = "mode=0755";

    if (space)
        (void)snprintf(options, sizeof(options), "mode=0755,size=%" PRId64 ",nr_inodes=%" PRId64,
                       space->bytes, space->inodes);
    if (mkdir(path, 0755) != 0 || mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options) != 0)
        return fail_system("cannot mount a tmpfs");
    return OK;
}

result outer_mount_programs(const char *path)
{
    if (mkdir(OUTER_DRAFT "/added", 0755) != 0 ||
        symlink("python3", OUTER_DRAFT "/added/python") != 0 || mkdir(path, 0755) != 0 ||
        mount("overlay", path, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV,
              "xino=off,lowerdir=" OUTER_DRAFT "/added:" HOST_PROGRAMS) != 0)
        return fail_system("cannot add python to " HOST_PROGRAMS);
    return OK;
}

result outer_enter_as_ordinary_user(const struct outer_rights *rights)
{
    TRY(enter_user_namespace());
    return outer_cap_inotify(rights);
}

result outer_begin(void)
{
    TRY(enter_mount_namespace());
    return outer_mount_tmpfs(OUTER_DRAFT, NULL);
}

result outer_finish(void)
{
    (void)umount2(OUTER_ROOT, MNT_DETACH); /* where it is allowed, it shortens the mount table */
    if (mount(OUTER_DRAFT, OUTER_ROOT, NULL, MS_MOVE, NULL) != 0)
        return fail_system("cannot mount on " OUTER_ROOT);
    return OK;
}

/* ---- What this host allows ---- */

static int64_t quota_of(const char *path)
{
    char text[32];

    if (failed(kernel_read(path, text, sizeof(text))))
        return 0;
    return (number_after(text, "") + INOTIFY_PARTS - 1) / INOTIFY_PARTS;
}

static int probe_as_child(const struct outer_rights *wanted, bool is_root)
{
    if ((!is_root && failed(enter_user_namespace())) || failed(enter_mount_namespace()) ||
        mount("tmpfs", OUTER_ROOT, "tmpfs", MS_NOSUID | MS_NODEV, NULL) != 0 ||
        chdir(OUTER_ROOT) != 0)
        return 0;
    bool can_cap = !is_root && !failed(outer_cap_inotify(wanted));
    bool can_overlay =
        mkdir(OUTER_DRAFT, 0755) == 0 && !failed(outer_mount_programs(OUTER_DRAFT "/0"));
    return CAN_MOUNT | (can_cap ? CAN_CAP_INOTIFY : 0) | (can_overlay ? CAN_OVERLAY : 0);
}

/* Root makes no user namespace, so its child can borrow our memory, which is much cheaper. */
static pid_t start_probe(const struct outer_rights *wanted, bool is_root)
{
    /* NOLINTBEGIN(*vfork,*Vfork): the child makes only system calls */
    const pid_t child = is_root ? vfork() : fork();

    if (child == 0)
        _exit(probe_as_child(wanted, is_root));
    /* NOLINTEND(*vfork,*Vfork) */
    return child;
}

struct outer_rights outer_probe(bool is_root)
{
    struct outer_rights rights = {
        .inotify_instances = quota_of("/proc/sys/fs/inotify/max_user_instances"),
        .inotify_watches = quota_of("/proc/sys/fs/inotify/max_user_watches"),
    };
    int status = 0;

    const pid_t child = start_probe(&rights, is_root);
    bool has_exited = child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child;
    const int can = has_exited && WIFEXITED(status) ? WEXITSTATUS(status) : 0;

    /* Root cannot do without the outer namespace. If it has none, a trial cell says what is wrong.
     */
    rights.can_mount = is_root || (can & CAN_MOUNT) != 0;
    rights.can_overlay = (can & CAN_OVERLAY) != 0;
    if ((can & CAN_CAP_INOTIFY) == 0)
        rights.inotify_instances = rights.inotify_watches = 0;
    return rights;
}
