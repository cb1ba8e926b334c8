#include "tests/unit/unit.h"

#include <unistd.h>

#include "launcher/proc/proc.h"
#include "launcher/usage.h"
#include "shared/util/clock.h"

static int64_t peak_of_this_process(int64_t spare)
{
    struct usage usage = usage_prepare();

    usage_start(&usage, getpid(), 1);
    usage_sample(&usage, spare);
    json_decref(usage_finish(&usage));
    return usage.peak_bytes;
}

static void a_sample_is_taken_only_with_time_to_spare(UNUSED void **state)
{
    assert_true(peak_of_this_process(SECONDS(3600)) > 0);
    assert_int_equal(peak_of_this_process(0), 0);
}

static int64_t measure_until(UNUSED pid_t pid, const void *context)
{
    while (clock_boot() < *(const int64_t *)context)
        usleep(1000);
    return 1;
}

static void a_slow_sample_is_given_up_between_two_processes(UNUSED void **state)
{
    struct proc_share shares[] = {{.pid = getpid()}, {.pid = getpid()}};
    const int64_t give_up_at = clock_boot() + 50;

    assert_false(
        proc_measure_shares(shares, COUNT(shares), give_up_at, measure_until, &give_up_at));
    assert_int_equal(shares[1].bytes, 0);
}

static int64_t foreseen_mib(int64_t held_before, int64_t held, int64_t touched)
{
    const int64_t mib = MIB;
    const struct cgroup_look last = {held_before * mib, 1000};
    const struct cgroup_look now = {held * mib, 1000 + touched * mib / getpagesize()};

    return cgroup_foresee(last, now) / mib;
}

static void a_cell_is_expected_to_take_as_much_again(UNUSED void **state)
{
    assert_int_equal(foreseen_mib(100, 100, 0), 100);
    assert_int_equal(foreseen_mib(100, 60, 0), 60);
    assert_int_equal(foreseen_mib(60, 100, 0), 140);    /* as files in memory do */
    assert_int_equal(foreseen_mib(110, 100, 100), 200); /* a new process, after a kill */

    /* The faults of earlier commands say nothing of this one. */
    assert_int_equal(cgroup_foresee((struct cgroup_look){0}, (struct cgroup_look){5, 1000}), 10);
}

static void a_look_takes_no_figure_whose_name_is_only_alike(UNUSED void **state)
{
    const struct cgroup_look look = cgroup_parse_look(
        1000, "cache 1\ntotal_pgfault 2\npgmajfault 3\npgfault 4\ntotal_active_file 5\n"
              "inactive_file 60\nactive_file 700\n");

    assert_int_equal(look.held_bytes, 240);
    assert_int_equal(look.faults, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sample_is_taken_only_with_time_to_spare),
        cmocka_unit_test(a_slow_sample_is_given_up_between_two_processes),
        cmocka_unit_test(a_cell_is_expected_to_take_as_much_again),
        cmocka_unit_test(a_look_takes_no_figure_whose_name_is_only_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
