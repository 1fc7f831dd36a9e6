// Stages written as the built-in ones are: they check their arguments, and one acts on an operand.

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

// Multiplies each row of an operand by 1 + position / length.
struct Ramp : authoring::OperandStage {
  template <class Real>
  struct Transform {
    static constexpr const char* name = "ramp";

    KOKKOS_FUNCTION int groups() const { return head_dim; }
    KOKKOS_FUNCTION static authoring::Absent of_group(int) { return {}; }
    KOKKOS_FUNCTION Real of_token(const authoring::Tokens& tokens, std::int64_t row) const {
      return 1 + static_cast<Real>(authoring::position_of(tokens, row)) / length;
    }

    template <class Entries>
    KOKKOS_FUNCTION static void apply(const Entries& x, int f, authoring::Absent, Real factor) {
      x.set(f, x.get(f) * factor);
    }

    Transform transposed() const { return *this; }

    int head_dim;
    Real length;
  };

  template <class Space>
  static constexpr bool within_reach = true;
  static constexpr bool reads_offset = true;

  explicit Ramp(int positions) : length(authoring::checked_count("Ramp", "length", positions, 1)) {}

  static void check(const authoring::OperandUse&) {}

  template <class Real>
  Transform<Real> lower(std::int64_t head_dim) const {
    return {static_cast<int>(head_dim), static_cast<Real>(length)};
  }

  int length;
};

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Tensor<float> q("q", 1, 2, 200, 32);
  const Tensor<float> k("k", 1, 2, 200, 32);
  const Tensor<float> v("v", 1, 2, 200, 32);
  const Kokkos::View<float**> table("table", 7, 32);
  const Kokkos::Random_XorShift64_Pool<> random(1);
  for (const auto& x : {q, k, v}) Kokkos::fill_random(x, random, -1.F, 1.F);
  Kokkos::fill_random(table, random, -1.F, 1.F);

  const Verdict verdict = verify(Scores(q | Ramp(200), k) | CausalMask() | Softmax() |
                                 PeriodicValues(table) | Values(v));
  std::puts(verdict.message().c_str());
  return verdict ? 0 : 1;
}
