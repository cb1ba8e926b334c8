#include "tests/unit/stored_cells.h"

static const struct moment now = {.wall = 1000, .steady = 5000};

static void assert_store_agrees(struct store *store, enum phase from, enum phase to,
                                bool is_of_pool)
{
    struct cell cell = cell_stored(store, is_of_pool, from);

    assert_int_equal(cell.phase, from);
    bool is_allowed = !failed(cell_force(store, &cell, to));
    /* A CHECK would refuse some moves too, but it is the triggers that are under test. */
    if (!is_allowed)
        assert_int_equal(sqlite3_extended_errcode(store->db), SQLITE_CONSTRAINT_TRIGGER);
    assert_int_equal(failed(store_commit(store)), !is_allowed);
    if (is_allowed != lifecycle_allows(from, to, is_of_pool))
        print_error("they differ on '%s' to '%s'\n", phase_names[from], phase_names[to]);
    assert_int_equal(is_allowed, lifecycle_allows(from, to, is_of_pool));
}

static int count_agreed_moves(bool is_of_pool)
{
    SCOPED(store_drop) struct store *store = store_on_a_new_disk();
    int count = 0;

    for (enum phase from = PHASE_NONE; from < PHASE_COUNT; from++) {
        assert_false(lifecycle_allows(from, from, is_of_pool));
        assert_false(lifecycle_allows(from, PHASE_NONE, is_of_pool));
        for (enum phase to = PHASE_PROVISIONING; to < PHASE_COUNT; to++) {
            bool is_allowed = lifecycle_allows(from, to, is_of_pool);
            if (from == PHASE_PROVISIONING && !is_of_pool)
                assert_false(is_allowed); /* a worker's cell is never there */
            else if (to != from)
                assert_store_agrees(store, from, to, is_of_pool);
            count += is_allowed;
        }
    }
    return count;
}

TEST(the_table_and_the_triggers_agree_on_every_move)
{
    assert_int_equal(count_agreed_moves(true), 8);
    assert_int_equal(count_agreed_moves(false), 7);
}

TEST(no_move_leads_back_or_out_of_an_end)
{
    for (enum phase from = PHASE_NONE; from < PHASE_COUNT; from++) {
        for (enum phase to = PHASE_NONE; to < PHASE_COUNT; to++) {
            if (lifecycle_allows(from, to, true) || lifecycle_allows(from, to, false))
                assert_true(from < to && from < PHASE_DESTROYED);
        }
    }
}

static struct cell leased_cell(bool is_of_pool)
{
    struct cell cell = cell_unborn(is_of_pool);

    cell.phase = PHASE_LEASED;
    cell.lease.expires_at = now.wall + 100;
    cell.deadline = cell.lease_deadline = now.steady + 100;
    return cell;
}

TEST(a_lease_ends_by_whichever_clock_gets_there_first)
{
    struct cell cell = leased_cell(true);

    assert_false(cell_is_overdue(&cell, (struct moment){now.wall + 99, now.steady + 99}));
    assert_true(cell_is_overdue(&cell, (struct moment){now.wall + 100, now.steady}));
    assert_true(cell_is_overdue(&cell, (struct moment){0, now.steady + 100}));
}

TEST(an_expired_cell_is_stopped_if_it_is_ours_and_quarantined_if_a_workers)
{
    struct cell ours = leased_cell(true);
    struct cell theirs = leased_cell(false);
    struct moment later = {now.wall + 100, now.steady + 100};

    cell_expire(&ours, later, 30);
    cell_expire(&theirs, later, 30);
    assert_int_equal(ours.phase, PHASE_STOPPING);
    assert_int_equal(ours.deadline, later.steady + 30);
    assert_string_equal(ours.reason, REASON_LEASE_EXPIRED);
    assert_true(cell_is_cleanup_pending(&theirs));
}

TEST(a_late_proof_frees_the_slot_and_leaves_the_cell_quarantined)
{
    struct cell cell = leased_cell(true);

    cell_stop(&cell, DISPOSITION_DESTROYED, REASON_RELEASED, NULL, now, now.steady);
    cell_expire(&cell, now, 30);
    assert_true(cell_holds_slot(&cell));
    cell_prove_absent(&cell, "gone", now);
    assert_false(cell_holds_slot(&cell));
    assert_int_equal(cell.phase, PHASE_QUARANTINED);
    assert_string_equal(cell.reason, REASON_RELEASED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_and_the_triggers_agree_on_every_move),
        cmocka_unit_test(no_move_leads_back_or_out_of_an_end),
        cmocka_unit_test(a_lease_ends_by_whichever_clock_gets_there_first),
        cmocka_unit_test(an_expired_cell_is_stopped_if_it_is_ours_and_quarantined_if_a_workers),
        cmocka_unit_test(a_late_proof_frees_the_slot_and_leaves_the_cell_quarantined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
