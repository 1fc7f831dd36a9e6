#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "heed/detail/core/backward/gradients.hpp"
#include "heed/detail/cpu/kernel.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"

namespace heed::detail::cpu {

/// One read of a table that has a gradient.
template <class Real>
struct TableFunction {
  Flow flow = Flow::score;
  Dependence entry = Dependence::pair;  ///< of the entry that is read
  TileFunction<Real> factor;            ///< empty if it is 1
  const void* read = nullptr;           ///< null if the gradient is not wanted
  /// Adds a term for each pair of a region that is one row or one column. `scores` may be null
  /// unless the entry depends on the pair.
  void (*add)(const void* read, const Region& line, const Real* terms,
              const Real* scores) = nullptr;
};

/// What the backward kernel knows of a Derivative.
template <class Real>
struct DerivativeFunctions {
  TileFunction<Real> score;  ///< empty if it is 1
  TileFunction<Real> value_term;
  std::span<const TableFunction<Real>> tables;
};

/// One call of `backward`. It is used as a Kernel is, and adds to the gradients of K and V.
template <class Real>
class BackwardKernel {
 public:
  BackwardKernel(const Problem& problem, const Gradients& gradients,
                 const FormulaFunctions<Real>& functions,
                 const DerivativeFunctions<Real>& derivative, int threads);

  int workers() const { return workers_; }
  std::size_t scratch_bytes() const;
  std::int64_t shared_count() const { return plan_.tasks; }
  void share(std::int64_t* memory);
  void work(void* memory);

 private:
  const Problem& problem_;
  const Gradients& gradients_;
  const FormulaFunctions<Real>& functions_;
  const DerivativeFunctions<Real>& derivative_;
  Plan plan_;
  int workers_;
  std::int64_t* progress_ = nullptr;
  std::atomic<std::int64_t> next_task_ = 0;
};

extern template class BackwardKernel<float>;
extern template class BackwardKernel<double>;

}  // namespace heed::detail::cpu
