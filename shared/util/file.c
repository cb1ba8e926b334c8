#include "shared/util/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The numbers between these two are left for descriptors that come and go. */
#define FEW_DESCRIPTORS 128
#define FIRST_SET_ASIDE 1024

static RESULT read_to_end(int fd, size_t max_size, uint8_t *chunk, struct buffer *content)
{
    for (size_t total = 0; total <= max_size;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, BUFSIZ));
        if (got <= 0)
            return got == 0 ? OK : fail_system("cannot read the file");
        buffer_append(content, span_of(chunk, (size_t)got));
        total += (size_t)got;
    }
    return fail(ERR_TOO_LARGE, "the file is too large");
}

result file_read(const char *path, int flags, size_t max_size, struct buffer *content)
{
    SCOPED(fd_drop) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_system("cannot open the file");
    if (!S_ISREG(status.st_mode))
        return fail(ERR_INVALID, "not a regular file");
    return file_read_open(fd, max_size, content);
}

result file_read_open(int fd, size_t max_size, struct buffer *content)
{
    uint8_t chunk[BUFSIZ];
    result outcome = read_to_end(fd, max_size, chunk, content);
    explicit_bzero(chunk, sizeof(chunk));
    return outcome;
}

char *file_read_text(const char *path, size_t max_size)
{
    SCOPED(buffer_drop) struct buffer content = {0};

    if (failed(file_read(path, 0, max_size, &content)))
        return NULL;
    buffer_append(&content, span_of("", 1));
    return text_clone((const char *)buffer_span(&content).data);
}

result file_write_all(int fd, struct span bytes)
{
    while (bytes.size > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data, bytes.size));
        if (written < 0)
            return fail_system("cannot write");
        span_take(&bytes, (size_t)written);
    }
    return OK;
}

result file_copy_all(int from, int to)
{
    uint8_t chunk[64 * KIB];

    for (;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(from, chunk, sizeof(chunk)));
        if (got <= 0)
            return got == 0 ? OK : fail_system("cannot read");
        TRY(file_write_all(to, span_of(chunk, (size_t)got)));
    }
}

result file_create(const char *path, mode_t mode, struct span bytes)
{
    SCOPED(fd_drop) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (fd < 0 || fchmod(fd, mode) != 0)
        return fail_system("cannot create the file");
    return file_write_all(fd, bytes);
}

int file_set_aside(int fd)
{
    const bool is_in_the_way = fd >= FEW_DESCRIPTORS && fd < FIRST_SET_ASIDE;
    const int moved = is_in_the_way ? fcntl(fd, F_DUPFD_CLOEXEC, FIRST_SET_ASIDE) : -1;

    if (moved < 0)
        return fd;
    close(fd);
    return moved;
}

void directory_drop(DIR **directory)
{
    if (*directory != NULL)
        closedir(*directory);
    *directory = NULL;
}

bool directory_next_number(DIR *directory, int *number)
{
    const struct dirent *entry = NULL;
    int64_t value = 0;

    while ((entry = readdir(directory)) != NULL) {
        if (text_to_number(entry->d_name, 0, INT32_MAX, &value)) {
            *number = (int)value;
            return true;
        }
    }
    return false;
}
