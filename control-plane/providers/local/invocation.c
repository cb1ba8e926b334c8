#include "control-plane/providers/local/invocation.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control-plane/providers/local/folder.h"
#include "shared/util/file.h"

#define PIPE_CAPACITY (64 * KIB)

void invocation_add(struct invocation *command, const char *const *words)
{
    for (size_t i = 0; words[i]; i++) {
        REQUIRE(command->count < COUNT(command->words) - 1);
        command->words[command->count++] = text_clone(words[i]);
    }
}

void invocation_rename(struct invocation *command, const char *name)
{
    text_drop(&command->words[0]);
    command->words[0] = text_clone(name);
}

void invocation_add_number(struct invocation *command, const char *option, int64_t number)
{
    SCOPED(text_drop) char *digits = text_format("%" PRId64, number);

    ADD(command, option, digits);
}

int invocation_pass(struct invocation *command, int fd)
{
    REQUIRE(command->spawn.fd_count < SPAWN_FDS_MAX);
    command->spawn.fds[command->spawn.fd_count] = fd;
    return command->spawn.fd_count++;
}

int invocation_pass_copy(struct invocation *command, int fd)
{
    return invocation_pass(command, fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

void invocation_pass_file(struct invocation *command, const char *option, struct span bytes)
{
    SCOPED(text_drop)
    char *path = text_format("/proc/self/fd/%d", invocation_pass(command, memory_file(bytes)));

    ADD(command, option, path);
}

void invocation_drop(struct invocation *command)
{
    for (size_t i = 0; i < command->count; i++)
        text_drop(&command->words[i]);
    for (int i = 0; i < command->spawn.fd_count; i++)
        fd_drop(&command->spawn.fds[i]);
}

/* It is open both ways and does not block, so a writer with no reader never dies or stalls. */
static int open_fifo(const char *folder, const char *name)
{
    return folder_open(folder, name, O_RDWR | O_NONBLOCK);
}

int output_open(const char *folder, const char *name)
{
    return file_set_aside(open_fifo(folder, name));
}

void output_read_tail(int output, char tail[TAIL_SIZE])
{
    static _Thread_local char text[PIPE_CAPACITY + 1];
    ssize_t got = read(output, text, PIPE_CAPACITY);
    size_t end = got > 0 ? (size_t)got : 0;

    while (end > 0 && text[end - 1] == '\n')
        end--;
    text[end] = '\0';
    text_copy(tail, TAIL_SIZE, &text[end - size_min(end, TAIL_SIZE - 1)]);
    for (size_t i = 0; tail[i]; i++)
        if (tail[i] < ' ' || tail[i] > '~')
            tail[i] = ' ';
}

result invocation_begin(struct invocation *command, const char *folder, const char *program,
                        const char *output_name, int *output)
{
    SCOPED(text_drop) char *path = text_format("%s/%s", folder, output_name);

    if (mkfifo(path, 0600) != 0 && errno != EEXIST)
        return fail_system("cannot write in the cell's folder");
    *output = output_open(folder, output_name);
    invocation_pass(command, open("/dev/null", O_RDONLY | O_CLOEXEC));
    invocation_pass(command, open("/dev/null", O_WRONLY | O_CLOEXEC));
    /* The FIFO is opened again, so that the program cannot make our own descriptor block. */
    invocation_pass(command, *output < 0 ? -1 : open_fifo(folder, output_name));

    command->spawn.folder = folder;
    command->spawn.program = program;
    command->spawn.argv = (const char *const *)command->words;
    ADD(command, program);
    return OK;
}
