/* A model is quantised one FFN at a time: a routed expert, or as expert 0 a dense layer. */
#ifndef FFK_CLI_QUANTIZE_FFN_H
#define FFK_CLI_QUANTIZE_FFN_H

#include <ffk/checkpoint.h>

static inline ffk_load_options cli_ffn_options(int64_t expert, ffk_activation activation) {
    return (ffk_load_options){FFK_SIZED(ffk_load_options), .part = FFK_PART_ONE_EXPERT,
                              .expert = (int32_t)expert, .activation = activation};
}

static inline ffk_status cli_describe_ffn(const ffk_checkpoint *model, int64_t layer,
                                          int64_t expert, ffk_layer_info *info) {
    const ffk_load_options options = cli_ffn_options(expert, FFK_ACTIVATION_DEFAULT);
    return ffk_checkpoint_get_layer_info(model, layer, &options, info);
}

/* The same for a layer's first FFN, once it is sure that no part of the layer lacks a tensor. What
 * else keeps the parts from loading together, such as an unknown routing, is no obstacle here. */
static inline ffk_status cli_describe_layer(const ffk_checkpoint *model, int64_t layer,
                                            ffk_layer_info *info) {
    if (ffk_checkpoint_get_layer_info(model, layer, NULL, info) == FFK_ERROR_NOT_FOUND)
        return FFK_ERROR_NOT_FOUND;
    return cli_describe_ffn(model, layer, 0, info);
}

/* All zeros if the model_type is unknown. A model that states none is taken for a Llama. */
static inline ffk_family_info cli_family_find(const ffk_checkpoint *model) {
    const char *model_type = "llama";
    ffk_family_info family = {FFK_SIZED(ffk_family_info)};
    ffk_checkpoint_get_text(model, "model_type", &model_type);
    ffk_family_find(model_type, &family);
    return family;
}

#endif
