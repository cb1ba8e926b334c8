/* Fails the first write or sync, then the second, and so on until a run is untouched. */
#include "control-plane/store/fences.h"
#include "tests/unit/stored_cells.h"

static struct outage {
    int operations_left;
    bool is_lasting; /* or else the disk fails once, and works again */
    bool has_struck;
} outage;

static enum disk_fate fate(enum disk_operation operation)
{
    if (operation == DISK_READ || outage.operations_left-- > 0)
        return DISK_WORKS;
    if (outage.has_struck)
        return outage.is_lasting ? DISK_FAILS : DISK_WORKS;
    outage.has_struck = true;
    return DISK_FILLS_UP;
}

/* Says whether it had struck. */
static bool end_outage(void)
{
    bool has_struck = outage.has_struck;

    outage = (struct outage){.operations_left = INT32_MAX};
    return has_struck;
}

static RESULT claim(struct store *store, struct cell cell)
{
    struct fence fence = {.tenant = "acme", .claim_id = "claim", .digest = "request"};

    TRY(cell_force(store, &cell, PHASE_LEASED));
    TEXT_COPY(fence.lease_id, cell.lease.id);
    TRY(store_fence_save(store, &fence));
    return store_commit(store);
}

/* The lease and its fence are there together, or not at all. */
static bool is_claimed(struct store *store, struct cell cell)
{
    struct fence fence = {.tenant = "acme", .claim_id = "claim"};
    bool is_fenced = !failed(store_fence(store, &fence));

    assert_ok(store_cell(store, cell.identity.cell_id, &cell));
    assert_int_equal(cell.phase, is_fenced ? PHASE_LEASED : PHASE_READY);
    assert_string_equal(cell.lease.id, fence.lease_id);
    return is_fenced;
}

static struct store *store_with_a_ready_cell(struct cell *cell)
{
    end_outage();
    disk_install(fate);
    struct store *store = store_reopened();

    *cell = cell_stored(store, true, PHASE_READY);
    assert_ok(store_commit(store));
    return store;
}

static bool claim_with_one_failure(int position)
{
    struct cell cell = {0};
    SCOPED(store_drop) struct store *store = store_with_a_ready_cell(&cell);

    outage.operations_left = position;
    bool is_acknowledged = !failed(claim(store, cell));
    bool has_struck = end_outage();

    assert_int_equal(is_acknowledged, !has_struck);
    assert_int_equal(is_claimed(store, cell), is_acknowledged);
    if (!is_acknowledged)
        assert_ok(claim(store, cell));
    assert_true(is_claimed(store, cell));
    return has_struck;
}

/* The disk stops for good during the claim, or during the checkpoint that closing makes. */
static bool claim_until_the_power_fails(int position)
{
    struct cell cell = {0};
    SCOPED(store_drop) struct store *store = store_with_a_ready_cell(&cell);

    outage = (struct outage){.operations_left = position, .is_lasting = true};
    bool is_acknowledged = !failed(claim(store, cell));
    store_drop(&store);
    bool has_struck = end_outage();
    disk_lose_power();

    store = store_reopened();
    assert_true(is_claimed(store, cell) || !is_acknowledged);
    return has_struck;
}

static bool create_until_the_power_fails(int position)
{
    SCOPED(store_drop) struct store *store = NULL;
    struct installation installation = {0};
    struct problem problem = {0};

    disk_install(fate);
    outage = (struct outage){.operations_left = position, .is_lasting = true};
    result opened = store_open("ampoule.db", &store, &problem);
    assert_int_equal(failed(opened), outage.has_struck);
    store_drop(&store);
    end_outage();
    disk_lose_power();

    store = store_reopened();
    assert_ok(store_installation(store, &installation));
    return failed(opened);
}

static void fail_each_in_turn(bool (*was_struck)(int position))
{
    int position = 0;

    while (was_struck(position))
        position++;
    assert_true(position > 5);
}

TEST(a_failed_write_refuses_the_claim_and_the_next_try_succeeds)
{
    fail_each_in_turn(claim_with_one_failure);
}

TEST(a_power_loss_at_any_write_loses_no_acknowledged_claim)
{
    fail_each_in_turn(claim_until_the_power_fails);
}

TEST(a_power_loss_during_the_first_start_leaves_a_usable_store)
{
    fail_each_in_turn(create_until_the_power_fails);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_write_refuses_the_claim_and_the_next_try_succeeds),
        cmocka_unit_test(a_power_loss_at_any_write_loses_no_acknowledged_claim),
        cmocka_unit_test(a_power_loss_during_the_first_start_leaves_a_usable_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
