/* The quant_methods "fp8" of DeepSeek and Qwen, "mxfp8" and "fbgemm_fp8". */
#include "checkpoint/schemes/method.h"

/* DeepSeek-V4 states it at the top of the config, and its successors beside the method. */
static bool has_fp4_experts(const ffk_scheme_request *request) {
    return ffk_says(request->settings, "expert_dtype", "fp4") ||
           ffk_says(request->config->model, "expert_dtype", "fp4");
}

ffk_status ffk_read_fp8(const ffk_scheme_request *request, ffk_scheme *scheme) {
    const json_t *settings = request->settings;
    if (request->weight->dtype.type == FFK_TYPE_I8 && has_fp4_experts(request)) {
        *scheme = (ffk_scheme){.type = FFK_TYPE_E2M1, .block_rows = 1, .block_cols = FFK_MX_GROUP};
        return ffk_expect_stored(request, "I8", NULL);
    }
    FFK_PASS(ffk_expect_stored(request, "F8_E4M3", NULL));
    scheme->type = FFK_TYPE_E4M3;
    if (ffk_json_member(settings, "weight_block_size"))
        FFK_PASS(ffk_read_scale_block(request->weight, settings, "weight_block_size", scheme));
    /* Quark can write this label too, beside its "export". Null then means no rounding. */
    const bool from_quark = ffk_json_member(settings, "export") != NULL;
    if (from_quark && !ffk_json_member(settings, "activation_scheme"))
        return FFK_OK;
    ffk_input_scheme *input = &scheme->input;
    const char *timing = ffk_json_text(settings, "activation_scheme", "dynamic");
    input->type = FFK_TYPE_E4M3;
    input->is_static = strcmp(timing, "static") == 0;
    input->group_size = input->is_static ? 0 : scheme->block_cols;
    if (!input->is_static && strcmp(timing, "dynamic") != 0)
        input->obstacle = "an activation_scheme other than static and dynamic";
    else if (!input->is_static && from_quark)
        input->obstacle = "input scales that are dynamic per tensor";
    return FFK_OK;
}

ffk_status ffk_read_mxfp8(const ffk_scheme_request *request, ffk_scheme *scheme) {
    scheme->block_rows = 1;
    scheme->block_cols = FFK_MX_GROUP;
    return ffk_read_fp8(request, scheme);
}

ffk_status ffk_read_fbgemm(const ffk_scheme_request *request, ffk_scheme *scheme) {
    *scheme = (ffk_scheme){
        .type = FFK_TYPE_E4M3,
        .block_rows = 1,
        .block_cols = FFK_WHOLE,
        .input = {.obstacle = "an upper bound on its input scales (activation_scale_ub)"}};
    return ffk_expect_stored(request, "F8_E4M3", NULL);
}
