#include "checkpoint/load/selection.h"

#include "checkpoint/load/shard.h"
#include "checkpoint/model/obstacles.h"
#include "checkpoint/model/strays.h"
#include "checkpoint/weights/companions.h"
#include "checkpoint/weights/planes.h"

#include <stdlib.h>

static ffk_status accept_options(const ffk_load_options *given, ffk_load_options *options) {
    if (!given)
        return FFK_OK;
    FFK_PASS(ffk_accept_struct(FFK_SIZES_OF(ffk_load_options), given, "options", options));
    if ((unsigned)options->part > FFK_PART_SHARED_EXPERT)
        return FFK_REFUSE(FFK_ERROR_INVALID, "options.part is %d, which is no ffk_layer_part",
                          (int)options->part);
    if (!ffk_activation_name(options->activation))
        return FFK_REFUSE(FFK_ERROR_INVALID, "options.activation is %d, which is no activation",
                          (int)options->activation);
    if (options->expert != 0 && options->part != FFK_PART_ONE_EXPERT)
        return FFK_REFUSE(FFK_ERROR_INVALID,
                          "options.expert is %d, but options.part is not FFK_PART_ONE_EXPERT",
                          options->expert);
    FFK_PASS(ffk_slice_check(options->experts, "experts"));
    if (!ffk_slice_is_all(options->experts) &&
        (options->part == FFK_PART_ONE_EXPERT || options->part == FFK_PART_SHARED_EXPERT))
        return FFK_REFUSE(FFK_ERROR_INVALID,
                          "options.experts is set, but options.part takes a single expert");
    return ffk_slice_check(options->intermediate, "intermediate");
}

static ffk_status choose_top_k(ffk_selection *selection) {
    const ffk_stored_layer *layer = &selection->layer;
    const int64_t asked = selection->options.top_k;
    if (layer->experts == 0)
        return FFK_OK;
    const int64_t top_k = asked != 0 ? asked : ffk_routing_stated_top_k(layer);
    if ((top_k < 0 || top_k > layer->experts) && (asked != 0 || selection->is_moe))
        return FFK_REFUSE(asked != 0 ? FFK_ERROR_INVALID : FFK_ERROR_CORRUPT,
                          "%s: layer %" PRId64 " has %d experts, but %s gives a token %" PRId64,
                          layer->checkpoint->path, layer->index, layer->experts,
                          asked != 0 ? "options.top_k" : "the config", top_k);
    selection->top_k = (int32_t)top_k;
    return FFK_OK;
}

/* ---- Lists of FFNs --------------------------------------------------------------------------- */

static ffk_status start_list(const ffk_stored_ffn *first, int64_t count, ffk_selected_ffns *list) {
    ffk_stored_weight *weights = calloc(3 * (size_t)count, sizeof *weights);
    if (!weights)
        return FFK_REFUSE_MEMORY("a list of experts");
    *list = (ffk_selected_ffns){.count = count,
                                .up = weights,
                                .gate = first->gated ? weights + count : NULL,
                                .down = weights + 2 * count,
                                .width = first->up.rows};
    return FFK_OK;
}

static void put(ffk_selected_ffns *list, int64_t index, ffk_stored_ffn ffn, ffk_slice held) {
    ffk_shard_apply(held, &ffn);
    if (list->gate)
        list->gate[index] = ffn.gate;
    list->up[index] = ffn.up;
    list->down[index] = ffn.down;
}

static ffk_type type_of(const ffk_stored_tensor *tensor) {
    return tensor ? tensor->dtype.type : FFK_TYPE_NONE;
}

static ffk_type scale_type_of(const ffk_stored_weight *weight) {
    return weight->scale ? ffk_weight_scale_type(weight) : FFK_TYPE_NONE;
}

static ffk_status check_alike(const ffk_stored_weight *weight, const ffk_stored_weight *first) {
    const char *rule = NULL;
    if (weight->type != first->type || type_of(weight->tensor) != type_of(first->tensor) ||
        weight->stored_rows != first->stored_rows || weight->stored_cols != first->stored_cols ||
        weight->first_row != first->first_row)
        rule = "experts that are loaded together need one type and shape";
    else if (scale_type_of(weight) != scale_type_of(first) ||
             weight->scheme.block_rows != first->scheme.block_rows ||
             weight->scheme.block_cols != first->scheme.block_cols)
        rule = "experts that are loaded together need scales of one type and block size";
    else if (!weight->zeros != !first->zeros || !weight->index != !first->index ||
             weight->scheme.global != first->scheme.global)
        rule = "experts that are loaded together all need zero points, a group index or a global "
               "scale if one has them";
    else if (type_of(weight->bias) != type_of(first->bias))
        rule = "experts that are loaded together need biases of one type, or none";
    return rule ? ffk_refuse_misfit(FFK_ERROR_UNSUPPORTED, weight->tensor, first->tensor, rule)
                : FFK_OK;
}

static ffk_status check_ffns_alike(const ffk_stored_ffn *ffn, const ffk_stored_ffn *first) {
    if (ffn->gated != first->gated)
        return ffk_refuse_misfit(FFK_ERROR_UNSUPPORTED, ffn->up.tensor, first->up.tensor,
                                 "only one of these experts has a gate");
    if (ffn->gated)
        FFK_PASS(check_alike(&ffn->gate, &first->gate));
    FFK_PASS(check_alike(&ffn->up, &first->up));
    return check_alike(&ffn->down, &first->down);
}

/* ---- Parts ----------------------------------------------------------------------------------- */

static ffk_status find_ffn(const ffk_stored_layer *layer, int64_t expert, ffk_stored_ffn *ffn) {
    FFK_PASS(ffk_layer_ffn(layer, expert, ffn));
    return layer->experts > 0
               ? ffk_strays_in_expert(layer, expert, ffn)
               : ffk_strays_in_block(layer, ffn, &(ffk_stored_ffn){0}, &(ffk_stored_routing){0});
}

static ffk_status find_shared(const ffk_stored_layer *layer, ffk_stored_ffn *ffn) {
    FFK_PASS(ffk_layer_shared(layer, ffn));
    return ffk_strays_in_shared(layer, ffn);
}

/* Starts the main list, of `count` FFNs, with this one. */
static ffk_status select_first(ffk_selection *selection, const ffk_stored_ffn *first,
                               int64_t count) {
    const ffk_load_options *options = &selection->options;
    ffk_slice *held = &selection->held_intermediate;
    *held = (ffk_slice){.count = first->up.rows};
    FFK_PASS(ffk_shard_intermediate(first, options->intermediate, held));
    if (!selection->is_moe)
        FFK_PASS(ffk_shard_intermediate(first, options->experts, held));
    selection->slice_multiple = ffk_shard_multiple(first);
    FFK_PASS(start_list(first, count, &selection->main));
    put(&selection->main, 0, *first, *held);
    return FFK_OK;
}

static ffk_status select_ffn(ffk_selection *selection) {
    const ffk_stored_layer *layer = &selection->layer;
    const ffk_load_options *options = &selection->options;
    ffk_stored_ffn ffn;
    if (options->part == FFK_PART_SHARED_EXPERT) {
        FFK_PASS(find_shared(layer, &ffn));
    } else {
        FFK_PASS(find_ffn(layer, options->expert, &ffn));
        selection->held_experts =
            (ffk_slice){.first = options->expert, .count = layer->experts > 0};
    }
    return select_first(selection, &ffn, 1);
}

static ffk_status select_experts(ffk_selection *selection, ffk_stored_ffn *first) {
    const ffk_stored_layer *layer = &selection->layer;
    FFK_PASS(ffk_shard_experts(layer, selection->options.experts, &selection->held_experts));
    const ffk_slice experts = selection->held_experts;
    FFK_PASS(find_ffn(layer, experts.first, first));
    FFK_PASS(select_first(selection, first, experts.count));
    for (int64_t i = 1; i < experts.count; i++) {
        ffk_stored_ffn ffn;
        FFK_PASS(find_ffn(layer, experts.first + i, &ffn));
        FFK_PASS(check_ffns_alike(&ffn, first));
        put(&selection->main, i, ffn, selection->held_intermediate);
    }
    return FFK_OK;
}

static ffk_status select_shared(ffk_selection *selection, ffk_stored_ffn *found) {
    const ffk_selected_ffns *routed = &selection->main;
    FFK_PASS(find_shared(&selection->layer, found));
    const ffk_stored_ffn ffn = *found;
    if (selection->has_router &&
        (ffn.up.cols != routed->up->cols || ffn.down.rows != routed->down->rows))
        return ffk_refuse_misfit(FFK_ERROR_CORRUPT, ffn.up.tensor, routed->up->tensor,
                                 "shared and routed experts need the same inputs and outputs");
    selection->shared.width = ffn.up.rows;
    const ffk_slice held = ffk_shard_shared(&ffn, selection->held_experts, selection->layer.experts,
                                            selection->held_intermediate, routed->width);
    if (held.count == 0)
        return FFK_OK;
    FFK_PASS(start_list(&ffn, 1, &selection->shared));
    put(&selection->shared, 0, ffn, held);
    return FFK_OK;
}

static ffk_status select_moe(ffk_selection *selection, bool router_optional) {
    const ffk_stored_layer *layer = &selection->layer;
    const ffk_stored_routing *routing = &selection->routing;
    ffk_stored_ffn first, shared = {0};
    FFK_PASS(select_experts(selection, &first));
    if (selection->options.part != FFK_PART_ALL)
        return FFK_OK;
    const ffk_status routed =
        ffk_routing_resolve(layer, selection->top_k, selection->main.up->cols, &selection->routing);
    selection->has_router = routed == FFK_OK;
    if (routed == FFK_ERROR_UNSUPPORTED && router_optional)
        selection->routing = (ffk_stored_routing){0};
    else
        FFK_PASS(routed);
    if (routing->needs_shared || ffk_layer_has_shared(layer))
        FFK_PASS(select_shared(selection, &shared));
    if (!selection->has_router)
        return FFK_OK;
    return ffk_strays_in_block(layer, &first,
                               routing->allows_shared ? &shared : &(ffk_stored_ffn){0}, routing);
}

ffk_status ffk_select(const ffk_checkpoint *checkpoint, int64_t layer,
                      const ffk_load_options *options, bool router_optional,
                      ffk_selection *selection) {
    *selection = (ffk_selection){0};
    FFK_NEED(checkpoint);
    FFK_PASS(accept_options(options, &selection->options));
    FFK_PASS(ffk_layer_find(checkpoint, layer, &selection->layer));
    /* The caller's activation replaces the config's, and a clamp is a setting beside that. */
    if (ffk_family_clamps(checkpoint->config.family) &&
        selection->options.activation == FFK_ACTIVATION_SILU)
        selection->options.activation = FFK_ACTIVATION_SILU_CLAMPED;
    FFK_PASS(ffk_obstacles_check_family(checkpoint, selection->options.activation));
    const ffk_layer_part part = selection->options.part;
    const bool dense = selection->layer.experts == 0;
    if (dense && (part == FFK_PART_ROUTED_EXPERTS || part == FFK_PART_SHARED_EXPERT ||
                  selection->options.experts.count > 0))
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND, "%s: layer %" PRId64 " is dense, so it has no %s",
                          checkpoint->path, layer,
                          part == FFK_PART_SHARED_EXPERT ? "shared expert" : "experts");
    selection->is_moe = !dense && (part == FFK_PART_ALL || part == FFK_PART_ROUTED_EXPERTS);
    FFK_PASS(choose_top_k(selection));
    FFK_PASS(selection->is_moe ? select_moe(selection, router_optional) : select_ffn(selection));
    return ffk_obstacles_check(&selection->layer, &selection->options);
}

void ffk_selection_free(ffk_selection *selection) {
    free(selection->main.up);
    free(selection->shared.up);
}

/* ---- Describing ------------------------------------------------------------------------------ */

static int64_t bytes_of_list(const ffk_selected_ffns *list) {
    if (list->count == 0)
        return 0;
    const int64_t gate = list->gate ? ffk_weight_bytes(list->gate) : 0;
    return list->count * (gate + ffk_weight_bytes(list->up) + ffk_weight_bytes(list->down));
}

static int64_t bytes_of(const ffk_selection *selection) {
    const ffk_stored_routing *routing = &selection->routing;
    int64_t bytes = bytes_of_list(&selection->main) + bytes_of_list(&selection->shared);
    if (selection->has_router)
        bytes += ffk_weight_bytes(&routing->router);
    if (routing->shared_gate.tensor && selection->shared.count > 0)
        bytes += ffk_weight_bytes(&routing->shared_gate);
    return bytes;
}

static ffk_status describe(const ffk_selection *selection, ffk_layer_info *info) {
    const ffk_checkpoint *checkpoint = selection->layer.checkpoint;
    const ffk_stored_weight *gate = selection->main.gate, *up = selection->main.up;
    const ffk_stored_weight *down = selection->main.down;
    const ffk_tensor_name name = ffk_layer_norm_name(&selection->layer, selection->options.part);
    const ffk_stored_tensor *norm =
        name.text[0] ? ffk_tensor_find(checkpoint, "%s", name.text) : NULL;
    ffk_layer_info result = {
        .experts = selection->layer.experts,
        .top_k = selection->top_k,
        .inputs = up->cols,
        .intermediate = selection->main.width,
        .outputs = down->rows,
        .shared_intermediate = selection->shared.width,
        .held_experts = selection->held_experts,
        .held_intermediate = selection->held_intermediate,
        .slice_multiple = selection->slice_multiple,
        .weight_bytes = bytes_of(selection),
        .gate_type = gate ? gate->type : FFK_TYPE_NONE,
        .up_type = up->type,
        .down_type = down->type,
        .gate_name = gate ? gate->tensor->name : NULL,
        .up_name = up->tensor->name,
        .down_name = down->tensor->name,
        .norm_name = norm ? norm->name : NULL,
        .router_name = selection->has_router ? selection->routing.router.tensor->name : NULL,
        .activation = selection->options.activation,
        .quantized_input_type = up->scheme.input.type};
    if (result.activation == FFK_ACTIVATION_DEFAULT)
        result.activation =
            ffk_model_config_activation(&checkpoint->config, &result.activation_assumed);
    return ffk_return_struct(FFK_SIZES_OF(ffk_layer_info), &result, "info", info);
}

ffk_status ffk_checkpoint_get_layer_info(const ffk_checkpoint *checkpoint, int64_t layer,
                                         const ffk_load_options *options, ffk_layer_info *info) {
    ffk_selection selection;
    ffk_status status = ffk_select(checkpoint, layer, options, true, &selection);
    if (status == FFK_OK)
        status = describe(&selection, info);
    ffk_selection_free(&selection);
    return status;
}
