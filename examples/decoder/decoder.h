/* A Llama-family model on one device: a token goes in, and the logits of the next come out. */
#ifndef DECODER_DECODER_H
#define DECODER_DECODER_H

#include "model.h"

typedef struct decoder decoder;

typedef struct decoder_options {
    ffk_type activations;      /* f32, bf16, or FFK_TYPE_NONE for the fastest on this device. */
    bool quantize_activations; /* As in ffk_load_options. */
} decoder_options;

/* The checkpoint must stay open, because embeddings are read from it as they are needed. Destroy
 * the decoder even if creation failed. */
ffk_status decoder_create(ffk_context *context, const model *described, decoder_options options,
                          decoder **created);
void decoder_destroy(decoder *self);

int64_t decoder_vocabulary(const decoder *self);

/* Takes the token at the next position. The logits, in host memory, last until the next step. */
ffk_status decoder_step(decoder *self, int64_t token, const float **logits);

#endif
