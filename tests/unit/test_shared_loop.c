#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "shared/loop.h"
#include "tests/unit/checks.h"

#define MANY 400

struct probe {
    struct watch watch;
    struct timer timer;
    struct probe *other;
    int calls;
    int64_t called_at;
};

static void ignore(void *owner)
{
    (void)owner;
}

static void count_down(void *owner)
{
    static struct timer no_sleep;
    int *turns = owner;

    timer_stop(&no_sleep);
    if ((*turns)-- == 0)
        loop_stop();
    else
        timer_start(&no_sleep, 0, ignore, NULL);
}

static void run_turns(int turns)
{
    assert_ok(loop_run(count_down, &turns));
}

static void on_ready(void *owner, int events)
{
    struct probe *probe = owner;

    assert_int_not_equal(events, 0);
    probe->calls++;
}

static int readable_fd(void)
{
    int fd = eventfd(1, EFD_CLOEXEC);
    assert_true(fd >= 0);
    return fd;
}

TEST(each_of_many_busy_watches_is_called_once_a_turn)
{
    SCOPED(fd_drop) int fd = readable_fd();
    static struct probe probes[MANY];

    for (size_t i = 0; i < MANY; i++)
        watch_start(&probes[i].watch, fd, POLLIN, on_ready, &probes[i]);
    run_turns(3);
    for (size_t i = 0; i < MANY; i++) {
        assert_int_equal(probes[i].calls, 3);
        watch_stop(&probes[i].watch);
    }
}

TEST(a_watch_with_no_interest_hears_not_even_a_hang_up)
{
    struct probe probe = {0};
    int ends[2];

    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    close(ends[1]);
    watch_start(&probe.watch, ends[0], 0, on_ready, &probe);
    run_turns(1);
    assert_int_equal(probe.calls, 0);
    watch_set(&probe.watch, POLLIN);
    run_turns(1);
    assert_int_equal(probe.calls, 1);
    watch_stop(&probe.watch);
    close(ends[0]);
}

static void replace_other(void *owner, int events)
{
    struct probe *probe = owner;
    int fd = probe->watch.fd;

    (void)events;
    watch_stop(&probe->other->watch);
    free(probe->other);
    probe->other = allocate(sizeof(*probe->other));
    watch_start(&probe->other->watch, fd, POLLIN, on_ready, probe->other);
    watch_stop(&probe->watch);
}

TEST(a_watch_that_takes_a_freed_slot_gets_none_of_its_events)
{
    SCOPED(fd_drop) int fd = readable_fd();
    struct probe first = {.other = allocate(sizeof(first))};

    watch_start(&first.watch, fd, POLLIN, replace_other, &first);
    watch_start(&first.other->watch, fd, POLLIN, on_ready, first.other);
    run_turns(1);
    assert_int_equal(first.other->calls, 0);
    run_turns(1);
    assert_int_equal(first.other->calls, 1);
    watch_stop(&first.other->watch);
    free(first.other);
}

static void note_and_stop(void *owner)
{
    struct probe *probe = owner;

    probe->calls++;
    probe->called_at = clock_boot();
    loop_stop();
}

TEST(a_moved_timer_fires_once_and_not_early)
{
    struct probe probe = {0};
    int64_t deadline = clock_boot() + 20;

    timer_start(&probe.timer, 0, note_and_stop, &probe);
    timer_start(&probe.timer, deadline, note_and_stop, &probe);
    assert_ok(loop_run(NULL, NULL));
    run_turns(1);
    assert_int_equal(probe.calls, 1);
    assert_true(probe.called_at >= deadline);
}

static void stop_other_and_repeat(void *owner)
{
    struct probe *probe = owner;

    probe->calls++;
    timer_stop(&probe->other->timer);
    timer_start(&probe->timer, 0, stop_other_and_repeat, probe);
}

TEST(the_earliest_timer_goes_first_and_cannot_hold_the_turn)
{
    struct probe later = {0};
    struct probe earlier = {.other = &later};

    timer_start(&later.timer, 2, note_and_stop, &later);
    timer_start(&earlier.timer, 1, stop_other_and_repeat, &earlier);
    run_turns(2);
    assert_int_equal(earlier.calls, 2);
    assert_int_equal(later.calls, 0);
    timer_stop(&earlier.timer);
}

TEST(no_handler_is_called_after_a_stop)
{
    SCOPED(fd_drop) int fd = readable_fd();
    struct probe stopper = {0};
    struct probe late = {0};

    watch_start(&late.watch, fd, POLLIN, on_ready, &late);
    timer_start(&late.timer, 2, note_and_stop, &late);
    timer_start(&stopper.timer, 1, note_and_stop, &stopper);
    assert_ok(loop_run(NULL, NULL));
    assert_int_equal(stopper.calls, 1);
    assert_int_equal(late.calls, 0);
    watch_stop(&late.watch);
    timer_stop(&late.timer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_of_many_busy_watches_is_called_once_a_turn),
        cmocka_unit_test(a_watch_with_no_interest_hears_not_even_a_hang_up),
        cmocka_unit_test(a_watch_that_takes_a_freed_slot_gets_none_of_its_events),
        cmocka_unit_test(a_moved_timer_fires_once_and_not_early),
        cmocka_unit_test(the_earliest_timer_goes_first_and_cannot_hold_the_turn),
        cmocka_unit_test(no_handler_is_called_after_a_stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
