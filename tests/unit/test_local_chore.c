#include "tests/unit/unit.h"

#include <event2/event.h>

#include "control-plane/providers/local/chore.h"
#include "shared/util/latch.h"

#define AT_ONCE 16

struct job {
    struct chore *chore;
    int gate;
    bool has_worked;
    bool is_done;
};

static result work(void *argument)
{
    struct job *job = argument;

    job->has_worked = latch_wait(job->gate, SECONDS(60));
    return OK;
}

static void done(void *argument, result outcome)
{
    ((struct job *)argument)->is_done = !failed(outcome);
}

static void only_a_chore_that_waits_can_be_cancelled(UNUSED void **state)
{
    static const struct chore_steps steps = {work, done};
    struct event_base *base = event_base_new();
    SCOPED(fd_drop) int gate = latch_new();
    struct job jobs[AT_ONCE + 2];
    struct chores chores;

    chores_init(&chores, base);
    for (size_t i = 0; i < COUNT(jobs); i++) {
        jobs[i] = (struct job){.gate = gate};
        chore_start(&jobs[i].chore, &chores, &steps, &jobs[i]);
    }
    assert_false(chore_cancel(&jobs[AT_ONCE - 1].chore));
    assert_true(chore_cancel(&jobs[AT_ONCE].chore));

    latch_set(gate);
    assert_int_equal(event_base_dispatch(base), 1);
    for (size_t i = 0; i < COUNT(jobs); i++) {
        assert_null(jobs[i].chore);
        assert_int_equal(jobs[i].has_worked, i != AT_ONCE);
        assert_int_equal(jobs[i].is_done, i != AT_ONCE);
    }
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_chore_that_waits_can_be_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
