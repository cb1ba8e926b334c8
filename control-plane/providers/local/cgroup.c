#include "control-plane/providers/local/cgroup.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "control-plane/providers/local/folder.h"

#define HIERARCHY "/sys/fs/cgroup"
#define CGROUP_NOTE "cgroup"

/* In version 2 a cgroup that shares memory out among its children can hold no process itself. */
#define OWN_LEAF "ampoule-control"

static RESULT set(const char *cgroup, const char *name, const char *value)
{
    SCOPED(text_drop) char *path = text_format("%s/%s", cgroup, name);

    return kernel_write(path, value);
}

/* Empty if it cannot be read. */
static const char *get(const char *cgroup, const char *name, char text[NOTE_TEXT_SIZE])
{
    SCOPED(text_drop) char *path = text_format("%s/%s", cgroup, name);

    return failed(kernel_read(path, text, NOTE_TEXT_SIZE)) ? "" : text;
}

/* Our cgroup's folder, from the line of /proc/self/cgroup that has the label, if it is writable. */
static char *find_own(const char *label, const char *mount_point)
{
    char text[4 * KIB] = "\n";

    if (failed(kernel_read("/proc/self/cgroup", &text[1], sizeof(text) - 1)))
        return NULL;
    const char *line = strstr(text, label);
    if (!line)
        return NULL;
    const char *name = &line[strlen(label)];
    char *path = text_format("%s%.*s", mount_point, (int)strcspn(name, "\n"), name);
    SCOPED(text_drop) char *members = text_format("%s/cgroup.procs", path);
    if (access(path, W_OK) != 0 || access(members, W_OK) != 0)
        text_drop(&path);
    return path;
}

static void leave_leaf(const char *parent)
{
    SCOPED(text_drop) char *leaf = text_format("%s/" OWN_LEAF, parent);

    if (!failed(set(parent, "cgroup.subtree_control", "-memory")) &&
        !failed(set(parent, "cgroup.procs", "0")))
        (void)rmdir(leaf);
}

/* Only a cgroup that is ours alone is rearranged. */
static bool enter_leaf(const char *parent)
{
    SCOPED(text_drop) char *leaf = text_format("%s/" OWN_LEAF, parent);
    SCOPED(text_drop) char *only_us = text_format("%d\n", getpid());
    char text[NOTE_TEXT_SIZE];

    if (!strstr(get(parent, "cgroup.controllers", text), "memory") ||
        !text_equal(get(parent, "cgroup.procs", text), only_us) ||
        (mkdir(leaf, 0755) != 0 && errno != EEXIST))
        return false;
    if (!failed(set(leaf, "cgroup.procs", "0")) &&
        !failed(set(parent, "cgroup.subtree_control", "+memory")))
        return true;
    leave_leaf(parent);
    return false;
}

static bool share_memory_out(struct cgroups *cgroups)
{
    char *last = strrchr(cgroups->parent, '/');
    char text[NOTE_TEXT_SIZE];

    /* A service manager may have started us in the leaf. */
    if (text_equal(last, "/" OWN_LEAF)) {
        *last = '\0';
        return !failed(set(cgroups->parent, "cgroup.subtree_control", "+memory"));
    }
    if (strstr(get(cgroups->parent, "cgroup.subtree_control", text), "memory"))
        return true;
    cgroups->has_moved = enter_leaf(cgroups->parent);
    return cgroups->has_moved;
}

void cgroups_open(struct cgroups *cgroups)
{
    *cgroups = (struct cgroups){.parent = find_own(":memory:", HIERARCHY "/memory"), .version = 1};
    if (cgroups->parent)
        return;
    *cgroups = (struct cgroups){.parent = find_own("\n0::", HIERARCHY), .version = 2};
    if (cgroups->parent && !share_memory_out(cgroups))
        text_drop(&cgroups->parent);
}

void cgroups_close(struct cgroups *cgroups)
{
    char text[NOTE_TEXT_SIZE];

    /* Cells that outlive us keep their limits. */
    if (cgroups->has_moved &&
        number_after(get(cgroups->parent, "cgroup.stat", text), "nr_descendants ") == 1)
        leave_leaf(cgroups->parent);
    text_drop(&cgroups->parent);
}

result cgroup_make(const struct cgroups *cgroups, const char *folder, const char *cell_id,
                   int64_t bytes, char **door)
{
    SCOPED(text_drop) char *path = text_format("%s/ampoule-%s", cgroups->parent, cell_id);
    SCOPED(text_drop) char *limit = text_format("%" PRId64, bytes);
    bool is_v1 = cgroups->version == 1;

    TRY(note_write(folder, CGROUP_NOTE, path));
    if (mkdir(path, 0755) != 0)
        return fail_system("cannot make the cell's cgroup");
    TRY(set(path, is_v1 ? "memory.limit_in_bytes" : "memory.max", limit));

    /* The setting is absent where the kernel does not count swap. */
    result swap =
        is_v1 ? set(path, "memory.memsw.limit_in_bytes", limit) : set(path, "memory.swap.max", "0");
    if (swap.os_error != ENOENT)
        TRY(swap);

    /* Moving one thread, as version 1 can, avoids a lock that takes milliseconds. */
    *door = text_format("%s/%s", path, is_v1 ? "tasks" : "cgroup.procs");
    return OK;
}

bool cgroup_saw_oom_kill(const char *folder)
{
    char path[NOTE_TEXT_SIZE];
    char text[NOTE_TEXT_SIZE];

    return !failed(note_read(folder, CGROUP_NOTE, path)) &&
           (number_after(get(path, "memory.events", text), "\noom_kill ") > 0 ||
            number_after(get(path, "memory.oom_control", text), "\noom_kill ") > 0);
}

result cgroup_remove(const char *folder)
{
    char path[NOTE_TEXT_SIZE];
    result outcome = note_read(folder, CGROUP_NOTE, path);

    if (failed(outcome))
        return outcome.code == ERR_NOT_FOUND ? OK : outcome;
    if (rmdir(path) != 0 && errno != ENOENT)
        return fail_system("cannot remove the cell's cgroup");
    return OK;
}
