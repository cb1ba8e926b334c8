/*
 * mbedTLS 2.28's self-test, which nothing calls, refers to these. Left undefined, they make the
 * linker add the library's sample private keys, and every cell could read those in the launcher.
 */
#include <stddef.h>

const char mbedtls_test_ca_crt[] = "";
const size_t mbedtls_test_ca_crt_len = 0;
const char mbedtls_test_cli_crt[] = "";
const size_t mbedtls_test_cli_crt_len = 0;
