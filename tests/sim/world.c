#include "tests/sim/world.h"

struct world world;

void world_reset(void)
{
    world = (struct world){.now = SECONDS(100), .wall_offset = SECONDS(1900000000)};
}

int64_t world_wall_clock(void)
{
    return world.now + world.wall_offset;
}

int64_t world_boot_clock(void)
{
    return world.now - world.booted_at;
}

bool fault_one_in(size_t count)
{
    return !world.is_calm && one_in(count);
}

void step_time(void)
{
    world.now += between(1, one_in(40) ? SECONDS(10) : 400);
}

void step_wall_clock(void)
{
    int64_t size = between(SECONDS(2), one_in(4) ? SECONDS(3600) : SECONDS(40));

    if (one_in(2)) {
        seen("machine: wall clock forward");
        world.wall_offset += size;
    } else {
        seen("machine: wall clock back");
        world.wall_offset -= size;
        world.unrecorded_step_back += size;
    }
}
