/*
 * Builds up one program's arguments and descriptors, ready for spawn.c. It also keeps the
 * program's standard error, so that cell.c can quote the end of it when a cell dies. A secret is
 * passed only as a file in memory, and never as an argument.
 */
#pragma once

#include "control-plane/providers/local/layout.h"
#include "control-plane/providers/local/spawn.h"

/* A zeroed invocation is empty. It owns its words and its descriptors. */
struct invocation {
    struct spawn spawn;
    char *words[5 * PLACES_MAX];
    size_t count;
};

/* Call this first. *output reads the program's standard error, from the FIFO of that name. */
RESULT invocation_begin(struct invocation *command, const char *folder, const char *program,
                        const char *output_name, int *output);
void invocation_drop(struct invocation *command);

/* Sets the name under which the program shows in a list of processes. */
void invocation_rename(struct invocation *command, const char *name);

/* Adds the words up to the first NULL. */
#define ADD(command, ...) invocation_add(command, (const char *[]){__VA_ARGS__, NULL})
void invocation_add(struct invocation *command, const char *const *words);
void invocation_add_number(struct invocation *command, const char *option, int64_t number);

/* Takes the descriptor, and returns its number in the program. Passing -1 fails the spawn. */
int invocation_pass(struct invocation *command, int fd);

/* Does the same with a copy, so the caller keeps its descriptor. */
int invocation_pass_copy(struct invocation *command, int fd);

/* Adds the option, with the path of a file in memory that only the program can open. */
void invocation_pass_file(struct invocation *command, const char *option, struct span bytes);

/* Standard error is a FIFO, which is bounded, stays off the disk and outlives the control plane. */
#define TAIL_SIZE 400
int output_open(const char *folder, const char *name);
void output_read_tail(int output, char tail[TAIL_SIZE]);
