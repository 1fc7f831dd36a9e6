// Stages written as the built-in ones are: they check their arguments, and two act on operands.

#include <Kokkos_Random.hpp>
#include <cstdio>
#include <heed/heed.hpp>

using namespace heed;
using namespace heed::placeholders;

// Each value gains a learned vector for its key's place in a period.
template <class Table>
auto PeriodicValues(const Table& table) {
  if constexpr (authoring::FloatingView<Table, 2>) {
    const int period = authoring::checked_count("PeriodicValues", "the period", table.extent(0), 1);
    return authoring::ValueTerm(named_table("PeriodicValues", "table", table), k_pos % period);
  } else {
    static_assert(authoring::never<Table>, "PeriodicValues takes a View of shape (period, D).");
    return authoring::Refused{};
  }
}

// Scales each row to length 1. On Q and K, the scores become cosines.
struct UnitLength {
  static constexpr const char* name = "unit_length";

  KOKKOS_FUNCTION static auto length(const auto& x) {
    return math::sqrt(x.sum([&](int f) { return x[f] * x[f]; }) + 1e-12F);
  }

  KOKKOS_FUNCTION static void apply(const auto& x) {
    x.for_each([&, n = length(x)](int f) { x[f] /= n; });
  }

  KOKKOS_FUNCTION static void backward(const auto& x, const auto& d) {
    const auto n = length(x);
    const auto along = x.sum([&](int f) { return d[f] * x[f]; }) / (n * n);
    x.for_each([&](int f) { d[f] = (d[f] - along * x[f]) / n; });
  }
};

// Adds a learned vector to each row.
struct AddBias {
  static constexpr const char* name = "add_bias";

  KOKKOS_FUNCTION static void apply(const auto& x, const auto& bias) {
    x.for_each([&](int f) { x[f] += bias[f]; });
  }

  KOKKOS_FUNCTION static void backward(const auto&, const auto&, const auto& d,
                                       const auto& d_bias) {
    d.for_each([&](int f) { d_bias[f] = d[f]; });
  }
};

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Tensor<float> q("q", 1, 2, 200, 32);
  const Tensor<float> k("k", 1, 2, 200, 32);
  const Tensor<float> v("v", 1, 2, 200, 32);
  const Kokkos::View<float**> table("table", 7, 32);
  const Kokkos::View<float*> bias("bias", 32);
  const Kokkos::Random_XorShift64_Pool<> random(1);
  for (const auto& x : {q, k, v}) Kokkos::fill_random(x, random, -1.F, 1.F);
  Kokkos::fill_random(table, random, -1.F, 1.F);
  Kokkos::fill_random(bias, random, -1.F, 1.F);

  const auto unit = authoring::RowStage(UnitLength{});
  const auto biased = authoring::RowStage(AddBias{}, named_table("AddBias", "bias", bias));
  const auto cosines = Scores(q | biased | unit, k | unit).scale(10);
  const Verdict verdict =
      verify(cosines | CausalMask() | Softmax() | PeriodicValues(table) | Values(v));
  std::puts(verdict.message().c_str());
  return verdict ? 0 : 1;
}
