/*
 * Reads and writes whole files, for every program. Each read into memory has a size limit. Its
 * working memory is wiped, because many of these files hold secrets.
 */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include "shared/util/buffer.h"
#include "shared/util/result.h"

/*
 * Appends a regular file of at most max_size bytes. It never blocks on a FIFO or a device. flags
 * are added to those of open(2): pass O_NOFOLLOW for a file that a peer can replace.
 */
RESULT file_read(const char *path, int flags, size_t max_size, struct buffer *content);

/* Appends what is left to read from a blocking descriptor, with the same limit. */
RESULT file_read_open(int fd, size_t max_size, struct buffer *content);

/* Reads a regular file as a string that the caller frees. Gives NULL if it cannot be read. */
char *file_read_text(const char *path, size_t max_size);

/* Writes all of the bytes to a blocking descriptor. */
RESULT file_write_all(int fd, struct span bytes);

/* Copies from one blocking descriptor to another, until the first ends. */
RESULT file_copy_all(int from, int to);

/* Makes a new file with exactly that mode, whatever the umask. Refuses a path that exists. */
RESULT file_create(const char *path, mode_t mode, struct span bytes);

/*
 * For a descriptor that is kept as long as a cell lives. Once there are many, it is moved to a high
 * number, which a new child need not copy and close. Gives the number that it then has.
 */
int file_set_aside(int fd);

/* For SCOPED. */
void directory_drop(DIR **directory);

/* Skips to the next entry whose name is a number, as in /proc. False at the end. */
bool directory_next_number(DIR *directory, int *number);
