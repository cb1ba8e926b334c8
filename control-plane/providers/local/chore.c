#include "control-plane/providers/local/chore.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "shared/util/latch.h"
#include "shared/util/log.h"

/* So few leave the loop its turn. One that is slow may hang for good, and so stops counting. */
#define COUNTED_MAX 16
static const struct timeval slow_after = {.tv_sec = 1};

#define LAST_WAIT SECONDS(5)

struct chore {
    TAILQ_ENTRY(chore) entry;
    struct chore **holder;
    struct chores *all;
    const struct chore_steps *steps;
    void *argument;
    result outcome;

    struct event *on_end; /* NULL while it waits */
    pthread_t thread;
    int ended; /* a latch */
    bool is_counted;
};

void chores_init(struct chores *chores, struct event_base *base)
{
    *chores = (struct chores){.base = base};
    TAILQ_INIT(&chores->waiting);
}

static void *run(void *argument)
{
    struct chore *chore = argument;

    chore->outcome = chore->steps->work(chore->argument);
    latch_set(chore->ended);
    return NULL;
}

static void stop_counting(struct chore *chore)
{
    chore->all->counted -= chore->is_counted ? 1 : 0;
    chore->is_counted = false;
}

/* Frees the chore, once any thread of it has ended, and gives its outcome. */
static result take_outcome(struct chore *chore)
{
    if (chore->on_end != NULL) {
        REQUIRE(pthread_join(chore->thread, NULL) == 0);
        event_free(chore->on_end);
        stop_counting(chore);
    } else {
        TAILQ_REMOVE(&chore->all->waiting, chore, entry);
    }
    const result outcome = chore->outcome;

    fd_drop(&chore->ended);
    *chore->holder = NULL;
    free(chore);
    return outcome;
}

static void conclude(struct chore *chore)
{
    const struct chore_steps *steps = chore->steps;
    void *argument = chore->argument;

    steps->done(argument, take_outcome(chore));
}

static void start_waiting(struct chores *chores);

static void on_end(UNUSED evutil_socket_t fd, short why, void *argument)
{
    struct chore *chore = argument;
    struct chores *chores = chore->all;

    if (why == EV_TIMEOUT) {
        stop_counting(chore);
        REQUIRE(event_add(chore->on_end, NULL) == 0);
    } else {
        conclude(chore);
    }
    start_waiting(chores);
}

/* A cell may start or end just when descriptors or threads have run out. */
static void start(struct chore *chore)
{
    chore->ended = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    const int error = chore->ended < 0 ? errno : pthread_create(&chore->thread, NULL, run, chore);

    if (error != 0) {
        errno = error;
        chore->outcome = fail_system("cannot start a thread");
        conclude(chore);
        return;
    }
    TAILQ_REMOVE(&chore->all->waiting, chore, entry);
    chore->all->counted++;
    chore->is_counted = true;
    chore->on_end = event_new(chore->all->base, chore->ended, EV_READ, on_end, chore);
    REQUIRE(chore->on_end && event_add(chore->on_end, &slow_after) == 0);
}

static void start_waiting(struct chores *chores)
{
    while (chores->counted < COUNTED_MAX && !TAILQ_EMPTY(&chores->waiting))
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that TAILQ_REMOVE moves the head */
        start(TAILQ_FIRST(&chores->waiting));
}

void chore_start(struct chore **holder, struct chores *chores, const struct chore_steps *steps,
                 void *argument)
{
    struct chore *chore = allocate(sizeof(*chore));

    *chore = (struct chore){
        .holder = holder, .all = chores, .steps = steps, .argument = argument, .ended = -1};
    *holder = chore;
    TAILQ_INSERT_TAIL(&chores->waiting, chore, entry);
    start_waiting(chores);
}

bool chore_cancel(struct chore **holder)
{
    if (*holder == NULL || (*holder)->on_end != NULL)
        return false;
    chore_drop(holder);
    return true;
}

void chore_drop(struct chore **holder)
{
    if (*holder == NULL)
        return;
    if ((*holder)->on_end != NULL && !latch_wait((*holder)->ended, LAST_WAIT)) {
        LOG(LOG_ERROR, "local_work_stuck",
            log_text("detail", "a cell's files are still being made or removed; the next start "
                               "goes on with its cleanup"));
        _exit(EXIT_FAILURE);
    }
    (void)take_outcome(*holder);
}
