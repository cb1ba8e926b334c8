/* Runs a fuzz target once on each named file, with any compiler and no libFuzzer. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

/* Not with file_read, for which a target may have a stand-in. */
static RESULT read_input(const char *path, struct buffer *input)
{
    FILE *file = fopen(path, "re");
    uint8_t chunk[BUFSIZ];
    size_t got = 0;

    if (file == NULL)
        return fail_system("cannot open the input");
    while ((got = fread(chunk, 1, sizeof(chunk), file)) > 0)
        buffer_append(input, span_of(chunk, got));
    result outcome = ferror(file) ? fail_system("cannot read the input") : OK;
    (void)fclose(file);
    return outcome;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        (void)fprintf(stderr, "usage: %s INPUT...\n", argv[0]);
        return EXIT_FAILURE;
    }
    for (int i = 1; i < argc; i++) {
        SCOPED(buffer_drop) struct buffer input = {0};

        /* The name comes first, since a finding ends the process. */
        (void)fprintf(stderr, "%s\n", argv[i]);
        result outcome = read_input(argv[i], &input);
        if (failed(outcome)) {
            (void)fprintf(stderr, "%s\n", result_text(outcome));
            return EXIT_FAILURE;
        }
        LLVMFuzzerTestOneInput(buffer_span(&input).data, input.size);
    }
    return EXIT_SUCCESS;
}
