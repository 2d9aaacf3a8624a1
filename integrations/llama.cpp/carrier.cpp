#include "carrier.h"

#include "hooks.h"

#include <bit>
#include <cstring>
#include <type_traits>

namespace ffk_llama {
namespace {

enum Source {
    kX,
    kResidual,
    kIds,
    kExpertWeights,
    kSharedNorm
};

// Its address tells a carrier from a real step of an optimiser.
char carrier_mark;

static_assert(sizeof(Call) <= GGML_MAX_OP_PARAMS && std::has_unique_object_representations_v<Call>);

void convert(ffk_stream *stream, const ffk_view &from, const ffk_view &to) {
    const ffk_weights source = {FFK_SIZED(ffk_weights), .data = from.data,
                                .type = from.type,      .rows = from.rows,
                                .cols = from.cols,      .row_stride = from.row_stride};
    check(ffk_dequantize(stream, &source, &to));
}

void normalize(const Call &call, const ggml_tensor *weight, const ffk_view &from,
               const ffk_view &to) {
    const ffk_view view = view_of(weight);
    const ffk_rms_norm norm = {FFK_SIZED(ffk_rms_norm), .weight = &view,
                               .epsilon = std::bit_cast<float>(call.epsilon)};
    check(ffk_normalize(call.stream, &norm, &from, &to));
}

} // namespace

ggml_tensor make_carrier(const Step &step, Call call, const std::optional<Step> &shared_norm) {
    ggml_tensor node;
    std::memset(&node, 0, sizeof node); // ggml compares the padding too.
    // No fusion of ggml's involves this operation, and it is dispatched to a function of its own.
    node.op = GGML_OP_OPT_STEP_SGD;
    node.extra = &carrier_mark;
    node.flags = GGML_TENSOR_FLAG_COMPUTE;
    node.type = step.y->type;
    node.buffer = step.y->buffer;
    node.data = step.y->data;
    std::memcpy(node.ne, step.y->ne, sizeof node.ne);
    std::memcpy(node.nb, step.y->nb, sizeof node.nb);
    node.src[kX] = step.x;
    node.src[kResidual] = step.residual;
    node.src[kIds] = step.ids;
    node.src[kExpertWeights] = step.expert_weights;
    if (shared_norm) {
        node.src[kX] = shared_norm->x;
        node.src[kSharedNorm] = shared_norm->norm;
        call.epsilon = std::bit_cast<uint32_t>(shared_norm->epsilon);
    }
    std::memcpy(node.op_params, &call, sizeof call);
    return node;
}

bool run_carrier(const ggml_tensor *node) {
    if (node->extra != &carrier_mark)
        return false;
    Call call;
    std::memcpy(&call, node->op_params, sizeof call);
    ffk_view x = view_of(node->src[kX]), y = view_of(node), residual, ids, weights;
    ffk_args args = {FFK_SIZED(ffk_args), .x = &x, .y = &y};
    if (node->src[kResidual])
        args.residual = &(residual = view_of(node->src[kResidual]));
    if (node->src[kIds])
        args.expert_ids = &(ids = view_of(node->src[kIds]));
    if (node->src[kExpertWeights]) {
        weights = {FFK_SIZED(ffk_view), .data = node->src[kExpertWeights]->data,
                   .type = FFK_TYPE_F32, .rows = y.rows, .cols = node->src[kExpertWeights]->ne[1]};
        args.expert_weights = &weights;
    }
    if (call.shared_x) {
        const ffk_view rounded = {FFK_SIZED(ffk_view), .data = call.shared_x, .type = FFK_TYPE_BF16,
                                  .rows = x.rows, .cols = x.cols};
        if (node->src[kSharedNorm])
            normalize(call, node->src[kSharedNorm], x, rounded);
        else if (call.writes_x)
            convert(call.stream, x, rounded);
        x = rounded;
    }
    if (call.detour)
        y.data = call.detour;
    // The stream grows its workspace here. ggml runs every graph once before it captures it.
    check(ffk_run(call.op, call.stream, &args));
    if (call.detour)
        check(ffk_copy(call.stream, node->data, call.detour, ggml_nbytes(node)));
    return true;
}

} // namespace ffk_llama
