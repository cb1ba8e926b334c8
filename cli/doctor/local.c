#include "cli/doctor/local.h"

#include <event2/event.h>

#include "cli/doctor/egress.h"
#include "cli/doctor/images.h"
#include "control-plane/config/init.h"
#include "control-plane/config/load.h"
#include "control-plane/providers/local/provider.h"
#include "shared/util/tree.h"

static void warn_of_limits(json_t *checks, const struct pool_config *pool, json_t *limits)
{
    const char *name = NULL;
    const json_t *how = NULL;

    json_object_foreach (limits, name, how) {
        if (text_starts_with(json_text(how), LIMIT_NOT_KEPT))
            checks_add(checks, "limits", CHECK_WARN,
                       "run Ampoule as root on a host, where each cell has a user of its own",
                       "pool %s: %s: %s", pool->name, name, json_text(how));
    }
}

/* Returns whether a cell of it runs. */
static bool check_pool(json_t *checks, struct provider *provider, const struct config *config,
                       const struct pool_config *pool)
{
    struct problem problem = {0};

    if (failed(provider->ops->check_pool(provider, config, pool, &problem))) {
        checks_add(checks, "isolation", CHECK_FAIL,
                   "mend what it names; docs/local.md says what a host needs", "%s", problem.text);
        return false;
    }
    SCOPED(json_drop) json_t *limits = provider->ops->describe_limits(provider, pool->spec);
    CHECK_PASSED(checks, "isolation", "pool %s: a trial cell ran; memory: %s; cpu: %s", pool->name,
                 json_get_text(limits, "memory"), json_get_text(limits, "cpu"));
    warn_of_limits(checks, pool, limits);
    return true;
}

/* A trial cell has no sidecar and sends no event, so the provider needs no link and no owner. */
static RESULT check_in(const char *scratch, json_t *checks, const struct config *config,
                       struct problem *problem)
{
    SCOPED(text_drop) char *state_dir = text_clone(scratch);
    const struct config elsewhere = {.state_dir = state_dir};
    SCOPED(image_store_drop) struct image_store images = image_store_at(state_dir);
    const struct provider_context context = {
        .base = event_base_new(), .config = &elsewhere, .images = &images};
    struct provider *provider = NULL;
    bool runs_cells = false;

    REQUIRE(context.base != NULL);
    result opened = local_provider_open(&context, &provider, problem);
    for (size_t i = 0; i < config->pool_count && !failed(opened); i++) {
        if (config->pools[i].spec->provider == PROVIDER_LOCAL)
            runs_cells |= check_pool(checks, provider, config, &config->pools[i]);
    }
    if (!failed(opened)) {
        check_images(checks, provider, config, &images.ids);
        provider->ops->close(provider);
    }
    event_base_free(context.base);
    if (runs_cells)
        check_egress(checks, config);
    return opened;
}

static RESULT check_embedded_in(const char *scratch, json_t *checks, struct problem *problem)
{
    SCOPED(text_drop) char *path = text_format("%s/" INIT_CONFIG_FILE, scratch);
    SCOPED(config_drop) struct config *config = NULL;

    TRY(config_init(scratch, NULL, problem));
    TRY(config_load(path, &config, problem));
    return check_in(scratch, checks, config, problem);
}

static RESULT check_in_scratch(json_t *checks, const struct config *config, struct problem *problem)
{
    SCOPED(text_drop) char *scratch = NULL;

    TRY(tree_make_temporary(&scratch, problem));
    result outcome = config != NULL ? check_in(scratch, checks, config, problem)
                                    : check_embedded_in(scratch, checks, problem);
    TRY(complain_about(problem, scratch, tree_remove(scratch)));
    return outcome;
}

void check_local_pools(json_t *checks, const struct config *config)
{
    struct problem problem = {0};
    bool has_any = config == NULL;

    for (size_t i = 0; !has_any && i < config->pool_count; i++)
        has_any = config->pools[i].spec->provider == PROVIDER_LOCAL;
    if (has_any && failed(check_in_scratch(checks, config, &problem)))
        checks_add(checks, "isolation", CHECK_COULD_NOT_RUN,
                   "set TMPDIR to a folder that you can write in", "%s", problem.text);
}
