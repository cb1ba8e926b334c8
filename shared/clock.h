/* Time, in milliseconds. */
#pragma once

#include "shared/base.h"

#define SECONDS(count) ((int64_t)(count)*1000)
#define NEVER INT64_MAX

/* Since the Unix epoch. It may step either way. */
int64_t clock_wall(void);

/* Since the machine started, suspension included. It never steps. */
int64_t clock_boot(void);

struct time_text {
    char text[40];
};

/* RFC 3339 in UTC, such as 2030-01-02T03:04:05.678Z. */
struct time_text clock_format(int64_t wall);

static inline int64_t time_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}
