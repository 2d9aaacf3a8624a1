/* Whether what a call writes shares a byte with anything else that it uses. */
#ifndef FFK_HOST_API_OVERLAP_H
#define FFK_HOST_API_OVERLAP_H

#include "core/step.h"

/* `rows` runs of `width` bytes. The gaps between them are not part of it, so slices of the columns
 * of one buffer do not overlap. It is empty if its data is NULL or absent. */
typedef struct ffk_region {
    const char *name;
    uintptr_t start;
    size_t rows, width, pitch; /* The pitch is at least the width. */
} ffk_region;

ffk_region ffk_bytes_region(const void *data, size_t bytes, const char *name);
ffk_region ffk_vector_region(ffk_vector vector, int64_t length, const char *name);
ffk_region ffk_matrix_region(const ffk_matrix *matrix, const char *name);
/* A grid with gaps both within and between its rows counts the smaller gaps as its own. */
ffk_region ffk_scales_region(const ffk_matrix *matrix, const char *name);

/* The arrays of a matrix of weights, in the order of the fields of ffk_offsets. */
typedef enum ffk_plane {
    FFK_PLANE_CODES,
    FFK_PLANE_SCALES,
    FFK_PLANE_ZEROS,
    FFK_PLANE_GLOBAL_SCALE,
    FFK_PLANE_GROUP_INDEX,
    FFK_PLANE_COUNT
} ffk_plane;

/* The initializer of their names, from that of the codes and that of the argument. */
#define FFK_PLANE_NAMES(codes, argument)                                                           \
    {codes, argument ".scales", argument ".zero_points", argument ".global_scale",                 \
     argument ".group_index"}

ffk_region ffk_plane_region(const ffk_matrix *weights, ffk_plane plane, const char *name);

/* ffk_check_apart() for every plane of the argument "weights". */
ffk_status ffk_check_apart_from_weights(const ffk_region *written, const ffk_matrix *weights);

/* `count` such regions, `stride` bytes apart. The gaps within each count as its own. */
ffk_region ffk_repeat_region(ffk_region region, int64_t count, int64_t stride);

/* Refuses the first of `others` that overlaps `written`. */
ffk_status ffk_check_apart(const ffk_region *written, const ffk_region *others, int count);

/* Whether every value of one is the same value of the other. */
bool ffk_same_matrix(const ffk_matrix *a, const ffk_matrix *b);

#endif
