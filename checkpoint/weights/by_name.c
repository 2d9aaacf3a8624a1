/* Any matrix of a checkpoint, by its name. */
#include "checkpoint/weights/bind.h"

/* A runtime asks for "q_proj.weight", whatever the format. */
static ffk_status find_matrix(const ffk_checkpoint *checkpoint, const char *name,
                              const ffk_stored_tensor **tensor) {
    static const char *const packed[] = {FFK_QWEIGHT, FFK_WEIGHT_PACKED};
    *tensor = ffk_tensor_find(checkpoint, "%s", name);
    for (size_t i = 0; i < FFK_COUNT(packed) && !*tensor && ffk_ends_with(name, ".weight"); i++)
        *tensor = ffk_tensor_find(checkpoint, "%.*s%s", (int)(strlen(name) - strlen(".weight")),
                                  name, packed[i]);
    return *tensor ? FFK_OK : ffk_tensor_require(checkpoint, tensor, "%s", name);
}

/* The caller has room only for the scales, so the checkpoint keeps the other structs. */
static ffk_status keep_structs(const ffk_stored_tensor *tensor, ffk_copies *copies,
                               ffk_bound_weight *bound) {
    ffk_weights *weights = &bound->weights;
    void *copy = NULL;
    const void *kept = NULL;
    FFK_PASS(ffk_copies_allocate(copies, tensor, sizeof *bound, &copy));
    memcpy(copy, bound, sizeof *bound);
    ffk_copies_keep(copies, tensor, (ffk_piece){0}, &kept);
    const ffk_bound_weight *lasting = kept;
    weights->zero_points = weights->zero_points ? &lasting->zero_points : NULL;
    weights->global_scale = weights->global_scale ? &lasting->global_scale : NULL;
    weights->group_index = weights->group_index ? &lasting->group_index : NULL;
    return FFK_OK;
}

ffk_status ffk_checkpoint_get_weights(const ffk_checkpoint *checkpoint, const char *name,
                                      ffk_weights *weights, ffk_scales *scales) {
    FFK_NEED(checkpoint);
    FFK_NEED(name);
    FFK_PASS(ffk_check_struct_size(FFK_SIZES_OF(ffk_weights), weights, "weights"));
    const ffk_stored_tensor *tensor = NULL;
    ffk_stored_weight weight;
    ffk_bound_weight bound = {0};
    ffk_copies copies = {.lasting = true};
    FFK_PASS(find_matrix(checkpoint, name, &tensor));
    FFK_PASS(ffk_weight_resolve(checkpoint, tensor, FFK_NOT_STACKED, false, &weight));
    FFK_PASS(ffk_weight_bind(&weight, 0, &copies, &bound));
    const bool has_more = weight.zeros || weight.global || weight.index;
    if ((has_more || weight.scheme.layout != FFK_LAYOUT_ROWS) &&
        weights->struct_size < offsetof(ffk_weights, group_index) + sizeof(void *))
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor,
                                 "needs fields that an ffk_weights of %zu bytes lacks; build with "
                                 "a newer ffk.h",
                                 weights->struct_size);
    if (has_more)
        FFK_PASS(keep_structs(tensor, &copies, &bound));
    if (weight.scale) {
        FFK_PASS(ffk_return_struct(FFK_SIZES_OF(ffk_scales), &bound.scales, "scales", scales));
        bound.weights.scales = scales;
    }
    return ffk_return_struct(FFK_SIZES_OF(ffk_weights), &bound.weights, "weights", weights);
}
