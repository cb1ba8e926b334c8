/*
 * The functions that stand in for mbedTLS's, and those that they stand in for. Only mbedTLS and the
 * tests call them. launcher/build.mk lists the same three names for the linker.
 */
#pragma once

#include <mbedtls/ecp.h>
#include <stdbool.h>

typedef int random_source(void *owner, unsigned char *bytes, size_t size);

extern __typeof__(mbedtls_ecp_mul_restartable)
    curve_multiply __asm__("__wrap_mbedtls_ecp_mul_restartable"),
    library_multiply __asm__("__real_mbedtls_ecp_mul_restartable");

extern __typeof__(mbedtls_ecp_muladd_restartable)
    curve_multiply_and_add __asm__("__wrap_mbedtls_ecp_muladd_restartable"),
    library_multiply_and_add __asm__("__real_mbedtls_ecp_muladd_restartable");

extern __typeof__(mbedtls_ecp_gen_keypair)
    curve_make_pair __asm__("__wrap_mbedtls_ecp_gen_keypair");

/* False if Nettle does not take the curve, the factor or the point. */
bool curve_try_multiply(const mbedtls_ecp_group *group, mbedtls_ecp_point *product,
                        const mbedtls_mpi *factor, const mbedtls_ecp_point *point);
