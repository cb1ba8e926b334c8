#include "control-plane/providers/local/image_files.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control-plane/providers/local/mounts.h"
#include "shared/util/file.h"

#define TEXT_SIZE_MAX (4 * MIB)
#define AS_FOLDER (O_RDONLY | O_DIRECTORY)

char *image_files_read(int root, const char *path)
{
    SCOPED(fd_drop) int fd = mounts_open_within(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    SCOPED(buffer_drop) struct buffer content = {0};
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) ||
        failed(file_read_open(fd, TEXT_SIZE_MAX, &content)))
        return NULL;
    const struct span bytes = buffer_span(&content);
    return text_format("%.*s", (int)bytes.size, bytes.size > 0 ? (const char *)bytes.data : "");
}

/* Puts a new folder in the place of whatever else has that name at the top of the image. */
static RESULT replace_with_folder(int root, const char *path)
{
    const char *name = &path[1];

    if ((unlinkat(root, name, 0) != 0 && errno != ENOENT) || mkdirat(root, name, 0755) != 0)
        return fail_system("cannot make a folder that every cell needs");
    return OK;
}

static RESULT make_mount_point(int root, const char *path)
{
    SCOPED(fd_drop) int folder = mounts_open_within(root, path, AS_FOLDER | O_NOFOLLOW);

    return folder >= 0 ? OK : replace_with_folder(root, path);
}

/* A folder of that name is left as it is, since it may hold files of the image. */
static RESULT put_in_etc(int etc, const struct place *place)
{
    const char *name = &strrchr(place->target, '/')[1];

    if (unlinkat(etc, name, 0) != 0 && errno != ENOENT)
        return errno == EISDIR ? OK : fail_system("cannot replace a file in /etc");
    if (place->kind == PLACE_LINK)
        return symlinkat(place->source, etc, name) == 0 ? OK : fail_system("cannot write in /etc");
    SCOPED(fd_drop) int file = openat(etc, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (file < 0)
        return fail_system("cannot write in /etc");
    return reword(file_write_all(file, span_of_text(place->source)), "cannot write in /etc");
}

static RESULT fill_etc(int root, const struct layout *layout)
{
    SCOPED(fd_drop) int etc = mounts_open_within(root, "/etc", AS_FOLDER);

    if (etc < 0) {
        TRY(replace_with_folder(root, "/etc"));
        etc = mounts_open_within(root, "/etc", AS_FOLDER);
    }
    for (size_t i = 0; i < layout->count; i++) {
        const struct place *place = &layout->places[i];
        if ((place->kind == PLACE_TEXT || place->kind == PLACE_LINK) &&
            layout_is_in_image(layout, place))
            TRY(put_in_etc(etc, place));
    }
    return OK;
}

result image_files_add_own(int root, const struct layout *layout)
{
    for (size_t i = 0; layout_own_folders[i]; i++)
        TRY(make_mount_point(root, layout_own_folders[i]));
    if (mkdirat(root, "tmp", 0) == 0 ? fchmodat(root, "tmp", 01777, 0) != 0 : errno != EEXIST)
        return fail_system("cannot make /tmp");
    return fill_etc(root, layout);
}

static RESULT let_pass(int root, const char *folder, uid_t user)
{
    SCOPED(fd_drop) int fd = mounts_open_within(root, folder, AS_FOLDER);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_system("cannot open a folder");
    const mode_t needed = status.st_uid == user ? S_IXUSR : S_IXGRP | S_IXOTH;
    if ((status.st_mode & needed) != needed && fchmod(fd, status.st_mode | needed) != 0)
        return fail_system("cannot change a folder");
    return OK;
}

result image_files_lend(int root, const char *folder, struct id_pair user)
{
    SCOPED(fd_drop) int made = mounts_make_within(root, folder, S_IFDIR | 0755);
    SCOPED(fd_drop) int fd = made < 0 ? -1 : mounts_open_within(root, folder, AS_FOLDER);
    SCOPED(text_drop) char *copy = text_clone(folder);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_system("cannot make a folder");
    const bool is_public = (status.st_mode & S_IRWXO) == S_IRWXO;
    if (!is_public && ((status.st_uid != user.user && fchown(fd, user.user, user.group) != 0) ||
                       fchmod(fd, status.st_mode | S_IRWXU) != 0))
        return fail_system("cannot change a folder");
    for (char *above = dirname(copy); strlen(above) > 1; above = dirname(above))
        TRY(let_pass(root, above, user.user));
    return OK;
}

result image_files_mount(int root, const char *source, const char *target)
{
    SCOPED(fd_drop) int copy = mounts_copy_as_ourselves(source, ACCESS_READ);
    struct stat given;
    struct stat top;
    struct stat found;

    if (copy < 0 || fstat(copy, &given) != 0 || fstat(root, &top) != 0)
        return fail_system("cannot read one of the pool's mounts");
    SCOPED(fd_drop)
    int point =
        mounts_make_within(root, target, S_ISDIR(given.st_mode) ? S_IFDIR | 0755 : S_IFREG | 0644);
    if (point < 0 || fstat(point, &found) != 0)
        return fail_system("the image has no room for one of the pool's mounts");
    if (found.st_dev == top.st_dev && found.st_ino == top.st_ino)
        return fail(ERR_INVALID, "the image links the place of one of the pool's mounts to /");
    return reword(mounts_attach(copy, point), "cannot make one of the pool's mounts");
}
