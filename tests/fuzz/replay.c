/* Runs a fuzz target once on each named file, with any compiler and no libFuzzer. */
#include <stdio.h>
#include <stdlib.h>

#include "shared/file.h"
#include "tests/fuzz/fuzz.h"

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
        result outcome = file_read(argv[i], 0, 16 * MIB, &input);
        if (failed(outcome)) {
            (void)fprintf(stderr, "%s\n", result_text(outcome));
            return EXIT_FAILURE;
        }
        LLVMFuzzerTestOneInput(buffer_span(&input).data, input.size);
    }
    return EXIT_SUCCESS;
}
