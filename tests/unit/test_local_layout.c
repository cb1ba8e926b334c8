#include "tests/unit/unit.h"

#include "control-plane/providers/local/layout.h"

static enum err plan_image_with(const char *mount)
{
    SCOPED(json_drop) json_t *mounts = json_pack("[s]", mount);
    const struct cell_spec spec = {.image = "some", .workdir = "/", .local.mounts = mounts};
    SCOPED(layout_drop) struct layout layout = {0};

    return layout_plan(&spec, "launcher", "folder", &layout).code;
}

static void a_mount_that_the_cells_own_would_cover_is_refused(UNUSED void **state)
{
    assert_int_equal(plan_image_with("/dev/mqueues"), ERR_NONE);
    assert_int_equal(plan_image_with("/dev/mqueue"), ERR_INVALID);
    assert_int_equal(plan_image_with("/dev/mqueue/inner"), ERR_INVALID);
    assert_int_equal(plan_image_with("/proc/inner"), ERR_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mount_that_the_cells_own_would_cover_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
