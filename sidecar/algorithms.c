/*
 * Lets OpenSSL see only the algorithms that the sidecar uses. The first time that OpenSSL needs one
 * of a kind, it sets up every one of that kind. It also walks through all types of key and their
 * decoders for each certificate that it reads. That took a fifth of a sidecar's processor time.
 *
 * The linker's --wrap puts this around the start of the default provider, whose own code still does
 * all of the work. Where the wrap has no effect, as with a shared library, OpenSSL is only slower.
 */
#include <string.h>

#include <openssl/core.h>
#include <openssl/core_dispatch.h>

#include "shared/util/base.h"

#define ALGORITHMS_MAX 8
#define FUNCTIONS_MAX 32

/* Other kinds are short, and are left whole. Each name is one that the provider gives first. */
static struct kind {
    int operation;
    const char *property; /* that each must have */
    const char *names[ALGORITHMS_MAX];
    OSSL_ALGORITHM kept[ALGORITHMS_MAX + 1];
} kinds[] = {
    /* The last two make random numbers. */
    {OSSL_OP_CIPHER, "",
     .names = {"AES-128-GCM", "AES-256-GCM", "ChaCha20-Poly1305", "AES-256-CTR", "AES-256-ECB"}},
    /* From OpenSSL 3.5, the link's key exchange is the hybrid one. */
    {OSSL_OP_KEYMGMT, "", .names = {"EC", "X25519", "HMAC", "X25519MLKEM768", "ML-KEM-768"}},
    {OSSL_OP_DECODER, "structure=SubjectPublicKeyInfo", .names = {"EC"}},
};

static OSSL_FUNC_provider_query_operation_fn *list_all;

static bool is_used(const struct kind *kind, const OSSL_ALGORITHM *algorithm)
{
    const size_t size = strcspn(algorithm->algorithm_names, ":");

    for (size_t i = 0; i < ALGORITHMS_MAX && kind->names[i] != NULL; i++)
        if (strlen(kind->names[i]) == size &&
            strncmp(kind->names[i], algorithm->algorithm_names, size) == 0)
            return strstr(algorithm->property_definition, kind->property) != NULL;
    return false;
}

static const OSSL_ALGORITHM *keep_used(struct kind *kind, const OSSL_ALGORITHM *all)
{
    for (size_t count = 0; all->algorithm_names != NULL; all++) {
        if (is_used(kind, all)) {
            REQUIRE(count < ALGORITHMS_MAX);
            kind->kept[count++] = *all;
        }
    }
    return kind->kept;
}

static const OSSL_ALGORITHM *list_used(void *provider, int operation, int *no_cache)
{
    const OSSL_ALGORITHM *all = list_all(provider, operation, no_cache);

    for (size_t i = 0; i < COUNT(kinds) && all != NULL; i++)
        if (kinds[i].operation == operation)
            return keep_used(&kinds[i], all);
    return all;
}

extern OSSL_provider_init_fn start_narrow_provider __asm__("__wrap_ossl_default_provider_init");
extern OSSL_provider_init_fn start_whole_provider __asm__("__real_ossl_default_provider_init");

int start_narrow_provider(const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *core,
                          const OSSL_DISPATCH **functions, void **provider)
{
    static OSSL_DISPATCH ours[FUNCTIONS_MAX + 1];

    if (start_whole_provider(handle, core, functions, provider) != 1)
        return 0;
    for (size_t i = 0; (*functions)[i].function_id != 0; i++) {
        REQUIRE(i < FUNCTIONS_MAX);
        ours[i] = (*functions)[i];
        if (ours[i].function_id == OSSL_FUNC_PROVIDER_QUERY_OPERATION) {
            list_all = OSSL_FUNC_provider_query_operation(&ours[i]);
            ours[i].function = (void (*)(void))list_used;
        }
    }
    *functions = ours;
    return 1;
}
