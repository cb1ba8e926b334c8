#include "control-plane/providers/kubernetes/finding.h"

#include <stdarg.h>
#include <stdio.h>

struct finding finding_of(const char *reason, const char *format, ...)
{
    struct finding finding = {.reason = reason};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(finding.detail, sizeof(finding.detail), format, arguments);
    va_end(arguments);

    /* It quotes the cluster and the cell, and may have been cut within a character. */
    for (char *c = finding.detail; *c != '\0'; c++) {
        if (*c < ' ' || *c > '~')
            *c = ' ';
    }
    return finding;
}
