/*
 * Lists the file system that a cell sees. Nothing that is not listed is there. assembly.c mounts
 * the list, or bubblewrap does where we may not. exposure.c checks the same list for secrets, so
 * every mount of a pool's choosing must go through it.
 *
 * A cell with an image has that image's overlay as its root, and the list adds to it what Docker
 * would add.
 */
#pragma once

#include <sys/types.h>

#include "control-plane/model/spec.h"

#define CELL_USER "cell"
#define CELL_UID "1000"
#define CELL_HOME "/home/cell"
#define CELL_HOSTNAME "ampoule"

/* Where the launcher and the two certificate folders appear. */
#define CELL_RUNTIME "/.ampoule"
#define CELL_LAUNCHER CELL_RUNTIME "/ampoule-launcher"
#define HOST_PROGRAMS "/usr/bin"
#define CELL_PROGRAMS CELL_RUNTIME "/bin"

/* Where lscpu, the C library and numerical libraries learn about the processors. */
#define HOST_PROCESSORS_IN_SYS "/devices/system/cpu"

#define PLACES_MAX 1024

enum place_kind {
    PLACE_SYSTEM,      /* a path of the host that every user can read, read-only */
    PLACE_GIVEN,       /* from the pool's root or mounts, read-only */
    PLACE_RUNTIME,     /* of Ampoule's own, read-only */
    PLACE_HIDDEN,      /* mounted first and then covered, so that only the mount table shows it */
    PLACE_PROGRAMS,    /* the host's /usr/bin with `python` added, by an overlay; see outer.h */
    PLACE_CERTIFICATE, /* the launcher's certificate folder: writable, until it is removed */
    PLACE_SCRATCH,     /* private, writable, capped and in memory */
    PLACE_LINK,        /* a symbolic link to the source */
    PLACE_TEXT,        /* a read-only file that holds the source */
    PLACE_PROC,
    PLACE_DEV,
    PLACE_QUEUES,        /* the cell's POSIX message queues */
    PLACE_MASKED_FILE,   /* covered by /dev/null */
    PLACE_MASKED_FOLDER, /* covered by an empty folder */
};

struct place {
    enum place_kind kind;
    char *target;
    char *source;
};

/* How much the writable folders hold. */
struct space {
    int64_t bytes;
    int64_t inodes;
    bool is_shared; /* the folders share this much; otherwise each has it */
};

/* The places are sorted so that a folder comes before what is placed in it. */
struct layout {
    struct place places[PLACES_MAX];
    size_t count;
    bool has_root;
    bool has_image;
    bool is_overfull;
    bool has_own_programs; /* CELL_PROGRAMS is there, and belongs on the PATH */
    struct space space;
    bool has_outer_namespace; /* see outer.h */
    bool can_overlay;
};

/* The folders that are mounted over in any image. The list ends with NULL. */
extern const char *const layout_own_folders[];

/*
 * With no `disk`, files get half of the memory, so that a full disk leaves the programs room. In a
 * cell with an image, this is only the space of /dev/shm, which may take all of the memory.
 */
struct space layout_space(const struct cell_spec *spec);
struct space layout_space_of(int64_t bytes);

/* Whether the place lies among an image's own files, where bubblewrap must not look for it. */
bool layout_is_in_image(const struct layout *layout, const struct place *place);

/* False for a path that every cell needs for itself. layout_plan may still refuse other paths. */
bool layout_may_mount(const char *path);

/* Tells, by the text alone, whether a cell with these mounts has a path above, at or in folder. */
bool layout_shows(const json_t *mounts, const char *folder);

/* The paths of a cell's writable folders that are in memory, apart from an image's overlay. */
json_t *layout_scratch_folders(const struct cell_spec *spec);
mode_t layout_mode_of(const struct place *scratch);

/* Does nothing if the target already has a place. */
void layout_add(struct layout *layout, enum place_kind kind, const char *target,
                const char *source);

/* launcher is that program's path, and folder the cell's. Drop the layout even after a failure. */
RESULT layout_plan(const struct cell_spec *spec, const char *launcher, const char *folder,
                   struct layout *layout);
void layout_drop(struct layout *layout);
