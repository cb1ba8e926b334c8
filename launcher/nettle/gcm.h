/*
 * Has Nettle do AES-128-GCM for mbedTLS. With the processor's instructions it is several times as
 * quick as any cipher of mbedTLS's own, and the launcher's time counts against the cell's.
 *
 * The linker's --wrap sends mbedTLS's calls here, and launcher/build.mk lists their names. They are
 * all that TLS uses of GCM: each record is sealed or opened whole, and a context only keeps a key.
 */
#pragma once

#include <mbedtls/gcm.h>
#include <stdbool.h>

/* Only then may the channel use it, since otherwise it is neither quick nor constant in time. */
bool gcm_is_accelerated(void);

#define IN_PLACE_OF(name, ours) extern __typeof__(name)(ours) __asm__("__wrap_" #name)

IN_PLACE_OF(mbedtls_gcm_setkey, gcm_keep_key);
IN_PLACE_OF(mbedtls_gcm_crypt_and_tag, gcm_seal);
IN_PLACE_OF(mbedtls_gcm_auth_decrypt, gcm_open);
IN_PLACE_OF(mbedtls_gcm_free, gcm_forget_key);

/* The library's other way in, which TLS does not use. It would misread the context, so it fails. */
int gcm_refuse_pieces(void) __asm__("__wrap_mbedtls_gcm_starts");
