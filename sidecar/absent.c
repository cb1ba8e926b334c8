/*
 * OpenSSL and c-ares refer to calls that, in a static program, load shared objects from whatever
 * image it runs in. The sidecar needs none of them, so the linker's --wrap puts these in their
 * place, and it can load no code.
 */
#include <errno.h>
#include <netdb.h>
#include <stddef.h>

#define ALWAYS_FAILS(type, name, failure)              \
    type absent_##name(void) __asm__("__wrap_" #name); \
    type absent_##name(void)                           \
    {                                                  \
        return failure;                                \
    }

ALWAYS_FAILS(void *, dlopen, NULL)
ALWAYS_FAILS(int, getaddrinfo, EAI_FAIL)
ALWAYS_FAILS(struct hostent *, gethostbyname, NULL)
ALWAYS_FAILS(struct servent *, getservbyname, NULL)
ALWAYS_FAILS(int, getservbyname_r, ENOENT)
ALWAYS_FAILS(int, getservbyport_r, ENOENT)
