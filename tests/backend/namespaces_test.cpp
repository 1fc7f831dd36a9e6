// Heed's functions beside those of the same name in std, Kokkos and the C library.

#include <gtest/gtest.h>
#include <math.h>    // NOLINT(modernize-deprecated-headers): it puts the names in the global scope.
#include <stdlib.h>  // NOLINT(modernize-deprecated-headers)

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cmath>
#include <heed/heed.hpp>

using namespace std;
using namespace heed;
using namespace heed::placeholders;

namespace {

TEST(Namespaces, PlainNumbersStillPickTheUsualFunctions) {
  static_assert(is_same_v<decltype(exp(1.0)), double>);
  static_assert(is_same_v<decltype(abs(-1)), int>);
  EXPECT_EQ(floor(2.5) + sqrt(4.0) + abs(-1), 5);
}

/// A function of the user's, with the name of one inside Heed.
template <class View>
int array_of(const View&) {
  return 1;
}

TEST(Namespaces, TwoByteElementsDoNotExposeHeedsInternals) {
  EXPECT_EQ(array_of(Tensor<float16>()) + array_of(Tensor<bfloat16>()), 2);
}

// In here, calls on plain numbers are ambiguous between Kokkos and the C library. nvcc appends such
// calls to every file, so the directive must not reach the global scope.
namespace beside_kokkos {

using namespace Kokkos;

/// The score that `expression` makes of 0.25, for a query at position 3 and a key at position 1.
float value_of(const auto& expression) {
  const View<float**, HostSpace> scores("scores", 1, 1);
  const View<float**, HostSpace> out("out", 1, 1);
  scores(0, 0) = 0.25f;
  run_reference(Scores(scores).query_offset(3).key_offset(1) | Modify(expression), out);
  fence();
  return out(0, 0);
}

TEST(Namespaces, ExpressionsPickHeedsFunctions) {
  EXPECT_FLOAT_EQ(value_of(abs(-score) + floor(score + 1) + sqrt(score) + exp(score) + log(score) +
                           tanh(score) + sin(score) + cos(score)),
                  0.25 + 1 + 0.5 + std::exp(0.25) + std::log(0.25) + std::tanh(0.25) +
                      std::sin(0.25) + std::cos(0.25));
}

TEST(Namespaces, PowersPickHeedsFunctions) {
  EXPECT_FLOAT_EQ(value_of(pow(score, 2) + pow(score, score) + exp2(score) + log2(score) +
                           log1p(score) + erf(score)),
                  0.0625 + std::sqrt(0.5) + std::exp2(0.25) - 2 + std::log(1.25) + std::erf(0.25));
}

TEST(Namespaces, OperandsOfOneTypePickHeedsExtrema) {
  // With these, std's and Kokkos's templates match exactly too.
  const auto low = q_pos - 2;
  const auto middle = q_pos - 1;
  auto high = q_pos - 0;
  EXPECT_EQ(value_of(1000 * min(middle, high) + 100 * max(low, high) +
                     10 * clamp(high, low, middle) + min(k_pos - 0, k_pos - 1)),
            2320);
}

TEST(Namespaces, AViewInAnExpressionDoesNotDrawInKokkossExtrema) {
  const View<float*, HostSpace> table("table", 2);
  table(1) = 7;
  EXPECT_EQ(value_of(max(lookup(table, k_pos - 1), lookup(table, k_pos - 0))), 7);
}

}  // namespace beside_kokkos
}  // namespace
