#pragma once

// The kernels for a mask with a list of keys (core/gather.hpp). They are launched as a
// PrefillKernel is, and take every sequence of a call, however few its queries.

#include <cstddef>
#include <cstdint>

#include "heed/detail/cpu/backward_kernel.hpp"
#include "heed/detail/cpu/kernel.hpp"
#include "heed/detail/dsl/support/key_lists.hpp"

namespace heed::detail::cpu {

/// All that these kernels know of a pipeline's stages.
template <class Real>
struct Gathering {
  FormulaFunctions<Real>& functions;  ///< for Lanes::gathered
  KeyLists lists;
  /// The mask's coverage, given bounds on whether the keys are listed.
  FunctionRef<Coverage(const Region&, Interval<bool>)> coverage;
};

/// A task is some queries of some heads that share a list and a KV head.
struct GatherPlan : Plan {
  std::int64_t group_heads = 1;  ///< that share both
  std::int64_t task_heads = 1;
  std::int64_t task_queries = 1;
  /// Whether the rows of a product may be those that name one block. If not, they are the heads of
  /// one query.
  bool by_block = false;
};

template <class Real>
class GatherKernel {
 public:
  GatherKernel(const Problem& problem, const Gathering<Real>& gathering, int threads);

  int workers() const { return workers_; }
  std::size_t scratch_bytes() const;
  KernelChoice choice() const;
  void work(void* memory);

 private:
  const Problem& problem_;
  const Gathering<Real>& gathering_;
  GatherPlan plan_;
  int workers_;
  TaskCounter next_task_{0};
};

/// The tasks of a KV head may add to several copies of dK and dV (gather/backward_plan.hpp).
struct GatherBackwardPlan : GatherPlan {
  std::int64_t rounds() const { return divide_up(copies, round_copies); }

  std::int64_t listed_keys = 0;  ///< the most that a list names
  std::int64_t kv_heads = 1;
  std::int64_t copies = 1;        ///< the most that any sequence has
  std::int64_t round_copies = 1;  ///< that are in memory at once
};

/// It writes dQ, and adds to dK, dV and the gradients of tables. It is launched once for each step.
template <class Real>
class GatherBackwardKernel {
 public:
  GatherBackwardKernel(const Problem& problem, const Gradients& gradients,
                       const Gathering<Real>& gathering,
                       const DerivativeFunctions<Real>& derivative, int threads);

  int workers() const { return workers_; }
  std::size_t scratch_bytes() const;
  std::int64_t shared_bytes() const;
  void share(std::byte* memory);
  /// Returns false after the last step. A step runs a round's tasks, or tends to the copies between
  /// two rounds.
  bool start_step();
  void work(void* memory);

 private:
  const Problem& problem_;
  const Gradients& gradients_;
  const Gathering<Real>& gathering_;
  const DerivativeFunctions<Real>& derivative_;
  GatherBackwardPlan plan_;
  int workers_;
  TaskProgress* progress_ = nullptr;
  Real* copies_ = nullptr;
  std::int64_t round_ = -1;  ///< the last that has started
  bool is_summing_ = false;  ///< whether the step is one between rounds
  TaskCounter next_task_{0};
};

extern template class GatherKernel<float>;
extern template class GatherKernel<double>;
extern template class GatherBackwardKernel<float>;
extern template class GatherBackwardKernel<double>;

}  // namespace heed::detail::cpu
