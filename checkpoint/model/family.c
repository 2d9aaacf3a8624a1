#include "checkpoint/model/family.h"

#include "checkpoint/files/file.h"

static bool is_named(const ffk_family *family, const char *name, bool gguf) {
    if (gguf)
        return family->gguf.architecture &&
               (strcmp(family->gguf.architecture, name) == 0 ||
                strcmp(ffk_or(family->gguf.routed_architecture, family->gguf.architecture), name) ==
                    0);
    const char *rest = ffk_skip(name, family->model_type);
    return rest && (rest[0] == '\0' || strcmp(rest, "_text") == 0);
}

const ffk_family *ffk_family_named(const char *name, bool gguf) {
    for (size_t i = 0; name && ffk_family_at(i); i++)
        if (is_named(ffk_family_at(i), name, gguf))
            return ffk_family_at(i);
    return NULL;
}

ffk_activation ffk_family_activation(const ffk_family *family) {
    return family->activation != FFK_ACTIVATION_DEFAULT ? family->activation : FFK_ACTIVATION_SILU;
}

const char *ffk_family_norm(const ffk_family *family, bool gguf) {
    if (family->norm_kind == FFK_NORM_OTHER)
        return NULL;
    return gguf ? ffk_or(family->gguf.norm, "ffn_norm")
                : ffk_or(family->norm, "post_attention_layernorm");
}

static uint32_t traits_of(const ffk_family *family) {
    const ffk_moe_style *moe = family->moe, *gguf_moe = family->gguf.moe;
    uint32_t traits = family->traits;
    if (family->norm_kind == FFK_NORM_RMS_PLUS_ONE)
        traits |= FFK_TRAIT_NORM_PLUS_ONE;
    if (!moe)
        return traits;
    return traits | FFK_TRAIT_ROUTED | (moe->has_shared ? FFK_TRAIT_SHARED_EXPERT : 0U) |
           (moe->heeds & FFK_HEEDS_RENORMALIZE ? FFK_TRAIT_READS_NORM_TOPK : 0U) |
           (gguf_moe && gguf_moe->renormalize ? FFK_TRAIT_RENORMALIZES : 0U);
}

static ffk_status describe(const ffk_family *family, ffk_family_info *info) {
    const ffk_moe_style *moe = family->moe;
    ffk_family_info result = {.model_type = family->model_type,
                              .gguf_architecture = family->gguf.architecture,
                              .activation = ffk_family_activation(family),
                              .traits = traits_of(family),
                              .norm = ffk_family_norm(family, false),
                              .obstacle = family->obstacle,
                              .routing_obstacle = moe ? moe->obstacle : NULL,
                              .defaults = family->defaults};
    if (moe && !moe->only_stacked) {
        const ffk_modules modules = moe->modules ? *moe->modules : (ffk_modules)FFK_USUAL_MODULES;
        result.expert_block = ffk_or(moe->block, "mlp.");
        result.expert_modules[0] = modules.gate;
        result.expert_modules[1] = modules.up;
        result.expert_modules[2] = modules.down;
    }
    return ffk_return_struct(FFK_SIZES_OF(ffk_family_info), &result, "info", info);
}

ffk_status ffk_family_get(int32_t index, ffk_family_info *info) {
    const ffk_family *family = index < 0 ? NULL : ffk_family_at((size_t)index);
    if (!family)
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND, "index is %d, and no family has it", index);
    return describe(family, info);
}

ffk_status ffk_family_find(const char *model_type, ffk_family_info *info) {
    FFK_NEED(model_type);
    const ffk_family *family = ffk_family_named(model_type, false);
    if (!family)
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND, "the architecture \"%s\" is unknown", model_type);
    return describe(family, info);
}
