#include "sidecar/answers.h"

#include <string.h>

#include "sidecar/end.h"

#define MESSAGE_MAX 512
#define EXIT_CODE_MAX 255

/* Codes that speak of the lease or the cell, such as cell_lost, are not the launcher's to use. */
static const char *const refusal_codes[] = {
    "bad_request",     "permission_denied",
    "not_found",       "file_not_found",
    "conflict",        "is_a_directory",
    "not_a_directory", "not_a_file",
    "no_result",       "file_too_large",
    "io_error",        "too_many_requests",
    "no_space",        NULL,
};

static const char *const spawn_errors[] = {"not_found", "permission_denied", "unknown_user",
                                           "bad_cwd", NULL};

/* Our own copy of the word, or NULL if the field is absent. */
static const char *read_word(const json_t *answer, const char *key, const char *const *words)
{
    const json_t *value = json_get_given(answer, key);

    if (value == NULL)
        return NULL;
    for (size_t i = 0; words[i] != NULL; i++) {
        if (text_equal(json_text(value), words[i]))
            return words[i];
    }
    end_cell(END_LAUNCHER_PROTOCOL_ERROR, "an answer has an unknown error");
}

json_t *answer_read_refusal(const json_t *answer)
{
    const char *code = read_word(answer, "error", refusal_codes);
    const char *message = json_get_text(answer, "message");

    if (code == NULL)
        return NULL;
    if (message == NULL)
        end_cell(END_LAUNCHER_PROTOCOL_ERROR, "a refusal has no message");
    return json_pack("{ss so}", "error", code, "message",
                     json_lossy(span_of(message, strnlen(message, MESSAGE_MAX))));
}

struct exit_status answer_read_exit(const json_t *answer)
{
    const json_t *code = json_object_get(answer, "exit_code");
    const json_t *timed_out = json_object_get(answer, "timed_out");

    if (!json_is_count(code, EXIT_CODE_MAX) || !json_is_boolean(timed_out))
        end_cell(END_LAUNCHER_PROTOCOL_ERROR, "a command's outcome is malformed");
    return (struct exit_status){.code = (int)json_integer_value(code),
                                .timed_out = json_is_true(timed_out),
                                .spawn_error = read_word(answer, "spawn_error", spawn_errors)};
}
