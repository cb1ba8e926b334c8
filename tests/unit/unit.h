/* More for unit tests: assertions on text and JSON, and a scratch folder. */
#pragma once

#include "tests/unit/checks.h"

/* cmocka's own goes through its fail macro, whose name is ours. */
#undef fail_msg
#define fail_msg(...) (print_error(__VA_ARGS__), print_error("\n"), _fail(__FILE__, __LINE__))

#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)

/* The expected value is JSON text with ' in place of ". */
#define assert_json(value, expected) check_json(value, expected, __FILE__, __LINE__)

void check_contains(const char *text, const char *part, const char *file, int line);
void check_json(const json_t *value, const char *expected, const char *file, int line);

/* A new value, from JSON text with ' in place of ". */
json_t *json_of(const char *text);

/* A cmocka setup and teardown: the test runs in a new, empty folder, whose path is its state. */
int scratch_enter(void **state);
int scratch_leave(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

void write_bytes(const char *path, struct span bytes);
void write_text(const char *path, const char *text);
