#include "control-plane/providers/local/overlay.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control-plane/providers/local/folder.h"
#include "control-plane/providers/local/mounts.h"
#include "shared/util/tree.h"

#define LAYERS OUTER_DRAFT "/layers"
#define UPPER OVERLAY_DISK "/upper"
#define WORK OVERLAY_DISK "/work"
#define SYS OVERLAY_ROOT "/sys"
#define PLAIN (MS_NOSUID | MS_NODEV | MS_NOEXEC)

/*
 * With `userxattr` the kernel follows no redirect and no metacopy that an image has forged. With
 * `volatile` it syncs nothing, where it would otherwise sync the host's whole disk at each end.
 * With `xino` all files are on one device, as they are under Docker.
 */
#define OPTIONS "userxattr,volatile,index=off,xino=on,upperdir=" UPPER ",workdir=" WORK

static const char *const masked_in_sys[] = {SYS "/firmware", SYS "/devices/virtual/powercap"};

/* The options must fit in a page, so each layer gets a short name, which also hides its path. */
static RESULT name_layer(const char *folder, const char *name, int id_map)
{
    TRY(folder_ensure(name, 0755));
    SCOPED(fd_drop) int point = open(name, O_PATH | O_CLOEXEC);
    result outcome = mounts_bind_read_only(folder, point, id_map);

    if (id_map >= 0 && outcome.os_error == EINVAL)
        return fail(ERR_UNAVAILABLE, "the file system of images.dir has no id-mapped mounts; put "
                                     "it on ext4, XFS or Btrfs");
    return reword(outcome, "cannot mount a layer of the image");
}

static RESULT name_layers(const struct image_layers *layers, int id_map, char **list)
{
    TRY(outer_mount_tmpfs(LAYERS, NULL));
    *list = text_clone(layers->count == 0 ? OUTER_DRAFT OUTER_EMPTY : "");
    for (size_t i = 0; i < layers->count; i++) {
        SCOPED(text_drop) char *name = text_format(LAYERS "/%zu", i);
        SCOPED(text_drop) char *before = *list;
        *list = text_format("%s%s%s", before, i > 0 ? ":" : "", name);
        TRY(name_layer(layers->folders[i], name, id_map));
    }
    return OK;
}

static RESULT make_folders(struct id_pair owner)
{
    static const char *const folders[] = {UPPER, WORK, OVERLAY_ROOT, OUTER_DRAFT OUTER_EMPTY};

    for (size_t i = 0; i < COUNT(folders); i++)
        if (mkdir(folders[i], 0755) != 0 || chown(folders[i], owner.user, owner.group) != 0)
            return fail_system("cannot make the upper layer");
    return OK;
}

result overlay_mount(const struct image_layers *layers, struct id_pair owner, int id_map)
{
    SCOPED(text_drop) char *lower = NULL;

    TRY(make_folders(owner));
    TRY(name_layers(layers, id_map, &lower));
    mounts_act_as(owner);

    SCOPED(text_drop) char *options = text_format(OPTIONS ",lowerdir=%s", lower);
    if (mount("overlay", OVERLAY_ROOT, "overlay", MS_NOSUID | MS_NODEV, options) != 0)
        return fail_system("cannot mount the image's overlay, which needs Linux 5.19 or later and "
                           "images.dir on a local disk");
    /* The overlay has its own references, and bubblewrap is slower with a long mount table. */
    return umount2(LAYERS, MNT_DETACH) == 0 ? OK : fail_system("cannot put the layers away");
}

static RESULT mount_empty(const char *path, unsigned long flags)
{
    if (mount("tmpfs", path, "tmpfs", PLAIN | flags, "mode=0755,size=64k,nr_inodes=64") != 0)
        return fail_system("cannot make the cell's /sys");
    return OK;
}

/* The kernel gives no sysfs in most containers. */
static RESULT mount_processors_only(void)
{
    TRY(mount_empty(SYS, 0));
    TRY(tree_make(SYS "/fs/cgroup"));
    TRY(tree_make(SYS HOST_PROCESSORS_IN_SYS));

    SCOPED(fd_drop) int point = open(SYS HOST_PROCESSORS_IN_SYS, O_PATH | O_CLOEXEC);
    if (access("/sys" HOST_PROCESSORS_IN_SYS, X_OK) == 0)
        TRY(mounts_bind_read_only("/sys" HOST_PROCESSORS_IN_SYS, point, -1));
    if (mount(NULL, SYS, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | PLAIN, NULL) != 0)
        return fail_system("cannot make the cell's /sys");
    return OK;
}

result overlay_mount_sys(void)
{
    if (mount("sysfs", SYS, "sysfs", MS_RDONLY | PLAIN, NULL) != 0)
        TRY(mount_processors_only());
    for (size_t i = 0; i < COUNT(masked_in_sys); i++)
        if (access(masked_in_sys[i], F_OK) == 0)
            TRY(mount_empty(masked_in_sys[i], MS_RDONLY));
    /* Mount points are made here, and then the view of the cgroup covers it. */
    return mount_empty(SYS "/fs/cgroup", 0);
}
