/* Products through cuBLASLt, which multiplies two plain matrices of one type and little else. */
#ifndef FFK_HOST_PLAN_CUBLASLT_H
#define FFK_HOST_PLAN_CUBLASLT_H

#include "host/plan/builder.h"

/* The pipeline that multiplies in 8 bits. False unless the activations are, or are to be, rounded
 * to the weights' type in a way that cuBLASLt can scale. */
bool ffk_cublaslt_byte_config(const ffk_facts *facts, const ffk_projection *product,
                              ffk_config *config);

/* The steps after the prepare step, if the config has one. */
void ffk_cublaslt_build(ffk_builder *builder, const ffk_projection *product,
                        const ffk_config *config);

#endif
