#include "match.h"

#include <ggml-backend.h>
#include <ggml-impl.h>

namespace ffk_llama {
namespace {

bool is_dense_f32(const ggml_tensor *tensor) {
    return tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(tensor);
}

bool is_f32_rows(const ggml_tensor *tensor) {
    return tensor->type == GGML_TYPE_F32 && row_stride_of(tensor) > 0;
}

// Of an operation whose two operands commute. Null if `one` is not among them.
ggml_tensor *other_operand(const ggml_tensor *node, const ggml_tensor *one) {
    return node->src[0] == one ? node->src[1] : node->src[1] == one ? node->src[0] : nullptr;
}

// Sets the activation, if ffk has it. To ffk, a parameter of 0 would mean its default.
bool read_glu(const ggml_tensor *glu, Step &step) {
    switch (ggml_get_glu_op(glu)) {
    case GGML_GLU_OP_SWIGLU:
        step.activation = FFK_ACTIVATION_SILU;
        return true;
    case GGML_GLU_OP_GEGLU:
        step.activation = FFK_ACTIVATION_GELU_TANH;
        return true;
    case GGML_GLU_OP_GEGLU_ERF:
        step.activation = FFK_ACTIVATION_GELU_ERF;
        return true;
    case GGML_GLU_OP_REGLU:
        step.activation = FFK_ACTIVATION_RELU;
        return true;
    case GGML_GLU_OP_SWIGLU_OAI:
        step.activation = FFK_ACTIVATION_SWIGLU_CLAMPED;
        step.alpha = ggml_get_op_params_f32(glu, 2);
        step.limit = ggml_get_op_params_f32(glu, 3);
        return step.alpha > 0 && step.limit > 0;
    case GGML_GLU_OP_SWIGLU_CLAMP:
        step.activation = FFK_ACTIVATION_SILU_CLAMPED;
        step.limit = ggml_get_op_params_f32(glu, 3);
        return step.limit > 0;
    default:
        return false;
    }
}

int reads_of_x(const Step &step) {
    return step.gate.weights ? 2 : 1;
}

// Each with_ function returns a longer step, or nothing if the graph does not go on that way.
struct Parser {
    const Matcher &matcher;
    const ggml_cgraph *graph;
    const std::function<bool(const ggml_tensor *)> &usable;

    // The first kernel after the step, if it is an `op`. It becomes the step's last node.
    ggml_tensor *take(Step &step, ggml_op op) const {
        while (++step.last < graph->n_nodes) {
            ggml_tensor *node = graph->nodes[step.last];
            if (!is_kernel(node))
                continue;
            // A node that works in place changes another tensor, which a step would not.
            const bool fits = node->op == op && node->flags & GGML_TENSOR_FLAG_COMPUTE &&
                              !node->view_src && is_dense_f32(node);
            return fits ? node : nullptr;
        }
        return nullptr;
    }

    // Whether so many readers are all that the tensor has, so that it need never be written.
    bool is_private(const ggml_tensor *tensor, int64_t readers = 1) const {
        const size_t slot = ggml_hash_find(&graph->visited_hash_set, tensor);
        return !(tensor->flags & GGML_TENSOR_FLAG_OUTPUT) && slot != GGML_HASHSET_FULL &&
               ggml_bitset_get(graph->visited_hash_set.used, slot) &&
               graph->use_counts[slot] == readers;
    }

    bool is_parameter(const ggml_tensor *tensor, int64_t cols, int64_t rows) const {
        return tensor && matcher.is_constant(tensor) && is_dense_f32(tensor) &&
               tensor->ne[0] == cols && tensor->ne[1] == rows && ggml_nrows(tensor) == rows;
    }

    // The product alone, as a step, if it is the first kernel after node `last`.
    std::optional<Step> product_after(int last) const {
        for (const ggml_op op : {GGML_OP_MUL_MAT, GGML_OP_MUL_MAT_ID}) {
            Step step = {.last = last};
            step.y = take(step, op);
            if (!step.y || !matcher.is_product(step.y) || !usable(step.y->src[0]))
                continue;
            step.first = step.last;
            step.up.weights = step.y->src[0];
            step.x = step.y->src[1];
            step.ids = op == GGML_OP_MUL_MAT_ID ? step.y->src[2] : nullptr;
            return step;
        }
        return {};
    }

    std::optional<Step> with_bias(Step step) const {
        ggml_tensor *add = take(step, step.ids ? GGML_OP_ADD_ID : GGML_OP_ADD);
        if (!add || add->src[0] != step.y || add->src[2] != step.ids || !is_private(step.y) ||
            !is_parameter(add->src[1], step.y->ne[0], step.up.weights->ne[2]))
            return {};
        step.up.bias = add->src[1];
        step.y = add;
        return step;
    }

    std::optional<Step> projection_after(int last) const {
        const auto product = product_after(last);
        return product ? with_bias(*product).value_or(*product) : product;
    }

    std::optional<Step> with_glu(Step step) const {
        const auto second = projection_after(step.last);
        if (!second || second->x != step.x || second->ids != step.ids ||
            !ggml_are_same_shape(second->up.weights, step.up.weights))
            return {};
        step.last = second->last;
        ggml_tensor *glu = take(step, GGML_OP_GLU);
        if (!glu || other_operand(glu, step.y) != second->y || !is_private(step.y) ||
            !is_private(second->y) || !read_glu(glu, step))
            return {};
        step.gate = second->up;
        if (glu->src[0] == step.y)
            std::swap(step.gate, step.up);
        step.y = glu;
        return step;
    }

    std::optional<Step> with_down(Step step) const {
        const auto down = projection_after(step.last);
        if (!down || down->x != step.y || down->ids != step.ids || !is_private(step.y) ||
            down->up.weights->ne[2] != step.up.weights->ne[2])
            return {};
        step.down = down->up;
        step.last = down->last;
        step.y = down->y;
        return step;
    }

    // Whether the view holds one slot of every token in `weighted`, and has one reader.
    bool is_slot(const ggml_tensor *view, const ggml_tensor *weighted, int64_t slot) const {
        return view->op == GGML_OP_VIEW && view->src[0] == weighted && ggml_is_matrix(view) &&
               view->ne[0] == weighted->ne[0] && view->ne[1] == weighted->ne[2] &&
               view->nb[1] == weighted->nb[2] && view->view_offs == slot * weighted->nb[1] &&
               is_private(view);
    }

    // llama.cpp multiplies by the weights, and then adds views of the slots one by one.
    std::optional<Step> with_sum(Step step) const {
        const int64_t slots = step.ids->ne[0];
        const ggml_tensor *weighted = take(step, GGML_OP_MUL);
        if (!weighted || weighted->src[0] != step.y || slots < 2 || !is_private(step.y) ||
            !is_private(weighted, slots))
            return {};
        ggml_tensor *weights = weighted->src[1];
        if (!is_dense_f32(weights) || weights->ne[0] != 1 || weights->ne[1] != slots ||
            weights->ne[2] != step.ids->ne[1])
            return {};
        for (int64_t slot = 1; slot < slots; slot++) {
            ggml_tensor *add = take(step, GGML_OP_ADD);
            if (!add || !is_slot(add->src[1], weighted, slot) ||
                !(slot == 1 ? is_slot(add->src[0], weighted, 0)
                            : add->src[0] == step.y && is_private(step.y)))
                return {};
            step.y = add;
        }
        step.expert_weights = weights;
        return step;
    }

    std::optional<Step> with_residual(Step step) const {
        ggml_tensor *add = take(step, GGML_OP_ADD);
        step.residual = add ? other_operand(add, step.y) : nullptr;
        if (!step.residual || !is_private(step.y) || !is_f32_rows(step.residual) ||
            !ggml_are_same_shape(step.residual, step.y))
            return {};
        step.y = add;
        return step;
    }

    std::optional<Step> layer_after(int last) const {
        const auto projection = projection_after(last);
        if (!projection)
            return {};
        Step step = *projection;
        if (const auto gated = with_glu(step))
            step = with_down(*gated).value_or(*gated);
        if (step.ids)
            step = with_sum(step).value_or(step);
        return step.ids && !step.expert_weights ? step : with_residual(step).value_or(step);
    }

    std::optional<Step> norm_at(int first) const {
        Step step = {.first = first, .last = first - 1};
        const ggml_tensor *norm = take(step, GGML_OP_RMS_NORM);
        ggml_tensor *scaled = norm ? take(step, GGML_OP_MUL) : nullptr;
        if (!scaled || scaled->src[0] != norm || !is_private(norm) || !is_f32_rows(norm->src[0]) ||
            !is_parameter(scaled->src[1], norm->ne[0], 1) || !(ggml_get_op_params_f32(norm, 0) > 0))
            return {};
        step.x = norm->src[0];
        step.y = scaled;
        step.norm = scaled->src[1];
        step.epsilon = ggml_get_op_params_f32(norm, 0);
        return step;
    }

    std::optional<Step> normed_layer_at(int first) const {
        const auto norm = norm_at(first);
        auto step = norm ? layer_after(norm->last) : std::nullopt;
        if (!step || step->x != norm->y || !is_private(norm->y, reads_of_x(*step)))
            return {};
        step->first = first;
        step->x = norm->x;
        step->norm = norm->norm;
        step->epsilon = norm->epsilon;
        return step;
    }
};

} // namespace

bool Matcher::is_constant(const ggml_tensor *tensor) const {
    if (tensor->op != GGML_OP_NONE || tensor->view_src || !tensor->buffer ||
        tensor->flags & GGML_TENSOR_FLAG_PARAM)
        return false;
    const ggml_backend_buffer_usage usage = ggml_backend_buffer_get_usage(tensor->buffer);
    return usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS ||
           (every_leaf_is_constant && usage != GGML_BACKEND_BUFFER_USAGE_COMPUTE);
}

bool Matcher::is_product(const ggml_tensor *node) const {
    if (node->op != GGML_OP_MUL_MAT && node->op != GGML_OP_MUL_MAT_ID)
        return false;
    const ggml_tensor *weights = node->src[0], *x = node->src[1], *ids = node->src[2];
    // ffk rounds x to bf16, which every precision but f32 allows.
    if (block_type_of(weights->type) == FFK_TYPE_NONE || !is_constant(weights) ||
        !ggml_is_contiguous(weights) || ggml_is_empty(weights) || weights->ne[0] % kStepCols != 0 ||
        weights->ne[1] % kBandRows != 0 || weights->ne[3] != 1 || !is_f32_rows(x) ||
        !is_dense_f32(node) || node->view_src || ggml_prec_get_src(node, 1) == GGML_PREC_F32)
        return false;
    if (node->op == GGML_OP_MUL_MAT)
        return weights->ne[2] == 1;
    return weights->ne[2] <= FFK_MAX_EXPERTS && ids->ne[0] <= FFK_MAX_EXPERTS &&
           ids->type == GGML_TYPE_I32 && row_stride_of(ids) > 0 &&
           (x->ne[1] == 1 || x->ne[1] == ids->ne[0]);
}

std::vector<Step>
Matcher::find_steps(const ggml_cgraph *graph, bool fuse,
                    const std::function<bool(const ggml_tensor *)> &usable) const {
    const Parser parser = {*this, graph, usable};
    std::vector<Step> steps;
    for (int i = 0; i < graph->n_nodes; i++) {
        if (!is_kernel(graph->nodes[i]))
            continue;
        std::optional<Step> step;
        if (fuse && graph->nodes[i]->op == GGML_OP_RMS_NORM)
            step = parser.normed_layer_at(i);
        else
            step = fuse ? parser.layer_after(i - 1) : parser.product_after(i - 1);
        if (step) {
            steps.push_back(*step);
            i = step->last;
        }
    }
    return steps;
}

std::optional<Step> Matcher::norm_before(const ggml_cgraph *graph,
                                         std::span<const Step> readers) const {
    int first = readers.front().first, reads = 0;
    for (int kernels = 0; kernels < 2; kernels += is_kernel(graph->nodes[first]))
        if (--first < 0)
            return {};
    for (const Step &reader : readers)
        reads += reads_of_x(reader);
    const std::function<bool(const ggml_tensor *)> no_weights;
    const Parser parser = {*this, graph, no_weights};
    const auto norm = parser.norm_at(first);
    if (!norm || norm->y != readers.front().x || !parser.is_private(norm->y, reads))
        return {};
    return norm;
}

} // namespace ffk_llama
