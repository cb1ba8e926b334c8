#include "tests/fuzz/script.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

/* In the order of enum frame_kind. */
static const char letters[] = "NODECFAX";

static uint32_t take_number(struct span *text)
{
    uint32_t number = 0;

    while (text->size > 0 && isdigit(text->data[0]))
        number = number * 10 + (uint32_t)(span_take(text, 1).data[0] - '0');
    span_take(text, 1);
    return number;
}

void script_encode(struct span line, struct buffer *out)
{
    static const uint8_t filler[FRAME_DATA_MAX + 1];
    int letter = line.size > 0 ? line.data[0] : 0;
    bool is_filler = letter == 'd' || letter == 'e';
    const char *found = letter != 0 ? strchr(letters, is_filler ? toupper(letter) : letter) : NULL;
    uint32_t credit = 0;

    if (found == NULL) {
        buffer_append(out, line);
        return;
    }
    span_take(&line, 1);
    struct frame frame = {.kind = (enum frame_kind)(FRAME_NOTICE + (found - letters))};
    frame.stream = take_number(&line);
    frame.body = line;
    if (is_filler)
        frame.body = span_of(filler, size_min(take_number(&line), sizeof(filler)));
    if (frame.kind == FRAME_CREDIT) {
        credit = htonl(take_number(&line));
        frame.body = span_of(&credit, sizeof(credit));
    }
    frame_encode(out, &frame);
}
