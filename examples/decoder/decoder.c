#include "decoder.h"

#include "../failure.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_BUFFERS = 16,
    MAX_NAME = 96
};

typedef struct layer {
    ffk_op *qkv[3]; /* Each has the norm before attention fused in. They may differ in format. */
    attention_args attention;
    ffk_op *attention_output;
    ffk_op *ffn; /* With its own norm. */
} layer;

struct decoder {
    model model;
    ffk_context *context;
    ffk_stream *stream;
    bool gpu, quantize_activations;
    ffk_graph *graph; /* All layers and the head. */

    ffk_weights embedding; /* In the checkpoint. */
    layer *layers;
    ffk_op *head;

    int buffer_count;
    ffk_buffer *buffers[MAX_BUFFERS];
    void *embedded; /* The token's row of the embedding, still in the file's format. */
    ffk_view x, qkv[3], attended, logits;
    int32_t *device_position, position;
    float *host_logits;
};

static size_t bytes_of(ffk_type type, int64_t values) {
    const ffk_type_info *info = ffk_type_describe(type);
    return (size_t)(values / info->block_values * info->block_bytes);
}

/* ---- One token ------------------------------------------------------------------------------- */

static ffk_status run(const decoder *self, const ffk_op *op, const ffk_view *x, const ffk_view *y,
                      const ffk_view *residual) {
    return ffk_run(op, self->stream,
                   &(ffk_args){FFK_SIZED(ffk_args), .x = x, .y = y, .residual = residual});
}

/* ffk applies both norms and adds both residuals, so x is updated in place. */
static ffk_status forward(const decoder *self) {
    const ffk_view *x = &self->x;
    for (int index = 0; index < self->model.layers; index++) {
        layer *ops = &self->layers[index];
        for (int part = 0; part < 3; part++)
            TRY(run(self, ops->qkv[part], x, &self->qkv[part], NULL));
        TRY(self->gpu ? attention_on_gpu(self->stream, &ops->attention)
                      : ffk_stream_call(self->stream, attention_on_cpu, &ops->attention));
        TRY(run(self, ops->attention_output, &self->attended, x, x));
        TRY(run(self, ops->ffn, x, x, x));
    }
    return run(self, self->head, x, &self->logits, NULL);
}

static ffk_status embed(const decoder *self, int64_t token) {
    const ffk_weights *table = &self->embedding;
    const size_t bytes = bytes_of(table->type, table->cols);
    const ffk_weights row = {FFK_SIZED(ffk_weights), .data = self->embedded, .type = table->type,
                             .rows = 1, .cols = table->cols};
    TRY(ffk_copy(self->stream, self->embedded, (const char *)table->data + (size_t)token * bytes,
                 bytes));
    return ffk_dequantize(self->stream, &row, &self->x);
}

ffk_status decoder_step(decoder *self, int64_t token, const float **logits) {
    REQUIRE(token >= 0 && token < self->embedding.rows, FFK_ERROR_INVALID,
            "a token is %" PRId64 "; this model's go from 0 to %" PRId64, token,
            self->embedding.rows - 1);
    REQUIRE(self->position < self->model.attention.positions, FFK_ERROR_INVALID,
            "all %d positions of the cache are taken", self->position);
    TRY(embed(self, token));
    TRY(ffk_copy(self->stream, self->device_position, &self->position, sizeof self->position));
    TRY(ffk_graph_launch(self->graph, self->stream));
    TRY(ffk_copy(self->stream, self->host_logits, self->logits.data,
                 bytes_of(FFK_TYPE_F32, self->logits.cols)));
    TRY(ffk_stream_synchronize(self->stream));
    self->position++;
    *logits = self->host_logits;
    return FFK_OK;
}

int64_t decoder_vocabulary(const decoder *self) {
    return self->embedding.rows;
}

/* ---- Weights --------------------------------------------------------------------------------- */

typedef struct name {
    char text[MAX_NAME];
} name;

/* `index` is a layer's number, or -1 outside the layers. */
static name name_of(const decoder *self, int index, const char *part, const char *kind) {
    name full;
    if (index < 0)
        snprintf(full.text, sizeof full.text, "%s.%s", part, kind);
    else
        snprintf(full.text, sizeof full.text, "%s.%d.%s.%s", self->model.names->layer, index, part,
                 kind);
    return full;
}

/* Loads the projection from x to y, with its bias if it has one, and a norm if one is named. */
static ffk_status load_linear(const decoder *self, int index, const char *part,
                              const char *norm_part, const ffk_view *x, const ffk_view *y,
                              ffk_op **op) {
    const ffk_checkpoint *checkpoint = self->model.checkpoint;
    const name weight_name = name_of(self, index, part, "weight");
    ffk_weights weights = {FFK_SIZED(ffk_weights)};
    ffk_scales scales = {FFK_SIZED(ffk_scales)};
    TRY(ffk_checkpoint_get_weights(checkpoint, weight_name.text, &weights, &scales));
    REQUIRE(weights.rows == y->cols && weights.cols == x->cols, FFK_ERROR_CORRUPT,
            "%s is %" PRId64 " x %" PRId64 "; the model's settings make it %" PRId64 " x %" PRId64,
            weight_name.text, weights.rows, weights.cols, y->cols, x->cols);

    const name bias_name = name_of(self, index, part, "bias");
    ffk_view bias = {FFK_SIZED(ffk_view)}, norm_weight = {FFK_SIZED(ffk_view)};
    if (model_has_tensor(&self->model, bias_name.text)) {
        TRY(ffk_checkpoint_get_view(checkpoint, bias_name.text, &bias));
        weights.bias = &bias;
    }
    if (norm_part) {
        const name norm_name = name_of(self, index, norm_part, "weight");
        TRY(ffk_checkpoint_get_view(checkpoint, norm_name.text, &norm_weight));
    }
    const ffk_rms_norm norm = {FFK_SIZED(ffk_rms_norm), .weight = &norm_weight,
                               .epsilon = (float)self->model.norm_epsilon};
    const ffk_quantization groups = {FFK_SIZED(ffk_quantization), .type = FFK_TYPE_I8,
                                     .group_size = 32};
    const bool rounds = self->quantize_activations && ffk_type_describe(weights.type)->is_block;
    const ffk_op_options options = {FFK_SIZED(ffk_op_options), .norm = norm_part ? &norm : NULL,
                                    .quantize_input = rounds ? &groups : NULL};
    const ffk_linear_desc desc = {FFK_SIZED(ffk_linear_desc), .up = &weights, .options = &options};
    TRY(ffk_linear_create(self->stream, &desc, op));
    return ffk_op_prepare(*op, self->stream, 1);
}

static ffk_status load_layer(const decoder *self, int index, layer *ops) {
    const tensor_names *names = self->model.names;
    for (int part = 0; part < 3; part++)
        TRY(load_linear(self, index, names->qkv[part], names->attention_norm, &self->x,
                        &self->qkv[part], &ops->qkv[part]));
    TRY(load_linear(self, index, names->attention_output, NULL, &self->attended, &self->x,
                    &ops->attention_output));
    const ffk_load_options options = {FFK_SIZED(ffk_load_options), .norm = true,
                                      .quantize_activations = self->quantize_activations};
    TRY(ffk_checkpoint_load_layer(self->model.checkpoint, self->stream, index, &options,
                                  &ops->ffn));
    return ffk_op_prepare(ops->ffn, self->stream, 1);
}

static ffk_status load_ops(decoder *self) {
    const tensor_names *names = self->model.names;
    self->layers = calloc((size_t)self->model.layers, sizeof *self->layers);
    REQUIRE(self->layers, FFK_ERROR_OUT_OF_MEMORY, "no memory for %d layers", self->model.layers);
    for (int index = 0; index < self->model.layers; index++)
        TRY(load_layer(self, index, &self->layers[index]));
    return load_linear(self, -1, self->model.tied ? names->embedding : names->head,
                       names->final_norm, &self->x, &self->logits, &self->head);
}

static ffk_status find_embedding(decoder *self) {
    const name full = name_of(self, -1, self->model.names->embedding, "weight");
    ffk_weights *table = &self->embedding;
    *table = (ffk_weights){FFK_SIZED(ffk_weights)};
    TRY(ffk_checkpoint_get_weights(self->model.checkpoint, full.text, table, NULL));
    REQUIRE(table->cols == self->model.hidden, FFK_ERROR_CORRUPT,
            "%s has %" PRId64 " columns; the model's settings make it %d", full.text, table->cols,
            self->model.hidden);
    REQUIRE(!table->global_scale, FFK_ERROR_UNSUPPORTED,
            "%s has a global scale, which this example does not apply", full.text);
    return FFK_OK;
}

/* ---- Memory ---------------------------------------------------------------------------------- */

/* NULL if there is no memory; ffk_last_error() then says so. */
static void *allocate(decoder *self, ffk_memory memory, size_t bytes) {
    ffk_buffer **buffer = &self->buffers[self->buffer_count++];
    return ffk_buffer_create(self->context, memory, bytes, buffer) ? NULL
                                                                   : ffk_buffer_data(*buffer);
}

static ffk_view row_at(void *data, ffk_type type, int64_t cols) {
    return (ffk_view){FFK_SIZED(ffk_view), .data = data, .type = type, .rows = 1, .cols = cols};
}

static ffk_view allocate_row(decoder *self, ffk_type type, int64_t cols) {
    return row_at(allocate(self, FFK_MEMORY_DEVICE, bytes_of(type, cols)), type, cols);
}

static ffk_status allocate_activations(decoder *self, ffk_type type) {
    const attention_shape *shape = &self->model.attention;
    const int64_t queries = (int64_t)shape->heads * shape->head_size;
    const int64_t keys = (int64_t)shape->kv_heads * shape->head_size;
    const int64_t vocabulary = self->embedding.rows;
    char *qkv = allocate_row(self, type, attention_qkv_width(shape)).data;
    self->embedded = allocate_row(self, self->embedding.type, self->model.hidden).data;
    self->x = allocate_row(self, type, self->model.hidden);
    self->attended = allocate_row(self, type, queries);
    self->logits = allocate_row(self, FFK_TYPE_F32, vocabulary);
    self->host_logits = allocate(self, FFK_MEMORY_PINNED, bytes_of(FFK_TYPE_F32, vocabulary));
    if (!qkv || !self->embedded || !self->x.data || !self->attended.data || !self->logits.data ||
        !self->host_logits)
        return FFK_ERROR_OUT_OF_MEMORY;
    self->qkv[0] = row_at(qkv, type, queries);
    self->qkv[1] = row_at(qkv + bytes_of(type, queries), type, keys);
    self->qkv[2] = row_at(qkv + bytes_of(type, queries + keys), type, keys);
    return FFK_OK;
}

static ffk_status set_up_attention(decoder *self) {
    const attention_shape *shape = &self->model.attention;
    const size_t table_bytes = attention_rotation_bytes(shape);
    const size_t cache_bytes = attention_cache_bytes(shape);
    attention_pair *table = allocate(self, FFK_MEMORY_HOST, table_bytes);
    attention_pair *rotations = allocate(self, FFK_MEMORY_DEVICE, table_bytes);
    char *caches = allocate(self, FFK_MEMORY_DEVICE, (size_t)self->model.layers * cache_bytes);
    self->device_position = allocate(self, FFK_MEMORY_DEVICE, sizeof *self->device_position);
    if (!table || !rotations || !caches || !self->device_position)
        return FFK_ERROR_OUT_OF_MEMORY;
    for (int index = 0; index < self->model.layers; index++)
        self->layers[index].attention = (attention_args){
            .shape = *shape,
            .tokens = 1,
            .type = self->x.type,
            .qkv = self->qkv[0].data,
            .output = self->attended.data,
            .position = self->device_position,
            .rotations = rotations,
            .cache = (void *)(caches + (size_t)index * cache_bytes),
        };
    attention_fill_rotations(shape, self->model.rope_theta, table);
    return ffk_copy(self->stream, rotations, table, table_bytes);
}

/* ---- Creating and destroying ----------------------------------------------------------------- */

/* A GPU multiplies anything narrower than f32 by 16-bit activations, so they may as well be that.
 */
static ffk_status fastest_activations(const decoder *self, ffk_type *type) {
    ffk_layer_info first = {FFK_SIZED(ffk_layer_info)};
    TRY(ffk_checkpoint_get_layer_info(self->model.checkpoint, 0, NULL, &first));
    *type = self->gpu && first.up_type != FFK_TYPE_F32 ? FFK_TYPE_BF16 : FFK_TYPE_F32;
    return FFK_OK;
}

/* Attention goes to the same stream as ffk's work, and so into the same graph. */
static ffk_status record(decoder *self) {
    TRY(ffk_graph_begin(self->stream));
    const ffk_status recorded = forward(self);
    const ffk_status ended = ffk_graph_end(self->stream, recorded ? NULL : &self->graph);
    return recorded ? recorded : ended;
}

ffk_status decoder_create(ffk_context *context, const model *described, decoder_options options,
                          decoder **created) {
    decoder *self = *created = calloc(1, sizeof *self);
    REQUIRE(self, FFK_ERROR_OUT_OF_MEMORY, "no memory for a decoder");
    ffk_context_info info = {FFK_SIZED(ffk_context_info)};
    TRY(ffk_context_get_info(context, &info));
    self->model = *described;
    self->context = context;
    self->gpu = info.device == FFK_DEVICE_CUDA;
    self->quantize_activations = options.quantize_activations;
    if (self->gpu)
        TRY(attention_open_gpu(info.ordinal));
    if (options.activations == FFK_TYPE_NONE)
        TRY(fastest_activations(self, &options.activations));
    TRY(ffk_stream_create(context, &self->stream));
    TRY(find_embedding(self));
    TRY(allocate_activations(self, options.activations));
    TRY(load_ops(self));
    TRY(set_up_attention(self));
    return record(self);
}

void decoder_destroy(decoder *self) {
    if (!self)
        return;
    if (self->stream)
        (void)ffk_stream_synchronize(self->stream); /* A step that failed may have left work. */
    ffk_graph_destroy(self->graph);
    for (int index = 0; self->layers && index < self->model.layers; index++) {
        for (int part = 0; part < 3; part++)
            ffk_op_destroy(self->layers[index].qkv[part]);
        ffk_op_destroy(self->layers[index].attention_output);
        ffk_op_destroy(self->layers[index].ffn);
    }
    ffk_op_destroy(self->head);
    for (int i = 0; i < self->buffer_count; i++)
        ffk_buffer_destroy(self->buffers[i]);
    ffk_stream_destroy(self->stream);
    free(self->layers);
    free(self);
}
