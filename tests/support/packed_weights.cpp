#include "tests/support/packed_weights.h"

namespace ffk_test {

std::vector<ffk_type> quantised_types() {
    std::vector<ffk_type> types(byte_types.begin(), byte_types.end());
    types.insert(types.end(), grouped_types.begin(), grouped_types.end());
    types.insert(types.end(), block_types.begin(), block_types.end());
    return types;
}

std::vector<ffk_type> quarter_of_quantised_types(size_t quarter) {
    const std::vector<ffk_type> all = quantised_types();
    std::vector<ffk_type> types;
    for (size_t i = quarter; i < all.size(); i += 4)
        types.push_back(all[i]);
    return types;
}

Case with_packable_scales(Case recipe) {
    if (!is_grouped_type(recipe.type))
        return recipe;
    const int64_t pick = recipe.tokens;
    if (recipe.type == E2M1) {
        recipe.blocks = {1, pick % 3 ? 16 : 32};
        recipe.scale_type = pick % 3 ? E4M3 : UE8M0;
        recipe.extras.global_power = int(pick % 3 == 1) - int(pick % 3 == 2);
        return recipe;
    }
    recipe.blocks = {1, pick % 7 ? 32 << pick % 3 : FFK_WHOLE};
    recipe.scale_type = pick % 4 < 2 ? F16 : BF16;
    if (pick % 5 < (recipe.type == U4 ? 4 : 3))
        recipe.extras.zeros = ffk_zero_form(pick % 5);
    return recipe;
}

const Buffer *PackedWeights::pack(ffk_weights &weights, int32_t experts, bool apart) {
    if (weights.type == NONE)
        return nullptr;
    size_t bytes = 0;
    require(ffk_packed_bytes(device_.context(), &weights, experts, &bytes));
    const Buffer &packed = buffers_.emplace_back(device_, bytes, FFK_MEMORY_DEVICE, true);
    require(ffk_pack(device_.stream(), &weights, experts, packed.data(), bytes));
    weights.data = packed.data();
    weights.memory = FFK_MEMORY_DEVICE;
    weights.row_stride = weights.expert_stride = 0;
    weights.expert_data = nullptr;
    weights.layout = FFK_LAYOUT_PACKED;
    if (is_grouped_type(weights.type)) { // Nothing may read the planes any more.
        ffk_scales &scales = scales_.emplace_back(*weights.scales);
        scales.data = scales.expert_data = nullptr;
        weights.scales = &scales;
    }
    if (weights.zero_points) {
        ffk_zero_points &zeros = zeros_.emplace_back(*weights.zero_points);
        zeros.data = zeros.expert_data = nullptr;
        weights.zero_points = &zeros;
    }
    if (apart) {
        std::vector<const void *> &table = tables_.emplace_back(experts);
        const size_t each = bytes / experts;
        for (int32_t expert = experts; expert-- > 0;) {
            const Buffer &own = buffers_.emplace_back(device_, each, FFK_MEMORY_DEVICE, true);
            require(ffk_copy(device_.stream(), own.data(), packed.data() + expert * each, each));
            table[expert] = own.data();
        }
        weights.data = nullptr;
        weights.expert_data = table.data();
    }
    device_.synchronize();
    return &packed;
}

} // namespace ffk_test
