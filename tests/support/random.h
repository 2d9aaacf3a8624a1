// Seeded data that is the same with every compiler and any number of threads.
#pragma once

#include "tests/support/matrix.h"

#include <initializer_list>

namespace ffk_test {

class Random {
  public:
    explicit Random(uint64_t seed) : state_(seed) {}

    uint64_t next();
    int64_t between(int64_t lowest, int64_t highest); // Both ends included.
    bool one_in(int64_t odds) { return between(1, odds) == 1; }
    double uniform(double lowest, double highest);
    double gaussian();

    template <typename T> T pick(std::initializer_list<T> choices) {
        return choices.begin()[next() % choices.size()];
    }
    template <typename Choices> typename Choices::value_type pick(const Choices &choices) {
        return choices[next() % choices.size()];
    }

    // With a type of NONE these give no matrix.
    Matrix gaussian(ffk_type type, int64_t rows, int64_t cols, double deviation = 1);
    Matrix uniform(ffk_type type, int64_t rows, int64_t cols, double lowest, double highest);

    // Any bits at all, so NaN and infinity too.
    Matrix bytes(ffk_type type, int64_t rows, int64_t cols);

    // Gaussian values in any weight type. An 8-bit type gets codes that span its range, and scales
    // that differ enough for a neighbour's to be noticed. A block format gets random codes, and
    // such scales of either sign.
    Matrix scaled(ffk_type type, int64_t rows, int64_t cols, double deviation, Blocks blocks = {},
                  ffk_type scale_type = F32);

  private:
    uint64_t state_;
};

} // namespace ffk_test
