/*
 * Makes a cell's folder, and starts the programs that run beside its sandbox: the sidecar and the
 * watcher. Every argument and descriptor that they get is chosen here. bwrap.c starts the sandbox.
 *
 * Only the sidecar is given the cell's token and the link's folder. The token is kept nowhere else,
 * and only its digest is recorded.
 */
#pragma once

#include "control-plane/providers/local/cgroup.h"
#include "control-plane/providers/local/invocation.h"
#include "control-plane/providers/local/outer.h"
#include "control-plane/providers/local/upper.h"

/* The records and FIFOs in a cell's folder. */
#define BWRAP_RECORD "bwrap.process"
#define INIT_RECORD "init.process"
#define SIDECAR_RECORD "sidecar.process"
#define WATCHER_RECORD "watcher.process"
#define TOKEN_RECORD "token.sha256"
#define IMAGE_RECORD "image"     /* the digest that is pinned */
#define EVICTION_FILE "eviction" /* the watcher says there why it ended the cell */
#define LAUNCHER_OUTPUT "launcher.stderr"
#define SIDECAR_OUTPUT "sidecar.stderr"
#define CHANNEL "/channel" /* in the launcher's folder */

/* What all cells on this host have in common. */
struct host {
    char *folder; /* holds one folder for each cell, named by its id */
    char *bwrap;  /* NULL if it is not installed */
    char *launcher;
    char *sidecar;
    int link_folder; /* borrowed; see link_socket.h */
    const char *link_ca;
    bool is_root;
    bool has_every_uid;
    bool has_loop_devices;
    const struct image_store *images; /* borrowed */
    struct outer_rights outer;
    struct cgroups cgroups;
};

/* What the programs of one cell are started from. */
struct cell_setup {
    const struct host *host;
    const char *cell_id;
    char *folder;
    struct cell_spec *spec;
    uid_t cell_user; /* on the host; both are 0 if we are not root, and then they run as we do */
    uid_t sidecar_user;
    int store_namespace;    /* borrowed; only an ordinary user's cell of an image has it */
    struct problem problem; /* why that could not be had */
    bool is_trial;          /* the launcher exits at once, and an image has no layers */
};

/* The whole processors that a `cpu` key comes to. */
static inline int64_t processors_for(int64_t cpu_millis)
{
    return (cpu_millis + 999) / 1000;
}

/* The cell's upper layer, and the folder on whose file system that lies. */
struct upper programs_upper(const struct cell_setup *setup);
const char *programs_upper_parent(const struct cell_setup *setup);

/* Makes the cell's folder, chooses its users and pins its image. */
RESULT programs_prepare(struct cell_setup *setup);
void programs_unpin(const struct cell_setup *setup);

RESULT programs_start_sidecar(const struct cell_setup *setup, const struct process *init,
                              struct process *sidecar, int *output);

/* Starts no watcher where the kernel keeps every limit. Its standard error joins the launcher's. */
RESULT programs_start_watcher(const struct cell_setup *setup, const struct process *init,
                              struct process *watcher);
