#include "control-plane/providers/local/stage.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control-plane/providers/local/folder.h"

/* The stage is built here and then moved, so that it hides no source while it is built. */
#define WORKSHOP "stage"

bool stage_holds(const struct layout *layout, const struct place *place)
{
    if (place->kind == PLACE_SCRATCH)
        return layout->stages_scratch;
    return layout->stages_sources && (place->kind == PLACE_GIVEN || place->kind == PLACE_RUNTIME ||
                                      place->kind == PLACE_EXCHANGE);
}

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

static RESULT mount_scratch(const char *path, int64_t bytes, uid_t user)
{
    char options[64] = "mode=0755";

    if (bytes > 0)
        (void)snprintf(options, sizeof(options), "mode=0755,size=%" PRId64, bytes);
    if (mkdir(path, 0755) != 0 || mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options) != 0)
        return fail_system("cannot mount a tmpfs");
    if (user != 0 && chown(path, user, user) != 0)
        return fail_system("cannot give a folder to the cell's user");
    return OK;
}

static RESULT mount_source(const char *path, const char *source)
{
    struct stat status;

    if (stat(source, &status) != 0 ||
        (S_ISDIR(status.st_mode) ? mkdir(path, 0755) : mknod(path, S_IFREG | 0644, 0)) != 0 ||
        mount(source, path, NULL, MS_BIND | MS_REC, NULL) != 0)
        return fail_system("cannot mount a path of the host");
    return OK;
}

result stage_enter(const struct layout *layout, uid_t user)
{
    if (user == 0)
        TRY(enter_user_namespace());
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_PRIVATE | MS_REC, NULL) != 0)
        return fail_system("cannot make a mount namespace");
    TRY(mount_scratch(WORKSHOP, 0, 0));

    for (size_t i = 0; i < layout->count; i++) {
        const struct place *place = &layout->places[i];
        char path[32];

        if (!stage_holds(layout, place))
            continue;
        (void)snprintf(path, sizeof(path), WORKSHOP "/%zu", i);
        if (place->kind == PLACE_SCRATCH)
            TRY(mount_scratch(path, layout->scratch_bytes, user));
        else
            TRY(mount_source(path, place->source));
    }
    (void)umount2(STAGE, MNT_DETACH); /* where it is allowed, it shortens the mount table */
    if (mount(WORKSHOP, STAGE, NULL, MS_MOVE, NULL) != 0)
        return fail_system("cannot mount on " STAGE);
    return OK;
}
