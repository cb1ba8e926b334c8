#include "control-plane/providers/local/chore.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "shared/util/latch.h"

/* It is enough that a few which hang delay no other, and few enough to leave the loop its turn. */
#define RUNNING_MAX 16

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

/* Frees the chore, once any thread of it has ended, and gives its outcome. */
static result take_outcome(struct chore *chore)
{
    if (chore->on_end != NULL) {
        REQUIRE(pthread_join(chore->thread, NULL) == 0);
        event_free(chore->on_end);
        chore->all->running--;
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

static void on_end(UNUSED evutil_socket_t fd, UNUSED short why, void *argument)
{
    struct chore *chore = argument;
    struct chores *chores = chore->all;

    conclude(chore);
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
    chore->all->running++;
    chore->on_end = event_new(chore->all->base, chore->ended, EV_READ, on_end, chore);
    REQUIRE(chore->on_end && event_add(chore->on_end, NULL) == 0);
}

static void start_waiting(struct chores *chores)
{
    while (chores->running < RUNNING_MAX && !TAILQ_EMPTY(&chores->waiting))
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
    if (*holder != NULL)
        (void)take_outcome(*holder);
}
