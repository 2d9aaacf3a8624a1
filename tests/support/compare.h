// Checks of a result. Each asks "is it right?", so NaN fails, and names the first bad element.
#pragma once

#include "tests/support/reference.h"

#include <gtest/gtest.h>

namespace ffk_test {

using testing::AssertionResult;

AssertionResult within_bounds(const Matrix &got, const Expected &expected);

// The relative L2 error of every row is at most `limit`.
AssertionResult rows_within(const Matrix &got, const Expected &expected, double limit);

// Every element is within `relative` of `value`.
AssertionResult all_near(const Matrix &got, double value, double relative);

// Scales are compared too. Where `want` holds a NaN, any NaN will do.
AssertionResult same_bits(const Matrix &got, const Matrix &want);

// The call returned `want`, and ffk_last_error() holds each of the space-separated `words`.
AssertionResult refused(ffk_status got, ffk_status want, const std::string &words);

} // namespace ffk_test
