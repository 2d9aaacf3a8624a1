/* All the memory that a layer points to, which no call may write. */
#ifndef FFK_HOST_WEIGHTS_FOOTPRINT_H
#define FFK_HOST_WEIGHTS_FOOTPRINT_H

#include "host/api/overlap.h"
#include "host/plan/plan.h"

/* Three matrices with their planes and a bias each, a norm, two smoothing vectors and a routing
 * bias. */
enum {
    FFK_MAX_LAYER_REGIONS = 3 * (FFK_PLANE_COUNT + 1) + 4,
    FFK_MAX_SCATTERED_REGIONS = 3 * FFK_PLANE_COUNT
};

typedef struct ffk_footprint {
    int count, scattered_count;
    int32_t experts;
    ffk_region regions[FFK_MAX_LAYER_REGIONS];
    struct {
        ffk_region first;
        const ffk_offsets *table;
        ffk_plane plane;
    } scattered[FFK_MAX_SCATTERED_REGIONS];
} ffk_footprint;

/* `tables` is the host's block of ffk_make_tables(), which must outlive the footprint. */
void ffk_footprint_of(const ffk_layer *layer, const ffk_offsets *tables, ffk_footprint *footprint);

ffk_status ffk_check_outside(const ffk_region *written, const ffk_footprint *footprint);

#endif
