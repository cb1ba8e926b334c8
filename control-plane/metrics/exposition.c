#include "control-plane/metrics/exposition.h"

#include <inttypes.h>
#include <stdio.h>

struct value {
    char text[32];
};

static struct value number_value(int64_t number)
{
    struct value value;
    (void)snprintf(value.text, sizeof(value.text), "%" PRId64, number);
    return value;
}

static struct value seconds_value(int64_t microseconds)
{
    struct value value;
    (void)snprintf(value.text, sizeof(value.text), "%.15g", (double)microseconds / 1e6);
    return value;
}

void exposition_drop(struct exposition *out)
{
    buffer_drop(&out->text);
}

void expose_family(struct exposition *out, const char *name, const char *type, const char *help)
{
    SCOPED(text_drop) char *lines = NULL;

    lines = text_format("# HELP ampoule_%s %s\n# TYPE ampoule_%s %s\n", name, help, name, type);
    buffer_append(&out->text, span_of_text(lines));
    out->family = name;
}

static void sample(struct exposition *out, const char *suffix, const char *labels,
                   struct value value)
{
    SCOPED(text_drop) char *line = NULL;

    if (labels[0] == '\0')
        line = text_format("ampoule_%s%s %s\n", out->family, suffix, value.text);
    else
        line = text_format("ampoule_%s%s{%s} %s\n", out->family, suffix, labels, value.text);
    buffer_append(&out->text, span_of_text(line));
}

void expose_number(struct exposition *out, const char *labels, int64_t number)
{
    sample(out, "", labels, number_value(number));
}

void expose_seconds(struct exposition *out, const char *labels, int64_t microseconds)
{
    sample(out, "", labels, seconds_value(microseconds));
}

static void bucket(struct exposition *out, const char *labels, const char *bound, int64_t count)
{
    SCOPED(text_drop) char *all = NULL;

    all = text_format("%s%sle=\"%s\"", labels, labels[0] != '\0' ? "," : "", bound);
    sample(out, "_bucket", all, number_value(count));
}

void expose_histogram(struct exposition *out, const char *labels, const struct histogram *histogram)
{
    int64_t so_far = 0;

    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        struct value bound = seconds_value(histogram_bounds[i]);
        so_far += histogram->buckets[i];
        bucket(out, labels, bound.text, so_far);
    }
    bucket(out, labels, "+Inf", histogram->count);
    sample(out, "_sum", labels, seconds_value(histogram->sum));
    sample(out, "_count", labels, number_value(histogram->count));
}
