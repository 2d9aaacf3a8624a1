#include "tests/support/random.h"

#include "tests/support/block_format.h"
#include "tests/support/parallel.h"

#include <cmath>

namespace ffk_test {
namespace {

template <typename Draw>
Matrix generate(uint64_t seed, ffk_type type, int64_t rows, int64_t cols, Draw draw) {
    if (type == NONE)
        return {};
    Matrix matrix(type, rows, cols);
    parallel_for(rows, cols, [&](int64_t row) {
        Random random(Random(seed + row).next());
        for (int64_t col = 0; col < cols; col++)
            matrix.set(row, col, draw(random));
    });
    return matrix;
}

Matrix scaled_blocks(Random &random, ffk_type type, int64_t rows, int64_t cols, double deviation) {
    Matrix matrix = random.bytes(type, rows, cols);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0; col < cols; col += block_values(type)) {
            const double size = random.uniform(0.2, 1.6) * deviation / block_deviation(type);
            const double scale = random.one_in(2) ? size : -size;
            set_block_scale(type, matrix.block(row, col), scale, random.uniform(0.7, 1.3));
            for (int i = 0; i < 4 && type == NVFP4; i++) // Its four scales are to differ too.
                matrix.block(row, col)[i] ^= random.between(0, 3);
        }
    return matrix;
}

Matrix scaled_codes(Random &random, ffk_type type, int64_t rows, int64_t cols, double deviation,
                    Blocks blocks, ffk_type scale_type) {
    const double code_deviation = top_code(type) / 3;
    const double scale = deviation / code_deviation;
    Matrix matrix = random.gaussian(type, rows, cols, code_deviation);
    Matrix &grid = matrix.add_scales(scale_type, blocks);
    grid = random.uniform(scale_type, grid.rows, grid.cols, 0.2 * scale, 1.6 * scale);
    return matrix;
}

// Zero points take every value, since 0 is where the forms differ.
void add_groups(Random &random, const Extras &extras, Matrix &matrix) {
    const Matrix &grid = *matrix.scales;
    if (extras.zeros) {
        matrix.zero_form = *extras.zeros;
        matrix.zeros = std::make_shared<Matrix>(random.bytes(U8, grid.rows, grid.cols));
        for (uint8_t &zero : matrix.zeros->bytes)
            zero %= 2 * middle_code(matrix.type);
    }
    if (!extras.group_index)
        return;
    matrix.group_index =
        std::make_shared<Matrix>(random.uniform(I32, 1, matrix.cols, 0, double(grid.cols)));
    Random shuffler(extras.shuffle == Extras::own_shuffle ? random.next() : extras.shuffle);
    for (int64_t col = 0; col < matrix.cols && extras.shuffle != 0; col++) {
        const int64_t other = extras.shuffle == Extras::no_shuffle ? col : shuffler.between(0, col);
        matrix.group_index->set(0, col, matrix.group_index->at(0, other));
        matrix.group_index->set(0, other, double(matrix.blocks.grid_col(col)));
    }
}

} // namespace

// SplitMix64.
uint64_t Random::next() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
}

int64_t Random::between(int64_t lowest, int64_t highest) {
    return lowest + static_cast<int64_t>(next() % (highest - lowest + 1));
}

double Random::uniform(double lowest, double highest) {
    return lowest + (highest - lowest) * 0x1p-53 * static_cast<double>(next() >> 11);
}

// The sum of six uniform values, for a fraction of the cost of the exact distribution. Its tails
// end at 4.2 deviations.
double Random::gaussian() {
    int64_t sum = 0;
    for (const uint64_t bits : {next(), next()})
        for (const int shift : {0, 21, 42})
            sum += static_cast<int64_t>((bits >> shift) & 0x1FFFFF);
    return (0x1p-21 * static_cast<double>(sum) - 3) * std::sqrt(2.0);
}

Matrix Random::gaussian(ffk_type type, int64_t rows, int64_t cols, double deviation) {
    return generate(next(), type, rows, cols,
                    [=](Random &random) { return random.gaussian() * deviation; });
}

Matrix Random::uniform(ffk_type type, int64_t rows, int64_t cols, double lowest, double highest) {
    return generate(next(), type, rows, cols,
                    [=](Random &random) { return random.uniform(lowest, highest); });
}

Matrix Random::bytes(ffk_type type, int64_t rows, int64_t cols) {
    Matrix matrix(type, rows, cols);
    for (uint8_t &byte : matrix.bytes)
        byte = static_cast<uint8_t>(next());
    return matrix;
}

Matrix Random::scaled(ffk_type type, int64_t rows, int64_t cols, double deviation, Blocks blocks,
                      ffk_type scale_type, const Extras &extras) {
    if (!is_block_type(type) && !is_byte_type(type) && !is_grouped_type(type))
        return gaussian(type, rows, cols, deviation);
    // The other scales make up for the global one, which also brings those of e4m3 into range.
    const double gain = extras.global_power ? uniform(40, 160) : 1;
    Matrix matrix = is_block_type(type) ? scaled_blocks(*this, type, rows, cols, gain * deviation)
                                        : scaled_codes(*this, type, rows, cols, gain * deviation,
                                                       blocks, scale_type);
    if (extras.global_power) {
        matrix.global_scale_divides = extras.global_power < 0;
        matrix.global_scale =
            std::make_shared<Matrix>(F32, 1, 1, std::pow(gain, -extras.global_power));
    }
    if (middle_code(type) != 0)
        add_groups(*this, extras, matrix);
    return matrix;
}

} // namespace ffk_test
