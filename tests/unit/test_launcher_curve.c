/* Whatever it is given, launcher/nettle/curve.c must answer just as mbedTLS's own functions do. */
#include "tests/unit/unit.h"

#include <sys/random.h>

#include "launcher/nettle/curve.h"

#define RANDOM_ROUNDS 20

static mbedtls_ecp_group group;

static int fill_random(UNUSED void *owner, unsigned char *bytes, size_t size)
{
    return getrandom(bytes, size, 0) == (ssize_t)size ? 0 : -1;
}

static mbedtls_mpi number(mbedtls_mpi_sint value)
{
    mbedtls_mpi made;

    mbedtls_mpi_init(&made);
    assert_int_equal(mbedtls_mpi_lset(&made, value), 0);
    return made;
}

static mbedtls_mpi order_plus(mbedtls_mpi_sint offset)
{
    mbedtls_mpi made = number(0);

    assert_int_equal(mbedtls_mpi_add_int(&made, &group.N, offset), 0);
    return made;
}

static mbedtls_ecp_point no_point(void)
{
    mbedtls_ecp_point point;

    mbedtls_ecp_point_init(&point);
    return point;
}

static void make_pair(mbedtls_mpi *secret, mbedtls_ecp_point *public)
{
    assert_int_equal(curve_make_pair(&group, secret, public, fill_random, NULL), 0);
}

/* Gives the status on which both agree. */
static int compare_product(const mbedtls_mpi *factor, const mbedtls_ecp_point *point)
{
    SCOPED(mbedtls_ecp_point_free) mbedtls_ecp_point ours = no_point();
    SCOPED(mbedtls_ecp_point_free) mbedtls_ecp_point theirs = no_point();
    const int status = library_multiply(&group, &theirs, factor, point, fill_random, NULL, NULL);

    assert_int_equal(curve_multiply(&group, &ours, factor, point, fill_random, NULL, NULL), status);
    if (status == 0)
        assert_int_equal(mbedtls_ecp_point_cmp(&ours, &theirs), 0);
    /* Otherwise the library would have been compared with itself. */
    assert_int_equal(curve_try_multiply(&group, &ours, factor, point),
                     status == 0 && group.id == MBEDTLS_ECP_DP_SECP256R1);
    return status;
}

static int compare_sum(const mbedtls_mpi *m, const mbedtls_mpi *n, const mbedtls_ecp_point *q)
{
    SCOPED(mbedtls_ecp_point_free) mbedtls_ecp_point ours = no_point();
    SCOPED(mbedtls_ecp_point_free) mbedtls_ecp_point theirs = no_point();
    const int status = library_multiply_and_add(&group, &theirs, m, &group.G, n, q, NULL);

    assert_int_equal(curve_multiply_and_add(&group, &ours, m, &group.G, n, q, NULL), status);
    if (status == 0)
        assert_int_equal(mbedtls_ecp_point_cmp(&ours, &theirs), 0);
    return status;
}

static void random_keys_products_and_sums_are_the_librarys(UNUSED void **state)
{
    for (int round = 0; round < RANDOM_ROUNDS; round++) {
        SCOPED(mbedtls_mpi_free) mbedtls_mpi first = number(0);
        SCOPED(mbedtls_mpi_free) mbedtls_mpi second = number(0);
        SCOPED(mbedtls_ecp_point_free) mbedtls_ecp_point public = no_point();
        SCOPED(mbedtls_ecp_point_free) mbedtls_ecp_point expected = no_point();

        make_pair(&first, &public);
        make_pair(&second, &public);
        assert_int_not_equal(mbedtls_mpi_cmp_mpi(&first, &second), 0);
        assert_int_equal(
            library_multiply(&group, &expected, &second, &group.G, fill_random, NULL, NULL), 0);
        assert_int_equal(mbedtls_ecp_point_cmp(&public, &expected), 0);
        assert_int_equal(compare_product(&first, &public), 0);
        assert_int_equal(compare_sum(&second, &first, &public), 0);
    }
}

static void a_factor_is_taken_only_within_its_range(UNUSED void **state)
{
    SCOPED(mbedtls_mpi_free) mbedtls_mpi secret = number(0);
    SCOPED(mbedtls_ecp_point_free) mbedtls_ecp_point public = no_point();

    make_pair(&secret, &public);
    for (int offset = -3; offset <= 3; offset++) {
        SCOPED(mbedtls_mpi_free) mbedtls_mpi low = number(offset);
        SCOPED(mbedtls_mpi_free) mbedtls_mpi high = order_plus(offset);

        assert_int_equal(compare_product(&low, &group.G) == 0, offset > 0);
        assert_int_equal(compare_product(&low, &public) == 0, offset > 0);
        assert_int_equal(compare_product(&high, &group.G) == 0, offset < 0);
        assert_int_equal(compare_product(&high, &public) == 0, offset < 0);
        compare_sum(&low, &high, &public);
        compare_sum(&high, &low, &public);
    }
    assert_int_equal(mbedtls_mpi_shift_l(&secret, 256), 0);
    assert_int_not_equal(compare_product(&secret, &public), 0);
}

static void a_point_is_added_to_itself_and_to_its_opposite(UNUSED void **state)
{
    SCOPED(mbedtls_mpi_free) mbedtls_mpi five = number(5);
    SCOPED(mbedtls_mpi_free) mbedtls_mpi minus_five = order_plus(-5);

    assert_int_equal(compare_sum(&five, &five, &group.G), 0);
    assert_int_equal(compare_sum(&five, &minus_five, &group.G), 0);
}

static void a_point_off_the_curve_is_refused(UNUSED void **state)
{
    SCOPED(mbedtls_mpi_free) mbedtls_mpi secret = number(0);
    SCOPED(mbedtls_ecp_point_free) mbedtls_ecp_point point = no_point();
    uint8_t bytes[65];
    size_t size = 0;

    make_pair(&secret, &point);
    assert_int_equal(mbedtls_ecp_point_write_binary(&group, &point, MBEDTLS_ECP_PF_UNCOMPRESSED,
                                                    &size, bytes, sizeof(bytes)),
                     0);
    bytes[size - 1] ^= 1;
    assert_int_equal(mbedtls_ecp_point_read_binary(&group, &point, bytes, size), 0);
    assert_int_equal(compare_product(&secret, &point), MBEDTLS_ERR_ECP_INVALID_KEY);
    assert_int_equal(compare_sum(&secret, &secret, &point), MBEDTLS_ERR_ECP_INVALID_KEY);

    assert_int_equal(mbedtls_ecp_set_zero(&point), 0);
    assert_int_equal(compare_product(&secret, &point), MBEDTLS_ERR_ECP_INVALID_KEY);
}

static void another_curve_is_left_to_the_library(UNUSED void **state)
{
    SCOPED(mbedtls_mpi_free) mbedtls_mpi factor = number(12345);

    assert_int_equal(mbedtls_ecp_group_load(&group, MBEDTLS_ECP_DP_SECP256K1), 0);
    assert_int_equal(compare_product(&factor, &group.G), 0);
}

static int load_group(UNUSED void **state)
{
    mbedtls_ecp_group_init(&group);
    return mbedtls_ecp_group_load(&group, MBEDTLS_ECP_DP_SECP256R1);
}

static int free_group(UNUSED void **state)
{
    mbedtls_ecp_group_free(&group);
    return 0;
}

#define WITH_GROUP(test) cmocka_unit_test_setup_teardown(test, load_group, free_group)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_GROUP(random_keys_products_and_sums_are_the_librarys),
        WITH_GROUP(a_factor_is_taken_only_within_its_range),
        WITH_GROUP(a_point_is_added_to_itself_and_to_its_opposite),
        WITH_GROUP(a_point_off_the_curve_is_refused),
        WITH_GROUP(another_curve_is_left_to_the_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
