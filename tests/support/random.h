// Seeded data that is the same with every compiler and any number of threads.
#pragma once

#include "tests/support/matrix.h"

#include <initializer_list>
#include <optional>

namespace ffk_test {

// What weights have beside their scales. A type gets those that it can have.
struct Extras {
    std::optional<ffk_zero_form> zeros;
    int global_power = 0; // 1 for a global scale that multiplies, and -1 for one that divides.
    bool group_index = false;
    // If not 0, the index shuffles groups of one size, as desc_act does, the same way for one seed.
    uint64_t shuffle = 0;

    static constexpr uint64_t no_shuffle = 1,
                              own_shuffle = 2; // Groups in order; each matrix its own.
};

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

    // Gaussian values in any weight type. A type with scales gets codes that span its range, and
    // scales that differ enough for a neighbour's to be noticed. A block format gets random codes,
    // and such scales of either sign.
    Matrix scaled(ffk_type type, int64_t rows, int64_t cols, double deviation, Blocks blocks = {},
                  ffk_type scale_type = F32, const Extras &extras = {});

  private:
    uint64_t state_;
};

} // namespace ffk_test
