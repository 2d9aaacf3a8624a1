/* Rounds a matrix of weights to 8 bits. It works in bands of rows, so that no f32 copy of the
 * matrix is ever held. Streams are the CPU's. */
#ifndef FFK_CLI_QUANTIZE_ROUNDING_H
#define FFK_CLI_QUANTIZE_ROUNDING_H

#include "cli/quantize/scheme.h"

/* A whole number of every scheme's blocks. */
enum {
    CLI_BAND_ROWS = 128
};

/* Converts the band that starts at `first_row` to the band's type, and sets band->rows. */
ffk_status cli_load_band(ffk_stream *stream, const ffk_weights *weights, int64_t first_row,
                         ffk_view *band);

/* A matrix of a float type, and what smoothing does to it before it is rounded. */
typedef struct cli_rounding_source {
    const char *name;
    ffk_weights weights;
    const float *column_factors; /* Optional: each column is multiplied by its factor. */
    const float *row_divisors;   /* Optional: rows from first_divided_row on are divided. */
    int64_t first_divided_row;
} cli_rounding_source;

/* The caller frees the data of both, even after a failure. */
typedef struct cli_rounded {
    ffk_view codes, scales;
} cli_rounded;

/* Refuses weights that are not finite. */
ffk_status cli_round_weights(ffk_stream *stream, const cli_scheme *scheme,
                             const cli_rounding_source *source, cli_rounded *rounded);

/* Describes `rows` rows of the result from `first_row` on. The weights point to `scales`. */
ffk_weights cli_rounded_rows(const cli_scheme *scheme, const cli_rounded *rounded,
                             int64_t first_row, int64_t rows, ffk_scales *scales);

/* Raises peaks[c] to the largest magnitude in column c of a matrix of a float type. NaN sticks. */
ffk_status cli_column_peaks(ffk_stream *stream, const ffk_weights *weights, float *peaks);

/* The same data as weights, which is what ffk_dequantize() converts. */
ffk_weights cli_as_weights(const ffk_view *view);

#endif
