/* What the streaming kernel can do, and how a launch of it is laid out. */
#ifndef FFK_HOST_PLAN_STREAMING_H
#define FFK_HOST_PLAN_STREAMING_H

#include "host/plan/plan.h"

/* The outline of a config, which ffk_streaming_fit() completes. */
typedef struct ffk_streaming_wish {
    int32_t token_tile;   /* 0: the smallest that holds the batch. */
    int32_t split;        /* A power of two. */
    int32_t blocks;       /* At most this many in all, if their tiles fit. */
    int32_t stage_bytes;  /* At most this much of each row in a stage. */
    int32_t panel_cols;   /* At most this many. */
    int32_t shared_bytes; /* For each block. What is left over goes to the ring. */
} ffk_streaming_wish;

bool ffk_streaming_takes_weights(const ffk_projection *product);

/* If not, a prepare step comes first and leaves plain values of ffk_staging_type(). */
bool ffk_streaming_takes_input(const ffk_projection *product, const ffk_config *config);

/* False if the wish cannot be met. The weights are ones that the kernel takes. */
bool ffk_streaming_fit(const ffk_facts *facts, const ffk_projection *product,
                       const ffk_streaming_wish *wish, ffk_config *config);

/* For the product before any prepare step has taken its input over. */
void ffk_streaming_lay_out(const ffk_projection *product, const ffk_config *config,
                           ffk_streaming_layout *layout);

#endif
