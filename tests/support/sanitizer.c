/*
 * Linked into every program of a SANITIZE=1 build, and into no other. It copies what the
 * sanitizers print to the file that scripts/watch-sanitizers.sh reads.
 *
 * Their own log_path would not do: our programs start with no environment, and by the time of a
 * report a seccomp filter may forbid opening a file. So the file is mapped before main.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct board {
    _Atomic unsigned long long used;
    char text[];
};

static struct board *board;
static size_t capacity;

__attribute__((constructor)) static void map_board(void)
{
    struct stat status;
    int fd = open(SANITIZER_BOARD, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return;

    if (fstat(fd, &status) == 0 && (size_t)status.st_size > sizeof(*board)) {
        void *memory =
            mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        board = memory != MAP_FAILED ? memory : NULL;
        capacity = (size_t)status.st_size - sizeof(*board);
    }
    close(fd);
}

/* NOLINTBEGIN(*reserved-identifier,*identifier-naming): these names are the sanitizers' */
void __sanitizer_on_print(const char *text);
const char *__ubsan_default_options(void);
void __lsan_do_leak_check(void);

/* `ampoule` ends by quick_exit, at which nothing would look for leaks. */
__attribute__((constructor)) static void check_leaks_at_quick_exit(void)
{
    (void)at_quick_exit(__lsan_do_leak_check);
}

void __sanitizer_on_print(const char *text)
{
    /*
     * A cell's PID 1 cannot see the board. The provider logs the last words of a cell that dies,
     * so make those the summary, which the tests look for in the control plane's log.
     */
    if (board == NULL && getpid() == 1 && strstr(text, "SUMMARY: ") != NULL)
        _exit(1);
    if (board == NULL)
        return;

    size_t size = strlen(text);
    unsigned long long start = atomic_fetch_add(&board->used, size);
    if (start < capacity && size <= capacity - start)
        memcpy(&board->text[start], text, size);
}

const char *__ubsan_default_options(void)
{
    return "print_stacktrace=1:print_summary=1";
}
/* NOLINTEND(*reserved-identifier,*identifier-naming) */
