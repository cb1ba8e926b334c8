/*
 * Ids decide where rows fall in SQLite's pages, and so how many writes a commit makes and where a
 * crash can strike. The linker sends calls of uuid_generate here, so that a seed fixes them too.
 */
#include <inttypes.h>
#include <stdio.h>

#include "shared/credential/attestation.h"
#include "tests/sim/chance.h"

void seeded_uuid(char id[UUID_SIZE]) __asm__("__wrap_uuid_generate");

void seeded_uuid(char id[UUID_SIZE])
{
    uint64_t head = chance_bits() >> 32;
    uint64_t tail = chance_bits() >> 16;

    (void)snprintf(id, UUID_SIZE, "%08" PRIx64 "-0000-7000-8000-%012" PRIx64, head, tail);
}
