/* Older C libraries have no functions for these system calls. */
#include "control-plane/providers/local/mounts.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel gives up on ".." if anything on the host is renamed or mounted meanwhile. */
#define ATTEMPTS_MAX 64

int mounts_open_within(int root, const char *path, int flags)
{
    const struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC),
                                 .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = -1;

    errno = EAGAIN;
    for (int attempt = 0; fd < 0 && errno == EAGAIN && attempt < ATTEMPTS_MAX; attempt++)
        fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
    return fd;
}

/* The path starts with a slash. It is cut short while its parent is made, and then restored. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the path */
static int open_or_make(int root, char *path, mode_t mode)
{
    const int flags = O_PATH | (S_ISDIR(mode) ? O_DIRECTORY : 0);
    const int found = mounts_open_within(root, *path ? path : "/", flags);
    char *slash = strrchr(path, '/');

    if (found >= 0 || errno != ENOENT || slash == NULL)
        return found;
    *slash = '\0';
    SCOPED(fd_drop) int parent = open_or_make(root, path, S_IFDIR | 0755);
    *slash = '/';
    const char *name = &slash[1];
    if (parent < 0 || *name == '\0')
        return fd_take(&parent);
    if ((S_ISDIR(mode) ? mkdirat(parent, name, mode) : mknodat(parent, name, mode, 0)) != 0)
        return -1;
    return mounts_open_within(root, path, flags);
}

int mounts_make_within(int root, const char *path, mode_t mode)
{
    char copy[PATH_MAX];

    if (snprintf(copy, sizeof(copy), "%s%s", *path == '/' ? "" : "/", path) < PATH_MAX)
        return open_or_make(root, copy, mode);
    errno = ENAMETOOLONG;
    return -1;
}

static bool change(int mount, unsigned flags, const struct mount_attr *wanted)
{
    return syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH | flags, wanted, sizeof(*wanted)) ==
           0;
}

int mounts_copy(const char *source, enum access access, int id_map)
{
    static const uint64_t attributes[] = {
        [ACCESS_READ] = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY,
        [ACCESS_WRITE] = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
        [ACCESS_DEVICE] = MOUNT_ATTR_NOSUID,
    };
    SCOPED(fd_drop)
    int copy =
        (int)syscall(SYS_open_tree, AT_FDCWD, source, OPEN_TREE_CLONE | O_CLOEXEC | AT_RECURSIVE);
    struct mount_attr wanted = {.attr_set = attributes[access]};

    if (id_map >= 0) {
        wanted.attr_set |= MOUNT_ATTR_IDMAP;
        wanted.userns_fd = (unsigned)id_map;
    }
    return copy >= 0 && change(copy, AT_RECURSIVE, &wanted) ? fd_take(&copy) : -1;
}

struct id_pair mounts_act_as(struct id_pair ids)
{
    const gid_t group = (gid_t)setfsgid(ids.group);

    return (struct id_pair){(uid_t)setfsuid(ids.user), group};
}

struct id_pair mounts_act_as_ourselves(void)
{
    return mounts_act_as((struct id_pair){geteuid(), getegid()});
}

int mounts_copy_as_ourselves(const char *source, enum access access)
{
    const struct id_pair before = mounts_act_as_ourselves();
    const int copy = mounts_copy(source, access, -1);

    mounts_act_as(before);
    return copy;
}

result mounts_attach(int mount, int target)
{
    if (mount < 0 || syscall(SYS_move_mount, mount, "", target, "",
                             MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) != 0)
        return fail_system("cannot mount it");
    return OK;
}

result mounts_bind_read_only(const char *source, int target, int id_map)
{
    SCOPED(fd_drop) int copy = mounts_copy(source, ACCESS_READ, id_map);

    return reword(mounts_attach(copy, target), "cannot mount a folder");
}

result mounts_seal(int mount)
{
    if (!change(mount, 0, &(struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY}))
        return fail_system("cannot make a folder read-only");
    return OK;
}
