/*
 * Has Nettle multiply points of P-256 for mbedTLS, whose own arithmetic took two thirds of a
 * launcher's processor time. The linker's --wrap sends mbedTLS's three calls here.
 *
 * Only the multiplication moves. mbedTLS still chooses each secret, and does all else of ECDSA and
 * ECDH. Nettle multiplies in constant time, and takes only a scalar that is in range and a point
 * that is on the curve. Whatever it does not take goes to mbedTLS's own function, which gives the
 * verdict.
 */
#include "launcher/nettle/curve.h"

#include <stdlib.h>
#include <string.h>

#include <nettle/bignum.h>
#include <nettle/ecc-curve.h>
#include <nettle/ecc.h>

#include "shared/util/base.h"

#define NUMBER_SIZE 32

/* The uncompressed form of SEC 1. */
struct encoded_point {
    uint8_t form;
    uint8_t x[NUMBER_SIZE];
    uint8_t y[NUMBER_SIZE];
};

/* ---- GMP's memory, which holds secrets ---- */

static void wipe_and_free(void *block, size_t size)
{
    explicit_bzero(block, size);
    free(block);
}

static void *wipe_and_resize(void *block, size_t size, size_t new_size)
{
    void *moved = memcpy(allocate(new_size), block, size_min(size, new_size));

    wipe_and_free(block, size);
    return moved;
}

/* ---- From one library's numbers to the other's ---- */

static void number_drop(mpz_t *number)
{
    mpz_clear(*number);
}

static bool take_scalar(struct ecc_scalar *scalar, const mbedtls_mpi *given)
{
    uint8_t bytes[NUMBER_SIZE] = {0};
    SCOPED(number_drop) mpz_t number;
    const bool fits = mbedtls_mpi_cmp_int(given, 0) > 0 &&
                      mbedtls_mpi_write_binary(given, bytes, sizeof(bytes)) == 0;

    nettle_mpz_init_set_str_256_u(number, sizeof(bytes), bytes);
    explicit_bzero(bytes, sizeof(bytes));
    return fits && ecc_scalar_set(scalar, number) == 1;
}

static bool take_point(struct ecc_point *point, const mbedtls_ecp_group *group,
                       const mbedtls_ecp_point *given)
{
    struct encoded_point encoded = {0};
    size_t size = 0;
    SCOPED(number_drop) mpz_t x;
    SCOPED(number_drop) mpz_t y;
    const bool fits =
        mbedtls_ecp_check_pubkey(group, given) == 0 &&
        mbedtls_ecp_point_write_binary(group, given, MBEDTLS_ECP_PF_UNCOMPRESSED, &size,
                                       (uint8_t *)&encoded, sizeof(encoded)) == 0;

    nettle_mpz_init_set_str_256_u(x, NUMBER_SIZE, encoded.x);
    nettle_mpz_init_set_str_256_u(y, NUMBER_SIZE, encoded.y);
    return fits && ecc_point_set(point, x, y) == 1;
}

static bool give_point(mbedtls_ecp_point *given, const mbedtls_ecp_group *group,
                       const struct ecc_point *point)
{
    struct encoded_point encoded = {.form = 4};
    SCOPED(number_drop) mpz_t x;
    SCOPED(number_drop) mpz_t y;

    mpz_inits(x, y, NULL);
    ecc_point_get(point, x, y);
    nettle_mpz_get_str_256(NUMBER_SIZE, encoded.x, x);
    nettle_mpz_get_str_256(NUMBER_SIZE, encoded.y, y);
    const int status =
        mbedtls_ecp_point_read_binary(group, given, (const uint8_t *)&encoded, sizeof(encoded));
    explicit_bzero(&encoded, sizeof(encoded)); /* in ECDH, x is the shared secret */
    return status == 0;
}

bool curve_try_multiply(const mbedtls_ecp_group *group, mbedtls_ecp_point *product,
                        const mbedtls_mpi *factor, const mbedtls_ecp_point *point)
{
    SCOPED(ecc_scalar_clear) struct ecc_scalar scalar;
    SCOPED(ecc_point_clear) struct ecc_point from;
    SCOPED(ecc_point_clear) struct ecc_point to;

    mp_set_memory_functions(allocate, wipe_and_resize, wipe_and_free); /* only we use GMP */
    ecc_scalar_init(&scalar, nettle_get_secp_256r1());
    ecc_point_init(&from, nettle_get_secp_256r1());
    ecc_point_init(&to, nettle_get_secp_256r1());
    if (group->id != MBEDTLS_ECP_DP_SECP256R1 || !take_scalar(&scalar, factor))
        return false;
    if (point == &group->G)
        ecc_point_mul_g(&to, &scalar); /* from a table */
    else if (take_point(&from, group, point))
        ecc_point_mul(&to, &scalar, &from);
    else
        return false;
    return give_point(product, group, &to);
}

/* ---- What mbedTLS calls ---- */

int curve_multiply(mbedtls_ecp_group *group, mbedtls_ecp_point *product, const mbedtls_mpi *factor,
                   const mbedtls_ecp_point *point, random_source *random, void *owner,
                   mbedtls_ecp_restart_ctx *restart)
{
    if (curve_try_multiply(group, product, factor, point))
        return 0;
    return library_multiply(group, product, factor, point, random, owner, restart);
}

int curve_multiply_and_add(mbedtls_ecp_group *group, mbedtls_ecp_point *sum, const mbedtls_mpi *m,
                           const mbedtls_ecp_point *p, const mbedtls_mpi *n,
                           const mbedtls_ecp_point *q, mbedtls_ecp_restart_ctx *restart)
{
    SCOPED(mbedtls_ecp_point_free) mbedtls_ecp_point first;
    SCOPED(mbedtls_ecp_point_free) mbedtls_ecp_point second;
    SCOPED(mbedtls_mpi_free) mbedtls_mpi one;

    mbedtls_ecp_point_init(&first);
    mbedtls_ecp_point_init(&second);
    mbedtls_mpi_init(&one);
    /* With factors of one, the library only adds. */
    if (mbedtls_mpi_lset(&one, 1) == 0 && curve_try_multiply(group, &first, m, p) &&
        curve_try_multiply(group, &second, n, q))
        return library_multiply_and_add(group, sum, &one, &first, &one, &second, restart);
    return library_multiply_and_add(group, sum, m, p, n, q, restart);
}

int curve_make_pair(mbedtls_ecp_group *group, mbedtls_mpi *secret, mbedtls_ecp_point *public,
                    random_source *random, void *owner)
{
    const int status = mbedtls_ecp_gen_privkey(group, secret, random, owner);

    return status != 0 ? status
                       : curve_multiply(group, public, secret, &group->G, random, owner, NULL);
}
