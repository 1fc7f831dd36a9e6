#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "heed/detail/core/backward/gradients.hpp"
#include "heed/detail/cpu/kernel.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"

namespace heed::detail::cpu {

/// One look-up in a table that has a gradient, with its types erased.
template <class Real>
struct TableFunction {
  Flow flow = Flow::score;
  Dependence entry = Dependence::pair;  ///< what the index of the entry depends on
  TileFunction<Real> factor;            ///< the derivative with respect to the entry; empty if 1
  const void* read = nullptr;           ///< null if the gradient is not wanted
  /// Adds to the table's gradient one term for each pair of `line`, a single row or column of a
  /// tile. `scores` may be null unless the entry depends on the pair.
  void (*add)(const void* read, const Region& line, const Real* terms,
              const Real* scores) = nullptr;
};

/// A Derivative with its types erased, for the backward kernel.
template <class Real>
struct DerivativeFunctions {
  TileFunction<Real> score;       ///< d(final score) / d(raw score); empty if it is 1
  TileFunction<Real> value_term;  ///< adds the value term's share to dP; empty if there is none
  std::span<const TableFunction<Real>> tables;
};

struct TaskProgress;

/// The kernel of one call of `backward`. It is launched as a PrefillKernel is. It writes dQ, and
/// adds to dK, dV and the gradients of tables.
template <class Real>
class BackwardKernel {
 public:
  BackwardKernel(const Problem& problem, const Gradients& gradients,
                 const FormulaFunctions<Real>& functions,
                 const DerivativeFunctions<Real>& derivative, int threads);

  int workers() const { return workers_; }
  std::size_t scratch_bytes() const;
  std::int64_t shared_bytes() const;
  void share(std::byte* memory);
  void work(void* memory);

 private:
  const Problem& problem_;
  const Gradients& gradients_;
  const FormulaFunctions<Real>& functions_;
  const DerivativeFunctions<Real>& derivative_;
  Plan plan_;
  int workers_;
  TaskProgress* progress_ = nullptr;
  TaskCounter next_task_{0};
};

extern template class BackwardKernel<float>;
extern template class BackwardKernel<double>;

}  // namespace heed::detail::cpu
