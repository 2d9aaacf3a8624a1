/* SmoothQuant: a few input channels are far larger than the rest and would set every token's
 * scale. Dividing such a channel by a factor, and multiplying its weights by the same, leaves the
 * layer's function as it was. The division is folded into whatever produces the channel. */
#ifndef FFK_CLI_QUANTIZE_SMOOTHING_H
#define FFK_CLI_QUANTIZE_SMOOTHING_H

#include "cli/session.h"

/* Each is [1, channels], and has no data where nothing was smoothed. */
typedef struct cli_smoothing {
    ffk_view input_factors;        /* f32, for the columns of gate and up. */
    ffk_view norm_weight;          /* With those folded in, in its stored type. */
    ffk_view intermediate_factors; /* f32, for the columns of down; they divide the rows of up. */
    ffk_view up_bias;              /* Divided like those rows, in its stored type. */
} cli_smoothing;

typedef struct cli_smoothing_request {
    const cli_session *cpu, *device;
    const ffk_ffn_desc *ffn;
    const ffk_rms_norm *norm; /* NULL unless the layer has a norm that feeds this FFN alone. */
    bool rescale_up;          /* The rows of up, and its bias, may be changed. */
    const ffk_view *x;        /* Recorded inputs of the FFN, from after the norm. */
    float alpha;              /* The share of a channel's range that moves to the weights. */
} cli_smoothing_request;

/* `smoothing` starts as zeros. Release it even after a failure. */
ffk_status cli_smoothing_find(const cli_smoothing_request *request, cli_smoothing *smoothing);
void cli_smoothing_release(cli_smoothing *smoothing);

#endif
