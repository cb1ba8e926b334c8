/*
 * OpenSSL and c-ares refer to calls that, in a static program, load shared objects from whatever
 * image it runs in. The sidecar needs none of them, so the linker's --wrap puts these in their
 * place, and it can load no code.
 */
#include <errno.h>
#include <netdb.h>
#include <stddef.h>

#define IN_PLACE_OF(name) __asm__("__wrap_" #name)

void *absent_dlopen(void) IN_PLACE_OF(dlopen);
void *absent_dlopen(void)
{
    return NULL;
}

int absent_getaddrinfo(void) IN_PLACE_OF(getaddrinfo);
int absent_getaddrinfo(void)
{
    return EAI_FAIL;
}

struct hostent *absent_gethostbyname(void) IN_PLACE_OF(gethostbyname);
struct hostent *absent_gethostbyname(void)
{
    return NULL;
}

struct servent *absent_getservbyname(void) IN_PLACE_OF(getservbyname);
struct servent *absent_getservbyname(void)
{
    return NULL;
}

int absent_getservbyname_r(void) IN_PLACE_OF(getservbyname_r);
int absent_getservbyname_r(void)
{
    return ENOENT;
}

int absent_getservbyport_r(void) IN_PLACE_OF(getservbyport_r);
int absent_getservbyport_r(void)
{
    return ENOENT;
}
