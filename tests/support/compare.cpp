#include "tests/support/compare.h"

#include "tests/support/text.h"

#include <cmath>
#include <sstream>

namespace ffk_test {
namespace {

using testing::AssertionFailure;
using testing::AssertionSuccess;

template <typename IsRight, typename Describe>
AssertionResult every_element(const Matrix &got, int64_t rows, int64_t cols, IsRight is_right,
                              Describe describe_wanted) {
    if (got.rows != rows || got.cols != cols)
        return AssertionFailure() << text("got [%ld, %ld], not [%ld, %ld]", got.rows, got.cols,
                                          rows, cols);
    int64_t wrong = 0;
    std::string first;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0; col < cols; col++)
            if (!is_right(row, col) && wrong++ == 0)
                first = text("(%ld, %ld) is %.9g (0x%x), not %s", row, col, got.at(row, col),
                             got.bits(row, col), describe_wanted(row, col).c_str());
    if (wrong == 0)
        return AssertionSuccess();
    return AssertionFailure() << text("%ld of %ld wrong: ", wrong, rows * cols) << first;
}

} // namespace

AssertionResult within_bounds(const Matrix &got, const Expected &expected) {
    const auto is_right = [&](int64_t row, int64_t col) {
        const int64_t i = row * expected.cols + col;
        return std::fabs(got.at(row, col) - expected.values[i]) <= expected.bounds[i] &&
               std::isfinite(expected.bounds[i]);
    };
    return every_element(got, expected.rows, expected.cols, is_right, [&](int64_t r, int64_t c) {
        const int64_t i = r * expected.cols + c;
        return text("%.9g +- %.3g", expected.values[i], expected.bounds[i]);
    });
}

AssertionResult rows_within(const Matrix &got, const Expected &expected, double limit) {
    for (int64_t row = 0; row < expected.rows; row++) {
        double error = 0, norm = 0;
        for (int64_t col = 0; col < expected.cols; col++) {
            const double want = expected.values[row * expected.cols + col];
            error += (got.at(row, col) - want) * (got.at(row, col) - want);
            norm += want * want;
        }
        const double relative = std::sqrt(error / norm);
        if (!(relative <= limit))
            return AssertionFailure()
                   << text("row %ld has a relative error of %.3g, over %g", row, relative, limit);
    }
    return AssertionSuccess();
}

AssertionResult all_near(const Matrix &got, double value, double relative) {
    const double bound = relative * std::fabs(value);
    return every_element(
        got, got.rows, got.cols,
        [&](int64_t row, int64_t col) { return std::fabs(got.at(row, col) - value) <= bound; },
        [&](int64_t, int64_t) { return text("%.9g +- %.3g", value, bound); });
}

AssertionResult same_bits(const Matrix &got, const Matrix &want) {
    if (got.type != want.type || !got.scales != !want.scales)
        return AssertionFailure() << "the types differ, or only one has scales";
    if (want.scales)
        if (AssertionResult scales = same_bits(*got.scales, *want.scales); !scales)
            return scales << ", in the scales";
    if (got.cols == want.cols && got.bytes == want.bytes)
        return AssertionSuccess();
    const auto is_right = [&](int64_t row, int64_t col) {
        return got.bits(row, col) == want.bits(row, col) ||
               (std::isnan(got.at(row, col)) && std::isnan(want.at(row, col)));
    };
    return every_element(got, want.rows, want.cols, is_right, [&](int64_t row, int64_t col) {
        return text("%.9g (0x%x)", want.at(row, col), want.bits(row, col));
    });
}

AssertionResult refused(ffk_status got, ffk_status want, const std::string &words) {
    const std::string message = got == FFK_OK ? "" : ffk_last_error();
    if (got != want)
        return AssertionFailure() << text("the status is \"%s\", not \"%s\". %s",
                                          ffk_status_name(got), ffk_status_name(want),
                                          message.c_str());
    std::istringstream list(words);
    for (std::string word; list >> word;)
        if (!contains(message, word))
            return AssertionFailure()
                   << text("\"%s\" does not mention \"%s\"", message.c_str(), word.c_str());
    // So that the next refusal cannot pass on this one's message.
    ffk_set_last_error(FFK_ERROR_INVALID, "");
    return AssertionSuccess();
}

} // namespace ffk_test
