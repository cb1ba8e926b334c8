#include "shared/log.h"

#include <string.h>
#include <unistd.h>

#include "shared/clock.h"
#include "shared/json.h"

#define FIELD_TEXT_MAX 1024

static enum log_level threshold = LOG_INFO;

struct log_field log_text(const char *name, const char *text)
{
    if (text == NULL || text[0] == '\0')
        return (struct log_field){0};
    return (struct log_field){.name = name, .text = text};
}

struct log_field log_number(const char *name, int64_t number)
{
    return (struct log_field){.name = name, .number = number};
}

struct log_field log_error(result outcome)
{
    return log_text("error", failed(outcome) ? result_text(outcome) : NULL);
}

void log_set_level(enum log_level level)
{
    threshold = level;
}

static json_t *field_value(const struct log_field *field)
{
    if (field->text == NULL)
        return json_integer(field->number);
    return json_lossy(span_of(field->text, strnlen(field->text, FIELD_TEXT_MAX)));
}

void log_event(enum log_level level, const char *event, const struct log_field *fields,
               size_t count)
{
    static const char *const level_names[] = {"debug", "info", "warn", "error"};

    if (level < threshold || level >= LOG_SILENT)
        return;
    struct time_text now = clock_format(clock_wall());
    SCOPED(json_drop) json_t *entry = NULL;
    entry = json_pack("{ss ss ss}", "time", now.text, "level", level_names[level], "event", event);
    for (size_t i = 0; i < count; i++) {
        if (fields[i].name != NULL)
            json_object_set_new(entry, fields[i].name, field_value(&fields[i]));
    }

    SCOPED(buffer_drop) struct buffer line = {0};
    json_write_ascii_line(&line, entry);
    ssize_t written = write(STDERR_FILENO, buffer_span(&line).data, line.size);
    (void)written; /* there is nowhere left to report a log that cannot be written */
}
