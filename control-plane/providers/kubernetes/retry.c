#include "control-plane/providers/kubernetes/retry.h"

#include <openssl/rand.h>

#define RETRY_FIRST INT64_C(100)
#define RETRY_DOUBLINGS_MAX 6

int64_t retry_delay(unsigned failures)
{
    uint8_t chance = 0;
    REQUIRE(RAND_bytes(&chance, 1) == 1);
    int64_t delay = RETRY_FIRST << size_min(failures, RETRY_DOUBLINGS_MAX);
    return delay - delay * chance / UINT8_MAX / 2;
}
