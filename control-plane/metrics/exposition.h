/* Prometheus's text format, version 0.0.4. */
#pragma once

#include "control-plane/metrics/metrics.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* All zero is an empty one. */
struct exposition {
    struct buffer text;
    const char *family;
};

void exposition_drop(struct exposition *out);

/* Begins a metric, to which the samples that follow belong. "ampoule_" is put before its name. */
void expose_family(struct exposition *out, const char *name, const char *type, const char *help);

/* Labels are `a="b",c="d"`, or empty. Nothing is escaped: no value may be a caller's text. */
void expose_number(struct exposition *out, const char *labels, int64_t number);
void expose_seconds(struct exposition *out, const char *labels, int64_t microseconds);
void expose_histogram(struct exposition *out, const char *labels,
                      const struct histogram *histogram);
