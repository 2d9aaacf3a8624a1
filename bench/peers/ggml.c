#include "bench/peers/ggml.h"

#include "bench/harness/status.h"
#include "reference/reference.h"

enum {
    GRAPH_NODES = 8
};

static ffk_status out_of_memory(void) {
    return bench_fail(FFK_ERROR_OUT_OF_MEMORY, "ggml has no memory for the layer");
}

static void *create_context(const bench_ggml_library *ggml, int count, size_t bytes_each) {
    return ggml->init((bench_ggml_arena){(size_t)count * bytes_each, .without_data = true});
}

static void free_context(const bench_ggml_library *ggml, void **context, void **buffer) {
    if (buffer && *buffer) {
        ggml->backend_buffer_free(*buffer);
        *buffer = NULL;
    }
    if (*context)
        ggml->free(*context);
    *context = NULL;
}

static void free_graphs(bench_ggml_layout *layout) {
    free_context(layout->library, &layout->graphs_context, NULL);
    if (layout->allocator)
        layout->library->gallocr_free(layout->allocator);
    layout->allocator = NULL;
}

static ffk_status create_input(bench_ggml *self, const bench_layer *layer, int64_t tokens) {
    const bench_ggml_library *ggml = &self->library;
    free_context(ggml, &self->x_context, &self->x_buffer);
    self->x_context = create_context(ggml, 1, ggml->tensor_overhead());
    self->x =
        ggml->new_tensor_2d(self->x_context, bench_ggml_type(FFK_TYPE_F32), layer->hidden, tokens);
    self->x_buffer = ggml->backend_alloc_ctx_tensors_from_buft(self->x_context, ggml->layouts[0]);
    if (!self->x_buffer)
        return out_of_memory();
    float *values = ggml->get_data(self->x);
    for (int64_t i = 0; i < tokens * layer->hidden; i++)
        values[i] = (float)reference_value(layer->x.host, layer->format->x_type, i);
    return FFK_OK;
}

static ffk_status create_weights(bench_ggml_layout *layout, const bench_layer *layer,
                                 void *buffer_type) {
    const bench_ggml_library *ggml = layout->library;
    const int type = bench_ggml_type(layer->format->weight_type);
    const int copies = layer->weights.pool.copies;
    free_context(ggml, &layout->weights_context, &layout->weights_buffer);
    void *context = create_context(ggml, 2 * copies, ggml->tensor_overhead());
    for (int i = 0; i < copies; i++) {
        layout->gate_up[i] =
            ggml->new_tensor_2d(context, type, layer->hidden, 2 * layer->intermediate);
        layout->down[i] = ggml->new_tensor_2d(context, type, layer->intermediate, layer->hidden);
    }
    layout->weights_context = context;
    layout->weights_buffer = ggml->backend_alloc_ctx_tensors_from_buft(context, buffer_type);
    return layout->weights_buffer ? FFK_OK : out_of_memory();
}

static void fill_weights(bench_ggml_layout *layout, const bench_layer_weights *weights) {
    const bench_ggml_library *ggml = layout->library;
    const char *block = bench_pool_copy(&weights->pool, 0);
    for (int i = 0; i < weights->pool.copies; i++) {
        ggml->backend_tensor_set(layout->gate_up[i], block + weights->gate_up.offset, 0,
                                 ggml->nbytes(layout->gate_up[i]));
        ggml->backend_tensor_set(layout->down[i], block + weights->down.offset, 0,
                                 ggml->nbytes(layout->down[i]));
    }
    layout->filled = true;
}

/* One allocator places every graph alike, so they share their activations as a model's layers do.
 * `y` stays NULL if the layout cannot hold these weights. */
static ffk_status create_graphs(bench_ggml_layout *layout, int copies, void *x, void **y) {
    const bench_ggml_library *ggml = layout->library;
    free_graphs(layout);
    void *context = create_context(ggml, copies,
                                   GRAPH_NODES * ggml->tensor_overhead() +
                                       ggml->graph_overhead_custom(GRAPH_NODES, false));
    layout->graphs_context = context;
    layout->allocator = ggml->gallocr_new(ggml->layouts[0]);
    for (int i = 0; i < copies; i++) {
        void *sums = ggml->mul_mat(context, layout->gate_up[i], x);
        void *result = ggml->mul_mat(context, layout->down[i], ggml->swiglu(context, sums));
        if (!ggml->backend_dev_supports_op(ggml->device, sums) ||
            !ggml->backend_dev_supports_op(ggml->device, result))
            return FFK_OK;
        layout->graphs[i] = ggml->new_graph_custom(context, GRAPH_NODES, false);
        ggml->build_forward_expand(layout->graphs[i], result);
        if (!ggml->gallocr_alloc_graph(layout->allocator, layout->graphs[i]))
            return out_of_memory();
        if (i == 0)
            *y = ggml->get_data(result);
    }
    return FFK_OK;
}

static ffk_status call_ggml(const void *self, int copy) {
    const bench_ggml_layout *layout = self;
    const bench_ggml_library *ggml = layout->library;
    const int status = ggml->backend_graph_compute(ggml->backend, layout->graphs[copy]);
    return status == 0 ? FFK_OK : bench_fail(FFK_ERROR_DEVICE, "ggml's graph gave %d", status);
}

static void add_failure(bench_case *target, ffk_status status) {
    bench_trial_set_status(
        bench_case_add(target, BENCH_PEER, "ggml", "", (bench_work){0}, (bench_answer){0}), status);
}

static ffk_status add_layout(bench_ggml *self, int index, const bench_layer *layer,
                             bench_case *target) {
    const bench_ggml_library *ggml = &self->library;
    bench_ggml_layout *layout = &self->layouts[index];
    const int copies = layer->weights.pool.copies;
    layout->library = ggml;
    if (!layout->weights_buffer)
        BENCH_TRY(create_weights(layout, layer, ggml->layouts[index]));
    /* ggml rounds activations to 8 bits for every block format. The K formats get one scale for 256
     * values, where ffk's tolerance counts on one for 32. */
    bench_answer answer =
        bench_layer_answer(layer, target->tokens, false, bench_is_quantized(layer->format));
    answer.y = bench_view(NULL, FFK_TYPE_F32, target->tokens, layer->hidden);
    if (ffk_type_describe(layer->format->weight_type)->block_values > 32)
        answer.tolerance *= 2;
    BENCH_TRY(create_graphs(layout, copies, self->x, &answer.y.data));
    if (!answer.y.data)
        return FFK_OK;
    if (!layout->filled)
        fill_weights(layout, &layer->weights);
    bench_trial *trial = bench_case_add(target, BENCH_PEER, "ggml",
                                        index ? ggml->backend_buft_name(ggml->layouts[index]) : "",
                                        (bench_work){call_ggml, layout, copies}, answer);
    snprintf(trial->kernels, sizeof trial->kernels, "%s", ggml->description);
    return FFK_OK;
}

static ffk_status add_layouts(bench_ggml *self, const bench_layer *layer, bench_case *target) {
    if (self->library.layout_count == 0) {
        bench_ggml_library_close(&self->library);
        BENCH_TRY(bench_ggml_library_open(layer->rig->info.processors, &self->library));
    }
    BENCH_TRY(create_input(self, layer, target->tokens));
    for (int i = 0; i < self->library.layout_count; i++)
        BENCH_TRY(add_layout(self, i, layer, target));
    return FFK_OK;
}

void bench_ggml_add(bench_ggml *self, const bench_layer *layer, bool named, bench_case *target) {
    if (bench_ggml_type(layer->format->weight_type) < 0)
        return;
    const ffk_status status = add_layouts(self, layer, target);
    if (status != FFK_OK && (named || status != FFK_ERROR_NOT_FOUND))
        add_failure(target, status);
}

void bench_ggml_destroy(bench_ggml *self) {
    for (int i = 0; i < BENCH_GGML_MAX_LAYOUTS; i++) {
        bench_ggml_layout *layout = &self->layouts[i];
        free_graphs(layout);
        free_context(&self->library, &layout->weights_context, &layout->weights_buffer);
    }
    free_context(&self->library, &self->x_context, &self->x_buffer);
    bench_ggml_library_close(&self->library);
}
