#include "control-plane/providers/local/exposure.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "shared/util/tree.h"

/* A path of the host that a cell sees. */
struct source {
    const char *path;
    struct stat status;
};

struct sources {
    struct source *all; /* with room for each place, and the pool's root */
    size_t count;
};

static void sources_drop(struct sources *sources)
{
    free(sources->all);
}

static RESULT add_source(struct sources *sources, const char *path, struct problem *problem)
{
    struct source *source = &sources->all[sources->count++];

    source->path = path;
    if (stat(path, &source->status) != 0)
        return complain_about(problem, path, fail_system("cannot be mounted"));
    if (S_ISCHR(source->status.st_mode) || S_ISBLK(source->status.st_mode))
        return complain(problem, ERR_INVALID, "%s is a device, which a cell could not open", path);
    return OK;
}

/* The path may be NULL, here and below. */
static RESULT check_hidden(const struct sources *sources, const char *what, const char *path,
                           struct problem *problem)
{
    if (path == NULL)
        return OK;
    SCOPED(lineage_drop) struct lineage lineage = lineage_of(path);

    for (size_t i = 0; i < sources->count; i++)
        if (lineage_has(&lineage, &sources->all[i].status))
            return complain(problem, ERR_INVALID,
                            "%s %s lies under %s, which cells can read; move it elsewhere", what,
                            path, sources->all[i].path);
    return OK;
}

static RESULT check_folder(const struct sources *sources, const char *what, const char *folder,
                           struct problem *problem)
{
    TRY(check_hidden(sources, what, folder, problem));
    for (size_t i = 0; folder != NULL && i < sources->count; i++)
        if (tree_holds(folder, sources->all[i].path))
            return complain(problem, ERR_INVALID, "%s lies in %s, which no cell may see",
                            sources->all[i].path, what);
    return OK;
}

static RESULT check_sources(const struct sources *sources, const struct config *config,
                            struct problem *problem)
{
    for (size_t i = 0; i < json_array_size(config->secret_paths); i++)
        TRY(check_hidden(sources, "the secret", json_text(json_array_get(config->secret_paths, i)),
                         problem));
    if (config->kubernetes)
        TRY(check_hidden(sources, "the kubeconfig", config->kubernetes->kubeconfig, problem));
    TRY(check_folder(sources, "the state folder", config->state_dir, problem));
    return check_folder(sources, "the store of layers", config->images.dir, problem);
}

result exposure_check(const struct host *host, const struct config *config,
                      const struct cell_spec *spec, struct problem *problem)
{
    SCOPED(layout_drop) struct layout layout = {0};
    SCOPED(sources_drop)
    struct sources sources = {allocate((PLACES_MAX + 1) * sizeof(struct source)), 0};

    if (spec->local.root) { /* which may be the very cause of a layout that cannot be made */
        TRY(add_source(&sources, spec->local.root, problem));
        TRY(check_sources(&sources, config, problem));
    }
    TRY(complain_about(problem, "cannot lay a cell out",
                       layout_plan(spec, host->launcher, "", &layout)));
    for (size_t i = 0; i < layout.count; i++)
        if (layout.places[i].kind == PLACE_SYSTEM || layout.places[i].kind == PLACE_GIVEN)
            TRY(add_source(&sources, layout.places[i].source, problem));
    return check_sources(&sources, config, problem);
}
