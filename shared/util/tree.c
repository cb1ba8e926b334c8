#include "shared/util/tree.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/util/file.h"

#define OPEN_FOLDERS_MAX 16

result tree_make(const char *path)
{
    SCOPED(text_drop) char *prefix = text_format("%s/", path);

    for (char *slash = strchr(prefix + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix, 0777) != 0 && errno != EEXIST)
            return fail_system("cannot make the folder");
        *slash = '/';
    }
    /* The path ends with a slash, so stat fails on anything but a folder. */
    struct stat status;
    return stat(prefix, &status) == 0 ? OK : fail_system("cannot make the folder");
}

result tree_sync(const char *folder)
{
    SCOPED(fd_drop) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && fsync(fd) == 0 ? OK : fail_system("cannot flush its folder");
}

result tree_sync_parent(const char *path)
{
    SCOPED(text_drop) char *copy = text_clone(path);
    return tree_sync(dirname(copy));
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *place)
{
    return remove(path) != 0 && errno != ENOENT;
}

result tree_remove(const char *path)
{
    if (nftw(path, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) != 0 &&
        errno != ENOENT)
        return fail_system("cannot remove the folder");
    return OK;
}

result tree_save(const char *path, struct span bytes)
{
    SCOPED(text_drop) char *draft = text_format("%s.new", path);
    SCOPED(fd_drop) int file = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return fail_system("cannot create the file");
    TRY(file_write_all(file, bytes));
    if (fsync(file) != 0 || rename(draft, path) != 0)
        return fail_system("cannot save the file");
    return tree_sync_parent(path);
}

const char *tree_temporary_parent(void)
{
    const char *parent = getenv("TMPDIR");

    return parent != NULL && parent[0] != '\0' ? parent : "/tmp";
}

result tree_make_temporary(char **folder, struct problem *problem)
{
    const char *parent = tree_temporary_parent();

    *folder = text_format("%s/ampoule-XXXXXX", parent);
    if (mkdtemp(*folder) == NULL)
        return complain_about(problem, parent, fail_system("cannot make a temporary folder"));
    return OK;
}

/* The path with its links resolved, or the nearest folder above it that exists. */
static char *resolve_nearest(const char *path)
{
    SCOPED(text_drop) char *copy = text_clone(path);
    char *nearest = copy;
    char *resolved = realpath(nearest, NULL);

    while (!resolved && !text_equal(nearest, "/") && !text_equal(nearest, ".")) {
        nearest = dirname(nearest);
        resolved = realpath(nearest, NULL);
    }
    return resolved ? resolved : text_clone("/");
}

/* It keeps inodes, so that neither a link nor a second mount of a folder hides the answer. */
struct lineage lineage_of(const char *path)
{
    SCOPED(text_drop) char *resolved = resolve_nearest(path);
    struct lineage lineage = {.members = allocate(strlen(resolved) * sizeof(struct stat))};

    for (char *above = resolved;; above = dirname(above)) {
        if (stat(above, &lineage.members[lineage.count]) == 0)
            lineage.count++;
        if (text_equal(above, "/"))
            return lineage;
    }
}

bool lineage_has(const struct lineage *lineage, const struct stat *folder)
{
    for (size_t i = 0; i < lineage->count; i++)
        if (lineage->members[i].st_dev == folder->st_dev &&
            lineage->members[i].st_ino == folder->st_ino)
            return true;
    return false;
}

void lineage_drop(struct lineage *lineage)
{
    free(lineage->members);
    *lineage = (struct lineage){0};
}

bool tree_holds(const char *folder, const char *path)
{
    SCOPED(lineage_drop) struct lineage lineage = lineage_of(path);
    struct stat wanted;

    return stat(folder, &wanted) == 0 && lineage_has(&lineage, &wanted);
}
