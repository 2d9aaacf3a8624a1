/* What runs when no model is named: one small layer of Qwen2-MoE, the same on every rank. */
#ifndef SHARDED_SEEDED_MODEL_H
#define SHARDED_SEEDED_MODEL_H

#include <ffk/checkpoint.h>

/* From -1 to 1. */
float seeded_value(uint64_t index);

/* The writer holds the file, so destroy it after closing the model. */
ffk_status seeded_model_open(ffk_writer **writer, ffk_checkpoint **model);

#endif
