#include "tests/sim/chance.h"

static uint64_t state;

void chance_seed(uint64_t seed)
{
    state = seed;
}

/* SplitMix64: neighbouring seeds give unrelated runs. */
uint64_t chance_bits(void)
{
    state += 0x9e3779b97f4a7c15U;
    uint64_t bits = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

size_t pick(size_t count)
{
    return chance_bits() % count;
}

int64_t between(int64_t least, int64_t most)
{
    return least + (int64_t)pick((size_t)(most - least + 1));
}

bool one_in(size_t count)
{
    return pick(count) == 0;
}

size_t pick_recent(size_t count, size_t few)
{
    return count - 1 - pick(one_in(8) ? count : size_min(count, few));
}
