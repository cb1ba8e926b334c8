#include "control-plane/providers/local/assembly.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control-plane/providers/local/mounts.h"
#include "control-plane/providers/local/outer.h"
#include "shared/util/file.h"

/* The tmpfs that writable folders share. The audit knows them by the name that each has in it. */
#define SHARED OUTER_DRAFT "/shared"
#define SHARE SHARED "/ampoule-scratch-%zu"
#define TREE OUTER_DRAFT OUTER_TREE
#define DRAFT_PATH_SIZE 64

struct assembly {
    int root;
    const struct layout *layout;
    bool may_write_dev;
};

bool assembly_includes(const struct place *place)
{
    return place->kind != PLACE_QUEUES && place->kind != PLACE_PROC &&
           !text_starts_with(place->target, "/proc/");
}

/* ---- Mounting at a target ---- */

/* A link could lead a mount over the cell's own folders, so it fails with ERR_INVALID. */
static RESULT open_mount_point(const struct assembly *assembly, const char *target, mode_t mode,
                               int *point)
{
    struct stat status;

    *point = mounts_open_within(assembly->root, target, O_PATH | O_NOFOLLOW);
    if (*point >= 0 && (fstat(*point, &status) != 0 || S_ISLNK(status.st_mode)))
        return fail(ERR_INVALID, "the cell has a link there; name what the link leads to");
    if (*point < 0)
        *point = mounts_make_within(assembly->root, target, mode);
    if (*point < 0 && errno == EEXIST)
        return fail(ERR_INVALID, "the path goes through a link; name what the link leads to");
    return *point >= 0 ? OK : fail_system("cannot make a mount point");
}

static RESULT attach(const struct assembly *assembly, int mount, const char *target)
{
    SCOPED(fd_drop) int point = -1;
    struct stat status;

    if (mount < 0 || fstat(mount, &status) != 0)
        return fail_system("cannot open what is to be mounted");
    TRY(open_mount_point(assembly, target,
                         S_ISDIR(status.st_mode) ? S_IFDIR | 0755 : S_IFREG | 0444, &point));
    return mounts_attach(mount, point);
}

static RESULT bind_as_owner(const struct assembly *assembly, const char *source, enum access access,
                            const char *target)
{
    SCOPED(fd_drop) int copy = mounts_copy(source, access, -1);

    return attach(assembly, copy, target);
}

static RESULT bind_as_ourselves(const struct assembly *assembly, const struct place *place,
                                enum access access)
{
    SCOPED(fd_drop) int copy = mounts_copy_as_ourselves(place->source, access);

    return attach(assembly, copy, place->target);
}

/* A new file system is mounted in the draft and then moved, since a move takes a descriptor. */
static RESULT move(const struct assembly *assembly, const char *draft, const char *target)
{
    SCOPED(fd_drop) int mount = open(draft, O_PATH | O_CLOEXEC);

    return attach(assembly, mount, target);
}

/* ---- Each kind of place ---- */

/*
 * It is opened as the cell's user, so a link in the host's /etc leads to nothing that that user
 * could not reach anyway. If one of the pool's mounts shows such a link already, the link stands.
 */
static RESULT add_system(const struct assembly *assembly, const struct place *place)
{
    const result outcome = bind_as_owner(assembly, place->source, ACCESS_READ, place->target);

    return outcome.code == ERR_INVALID ? OK : outcome;
}

static RESULT add_scratch(const struct assembly *assembly, size_t index)
{
    const struct place *place = &assembly->layout->places[index];
    const struct space *space = &assembly->layout->space;
    char draft[DRAFT_PATH_SIZE];

    (void)snprintf(draft, sizeof(draft), space->is_shared ? SHARE : OUTER_DRAFT "/%zu", index);
    if (!space->is_shared)
        TRY(outer_mount_tmpfs(draft, space));
    if ((space->is_shared && mkdir(draft, 0755) != 0) || chmod(draft, layout_mode_of(place)) != 0)
        return fail_system("cannot make a writable folder");
    return space->is_shared ? bind_as_owner(assembly, draft, ACCESS_WRITE, place->target)
                            : move(assembly, draft, place->target);
}

/* An overlay opens files as whoever mounted it, and some programs may be run but not read. */
static RESULT add_programs(const struct assembly *assembly, const char *target)
{
    const struct id_pair owner = mounts_act_as_ourselves();

    TRY(outer_mount_programs(OUTER_DRAFT "/programs"));
    mounts_act_as(owner);
    return move(assembly, OUTER_DRAFT "/programs", target);
}

/* A target starts with a slash, and does not end with one. */
static const char *last_name(const char *target)
{
    return &strrchr(target, '/')[1];
}

static int open_parent(const struct assembly *assembly, const char *target)
{
    char parent[PATH_MAX];

    (void)snprintf(parent, sizeof(parent), "%.*s", (int)(last_name(target) - target), target);
    return mounts_make_within(assembly->root, parent, S_IFDIR | 0755);
}

static RESULT add_link(const struct assembly *assembly, const char *source, const char *target)
{
    SCOPED(fd_drop) int parent = open_parent(assembly, target);

    if (parent < 0 || symlinkat(source, parent, last_name(target)) != 0)
        return fail_system("cannot make a link");
    return OK;
}

static RESULT write_text(int folder, const char *name, const char *text)
{
    SCOPED(fd_drop) int file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);

    if (file < 0)
        return fail_system("cannot make a file");
    return file_write_all(file, span_of_text(text));
}

/* Covering a file of the pool's root takes a mount. Elsewhere a plain file is cheaper. */
static RESULT add_text(const struct assembly *assembly, size_t index)
{
    const struct place *place = &assembly->layout->places[index];
    char draft[DRAFT_PATH_SIZE];

    if (assembly->layout->has_root) {
        (void)snprintf(draft, sizeof(draft), OUTER_DRAFT "/%zu", index);
        TRY(write_text(AT_FDCWD, draft, place->source));
        return bind_as_owner(assembly, draft, ACCESS_READ, place->target);
    }
    SCOPED(fd_drop) int parent = open_parent(assembly, place->target);
    if (parent < 0)
        return fail_system("cannot make a folder");
    return write_text(parent, last_name(place->target), place->source);
}

/*
 * A folder that ends up read-only needs no file system of its own. Each of those makes the end of
 * every cgroup on the host slower.
 */
static RESULT add_draft_folder(const struct assembly *assembly, const char *draft,
                               const char *target)
{
    if (mkdir(draft, 0755) != 0)
        return fail_system("cannot make a folder");
    return bind_as_owner(assembly, draft, ACCESS_WRITE, target);
}

/* The kernel gives the new folder to our own root, who is nobody in the cell. */
static RESULT add_terminals(const struct assembly *assembly)
{
    if (mkdir(OUTER_DRAFT "/pts", 0755) != 0 ||
        mount("devpts", OUTER_DRAFT "/pts", "devpts", MS_NOSUID | MS_NOEXEC,
              "newinstance,ptmxmode=0666,mode=620") != 0)
        return fail_system("cannot mount the cell's terminals");
    const struct id_pair owner = mounts_act_as_ourselves();
    if (chown(OUTER_DRAFT "/pts", owner.user, owner.group) != 0)
        return fail_system("cannot give the terminals' folder to the cell's user");
    mounts_act_as(owner);
    return move(assembly, OUTER_DRAFT "/pts", "/dev/pts");
}

/* It has what bubblewrap's --dev has, which a cell gets where there is no outer namespace. */
static RESULT add_dev(const struct assembly *assembly)
{
    static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                          "/dev/random", "/dev/urandom", "/dev/tty"};
    static const char *const links[][2] = {
        {"/proc/self/fd/0", "/dev/stdin"},  {"/proc/self/fd/1", "/dev/stdout"},
        {"/proc/self/fd/2", "/dev/stderr"}, {"/proc/self/fd", "/dev/fd"},
        {"/proc/kcore", "/dev/core"},       {"pts/ptmx", "/dev/ptmx"},
    };

    /* With no image the root lies in the draft too, and `find -xdev` must stop at /dev. */
    if (assembly->may_write_dev || !assembly->layout->has_image) {
        TRY(outer_mount_tmpfs(OUTER_DRAFT "/dev", NULL));
        TRY(move(assembly, OUTER_DRAFT "/dev", "/dev"));
    } else {
        TRY(add_draft_folder(assembly, OUTER_DRAFT "/dev", "/dev"));
    }
    for (size_t i = 0; i < COUNT(devices); i++)
        TRY(bind_as_owner(assembly, devices[i], ACCESS_DEVICE, devices[i]));
    for (size_t i = 0; i < COUNT(links); i++)
        TRY(add_link(assembly, links[i][0], links[i][1]));
    return add_terminals(assembly);
}

static RESULT add_mount_point(const struct assembly *assembly, const char *target)
{
    SCOPED(fd_drop) int point = -1;

    return open_mount_point(assembly, target, S_IFDIR | 0755, &point);
}

static RESULT add_place(const struct assembly *assembly, size_t index)
{
    const struct place *place = &assembly->layout->places[index];

    switch (place->kind) {
    case PLACE_SYSTEM:
        return assembly_includes(place) ? add_system(assembly, place) : OK;
    case PLACE_GIVEN:
    case PLACE_RUNTIME:
    case PLACE_HIDDEN:
        return bind_as_ourselves(assembly, place, ACCESS_READ);
    case PLACE_CERTIFICATE:
        return bind_as_ourselves(assembly, place, ACCESS_WRITE);
    case PLACE_PROGRAMS:
        return add_programs(assembly, place->target);
    case PLACE_SCRATCH:
        return add_scratch(assembly, index);
    case PLACE_LINK:
        return add_link(assembly, place->source, place->target);
    case PLACE_TEXT:
        return add_text(assembly, index);
    case PLACE_DEV:
        return add_dev(assembly);
    case PLACE_PROC:
    case PLACE_QUEUES:
        return add_mount_point(assembly, place->target);
    case PLACE_MASKED_FILE:
    case PLACE_MASKED_FOLDER:
        break;
    }
    return OK;
}

/* ---- The whole tree ---- */

/* This process reports a failure and exits, so the words need to last only until then. */
static RESULT name_place(const struct place *place, result outcome)
{
    static _Thread_local struct problem problem;

    if (!failed(outcome))
        return OK;
    (void)snprintf(problem.text, sizeof(problem.text), "%.600s: %s", place->target, outcome.what);
    return reword(outcome, problem.text);
}

static RESULT seal(const struct assembly *assembly, const char *target)
{
    SCOPED(fd_drop) int mount = mounts_open_within(assembly->root, target, O_PATH);

    return mounts_seal(mount);
}

static RESULT add_places(const struct assembly *assembly)
{
    const struct layout *layout = assembly->layout;

    if (layout->space.is_shared)
        TRY(outer_mount_tmpfs(SHARED, &layout->space));
    for (size_t i = 0; i < layout->count; i++)
        if (!layout_is_in_image(layout, &layout->places[i]))
            TRY(name_place(&layout->places[i], add_place(assembly, i)));
    return assembly->may_write_dev ? OK : seal(assembly, "/dev");
}

result assembly_make(const struct layout *layout, struct id_pair owner)
{
    if (chown(OUTER_DRAFT, owner.user, owner.group) != 0)
        return fail_system("cannot give a folder to the cell's user");
    mounts_act_as(owner);
    if (mkdir(TREE, 0755) != 0 || mount(TREE, TREE, NULL, MS_BIND, NULL) != 0)
        return fail_system("cannot make the cell's root");
    SCOPED(fd_drop) int root = open(TREE, O_PATH | O_CLOEXEC);
    const struct assembly assembly = {root, layout, .may_write_dev = false};

    if (root < 0)
        return fail_system("cannot open the cell's root");
    TRY(add_places(&assembly));
    return seal(&assembly, "/");
}

result assembly_add_to_image(int root, const struct layout *layout, bool is_root)
{
    const struct assembly assembly = {root, layout, .may_write_dev = is_root};

    TRY(add_draft_folder(&assembly, OUTER_DRAFT "/runtime", CELL_RUNTIME));
    TRY(add_places(&assembly));
    return seal(&assembly, CELL_RUNTIME);
}
