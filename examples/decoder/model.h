/* What a checkpoint says about its model, whichever kind of file it is. */
#ifndef DECODER_MODEL_H
#define DECODER_MODEL_H

#include "attention/attention.h"

#include <ffk/checkpoint.h>

/* Tensors are called <name>.weight and <name>.bias; those of a layer, <layer>.<number>.<name>. */
typedef struct tensor_names {
    const char *embedding, *final_norm, *head;
    const char *layer, *attention_norm, *qkv[3], *attention_output;
} tensor_names;

typedef struct model {
    const ffk_checkpoint *checkpoint;
    const tensor_names *names;
    int layers, hidden;
    attention_shape attention;
    double rope_theta, norm_epsilon;
    bool tied; /* The embedding is the head too. */
} model;

/* Refuses, by name, any setting that the decoder would otherwise get wrong within `positions`. */
ffk_status model_describe(const ffk_checkpoint *checkpoint, int positions, model *self);

bool model_has_tensor(const model *self, const char *name);

#endif
