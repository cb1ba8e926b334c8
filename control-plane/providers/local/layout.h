/* The file system that a cell sees, as a list. Nothing that is not listed is there. */
#pragma once

#include "shared/json.h"

#define CELL_USER "cell"
#define CELL_UID "1000"
#define CELL_HOME "/home/cell"
#define CELL_HOSTNAME "ampoule"

/* Where the launcher and the two certificate folders appear. */
#define CELL_RUNTIME "/.ampoule"
#define CELL_LAUNCHER CELL_RUNTIME "/ampoule-launcher"

#define PLACES_MAX 1024

enum place_kind {
    PLACE_SYSTEM,   /* a path of the host that every user can reach, read-only */
    PLACE_GIVEN,    /* from the pool's root or mounts, read-only */
    PLACE_RUNTIME,  /* of Ampoule's own, read-only */
    PLACE_EXCHANGE, /* the launcher's certificate folder: writable, until it is removed */
    PLACE_SCRATCH,  /* private, writable, capped and in memory */
    PLACE_LINK,     /* a symbolic link to the source */
    PLACE_TEXT,     /* a read-only file that holds the source */
    PLACE_PROC,
    PLACE_DEV,
};

struct place {
    enum place_kind kind;
    char *target;
    char *source;
};

/* Sorted so that a folder comes before what is placed in it. */
struct layout {
    struct place places[PLACES_MAX];
    size_t count;
    bool has_root;
    bool is_overfull;
    int64_t scratch_bytes; /* 0 for no limit */
    bool stages_sources;   /* see stage.h */
    bool stages_scratch;
};

/* launcher is that program's path, and folder the cell's. Drop the layout even after a failure. */
RESULT layout_plan(const json_t *shape, const char *launcher, const char *folder,
                   struct layout *layout);
void layout_drop(struct layout *layout);
