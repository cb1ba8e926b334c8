#include "control-plane/providers/kubernetes/sightings.h"

#include "control-plane/providers/kubernetes/cell.h"
#include "control-plane/providers/kubernetes/object.h"

/* A list may be older than the cell, so what it lacks is read directly before it is judged. */
static void inspect_again(struct kube_cell *cell)
{
    cell->needs_inspection = true;
    kube_cell_wake(cell);
}

static void on_pods_listing(void *owner)
{
    struct cluster *cluster = owner;
    struct kube_cell *cell = NULL;
    LIST_FOREACH (cell, &cluster->cells, entry)
        cell->pod_unlisted = true;
}

static void on_pod(void *owner, json_t *pod, enum sighting sighting)
{
    struct cluster *cluster = owner;
    char id[UUID_SIZE];
    if (!pod_name_parse(&cluster->installation, object_text(pod, "metadata.name"), id))
        return;

    struct kube_cell *cell = index_find(&cluster->cells_by_id, id);
    if (cell != NULL) {
        cell->pod_unlisted = false;
        kube_cell_saw_pod(cell, pod);
    }
    if (cell != NULL && sighting == SIGHTING_DELETED) {
        kube_cell_saw_absence(cell);
        kube_cell_wake(cell);
    }
    /* A pod that appears with no cell is from a create that landed after it was settled. */
    if (cluster->reports_found &&
        (sighting == SIGHTING_LISTED || (sighting == SIGHTING_ADDED && cell == NULL)))
        cluster->events->found(cluster->owner, id);
}

static void on_pods_listed(void *owner)
{
    struct cluster *cluster = owner;
    struct kube_cell *cell = NULL;
    LIST_FOREACH (cell, &cluster->cells, entry) {
        if (cell->pod_unlisted)
            inspect_again(cell);
    }
}

static void on_classes_listing(void *owner)
{
    struct cluster *cluster = owner;
    struct kube_cell *cell = NULL;
    LIST_FOREACH (cell, &cluster->cells, entry)
        cell->class_unlisted = kube_cell_class(cell) != NULL;
}

static void on_class(void *owner, json_t *runtime_class, enum sighting sighting)
{
    struct cluster *cluster = owner;
    struct kube_cell *cell = NULL;
    LIST_FOREACH (cell, &cluster->cells, entry) {
        if (text_equal(kube_cell_class(cell), object_text(runtime_class, "metadata.name"))) {
            cell->class_unlisted = false;
            kube_cell_saw_class(cell, sighting == SIGHTING_DELETED ? NULL : runtime_class);
        }
    }
}

static void on_classes_listed(void *owner)
{
    struct cluster *cluster = owner;
    struct kube_cell *cell = NULL;
    LIST_FOREACH (cell, &cluster->cells, entry) {
        if (cell->class_unlisted)
            inspect_again(cell);
    }
}

const struct feed_events pod_sightings = {on_pods_listing, on_pod, on_pods_listed};
const struct feed_events runtime_class_sightings = {on_classes_listing, on_class,
                                                    on_classes_listed};
