#pragma once

// What `run` does on a GPU, with the emulator in the place of the launch.

#include <heed/heed.hpp>

#include "emulator/arch.hpp"
#include "emulator/grid.hpp"
#include "emulator/memory.hpp"
#include "emulator/team.hpp"
#include "emulator/warpgroup.hpp"
#include "heed/detail/gpu/common/contracts.hpp"
#include "support/mma_names.hpp"

namespace heed::test::emulator {

/// A tree behind pointers, so that one compilation of a kernel serves every variant.
template <class T, class Real, bool ReadsScore>
struct AnyTree {
  using type = T;

  template <class Tree>
  explicit AnyTree(const Tree* source)
      : tree(source),
        value([](const void* erased, const detail::Point<Real>& at) {
          return detail::value_of(*static_cast<const Tree*>(erased), at);
        }),
        bounds([](const void* erased, const detail::Box<Real>& box) {
          return detail::bounds_of(*static_cast<const Tree*>(erased), box);
        }) {}

  friend T value_of(const AnyTree& any, const detail::Point<Real>& at) {
    return any.value(any.tree, at);
  }
  friend Interval<T> bounds_of(const AnyTree& any, const detail::Box<Real>& box) {
    return any.bounds(any.tree, box);
  }

  const void* tree;
  T (*value)(const void*, const detail::Point<Real>&);
  Interval<T> (*bounds)(const void*, const detail::Box<Real>&);
};

}  // namespace heed::test::emulator

template <class T, class Real, bool ReadsScore>
inline constexpr bool heed::detail::reads<heed::test::emulator::AnyTree<T, Real, ReadsScore>,
                                          heed::detail::Input::score> = ReadsScore;

// An erased score counts as reading the key, so decode seeds its row max and prefill skips far
// tiles.
template <class T, class Real>
inline constexpr bool heed::detail::reads_key<heed::test::emulator::AnyTree<T, Real, true>> = true;

namespace heed::test::emulator {

namespace gpu = detail::gpu;

using Nvidia = gpu::Hardware<Arch, Arch, gpu::Sm80Mma>;
using Ada = gpu::Hardware<Arch, SmallScratchArch, gpu::Sm80Mma>;
using Hopper = gpu::WithWgmma<Nvidia, WarpgroupArch>;
using Tf32 = gpu::WithTf32<Nvidia>;
using Amd = gpu::Hardware<Arch, Arch, gpu::CdnaMma>;
using OtherGpu = gpu::Hardware<Arch>;

struct Options {
  Order order = Order::forward;
  BankCount* banks = nullptr;
  Reads* reads = nullptr;
  int multiprocessors = 3;  ///< for the backward pass
};

/// Stands for gpu::DeviceOf.
template <class Gpu>
struct Device : Gpu {
  using Space = Kokkos::DefaultHostExecutionSpace;

  // Forward teams run one after another, so a persistent kernel's first claims every task but the
  // second's.
  static constexpr std::int64_t wave = 2;
  static int multiprocessors(const Space&) { return wave; }
  static constexpr std::int64_t min_rows_for_skipping = 64;

  template <class Body>
  void launch(const Space&, const std::string&, const Body& body, std::int64_t teams,
              int warps = Body::warps) const {
    static_assert(gpu::Architecture<typename Body::Arch>);
    if constexpr (requires { typename Body::mma_type; }) {
      using Mma = typename Body::mma_type;
      constexpr bool is_backward = Mma::role == gpu::Role::backward;
      constexpr bool has_wgmma = requires { Mma::producer_registers; };
      if constexpr (!is_backward || !has_wgmma) static_assert(gpu::MmaTraits<Mma>);
      static_assert(Body::scratch_bytes <= (has_wgmma ? 227 : 99) << 10);
      Memory memory = memory_for<Body>(body.call.problem, gradients_of(body.call), warps);
      if constexpr (is_backward) {
        allow_workspace(memory, body.call.problem, body.call.memory);
      } else {
        memory.allow(body.call.partials, true, 2);
      }
      if constexpr (Mma::pair_bytes > 0) {
        detail::for_each_op(body.call.fused.score, [&]<class Op>([[maybe_unused]] const Op& op) {
          if constexpr (detail::is_table<Op>) memory.allow(op.info->array);
        });
      }
      run_teams(memory, body, teams, warps, has_wgmma ? Mma::mma_warps : 1,
                is_backward ? options.multiprocessors : 1);
      const Launch launch = launch_of<Body>();
      // Hopper's backward kernel has done whatever it has not left to the general ones.
      note_gpu_launch(
          launch, (is_backward && has_wgmma) || had_work(launch.kernel, memory, body.call.problem));
    } else {
      Memory memory = memory_for<Body>(body.problem, {}, warps);
      memory.allow(body.partials, false, 2);
      run_teams(memory, body, teams, warps, 1, 1);
    }
  }

  /// Prefill clears the unused rows even of the sequences that it leaves to decode, and it need not
  /// read rows that have no keys.
  static bool had_work(Kernel kernel, const Memory& memory, const detail::Problem& problem) {
    if (kernel != Kernel::prefill && kernel != Kernel::backward) return memory.has_written();
    for (std::int64_t batch = 0; kernel == Kernel::prefill && batch < problem.batches(); ++batch) {
      if (!is_decoded(problem, problem.sequence(batch)) && memory.has_written()) return true;
    }
    return memory.has_read();
  }

  template <class Real>
  static void allow_workspace(Memory& memory, const detail::Problem& problem,
                              const gpu::BackwardMemory<Real>& workspace) {
    const std::int64_t rows = problem.query_batches() * problem.heads() * problem.queries();
    constexpr std::int64_t reals = sizeof(*workspace.states) / sizeof(Real);
    memory.allow(
        detail::packed_array(reinterpret_cast<Real*>(workspace.states), {1, 1, rows, reals}));
    memory.allow(detail::packed_array(workspace.query_sums, {1, 1, rows, workspace.sum_pitch}),
                 true);
  }

  template <class Call>
  static detail::Gradients gradients_of([[maybe_unused]] const Call& call) {
    if constexpr (requires { call.gradients; }) {
      return call.gradients;
    } else {
      return {};
    }
  }

  template <class Body>
  Memory memory_for(const detail::Problem& problem, const detail::Gradients& gradients,
                    int warps) const {
    return {problem,
            gradients,
            Body::scratch_bytes,
            warps * Body::lanes,
            std::max(Body::lanes, 32),
            options.banks,
            options.reads};
  }

  template <class Body>
  void run_teams(const Memory& memory, const Body& body, std::int64_t teams, int warps,
                 int group_warps, int residents) const {
    const Grid grid{teams, warps, Body::lanes, group_warps, residents, options.order};
    grid.run(memory, [&](Team& team, Memory& own, std::int64_t index, int warp, int lane) {
      typename Body::Arch arch(team, own, warp, lane, Body::lanes);
      body(arch, index);
    });
  }

  Options options;
};

/// The GPU back end. Its kernels that are plain Kokkos run on the host. Nothing is hoisted out
/// of an erased score.
template <class Gpu, bool ErasesScore = true>
struct BackEnd {
  using Space = Kokkos::DefaultHostExecutionSpace;
  static constexpr bool reads_views = false;
  static constexpr bool sums_in_place = false;
  static constexpr int gradient_padding = 1;
  static constexpr bool widens_operands = false;

  template <class T, class Fused>
  void check(const detail::Problem& problem, const Fused& fused,
             detail::WorkspaceLease& lease) const {
    real().template check<T>(problem, fused, lease);
  }

  template <class Job, class Transforms>
  auto check(const Job& job, const Transforms& transforms, detail::WorkspaceLease& lease) const {
    return real().check(job, transforms, lease);
  }

  template <class Mask>
  void sort_lists(const detail::Problem& problem, Mask& mask, detail::WorkspaceLease& lease) const {
    real().sort_lists(problem, mask, lease);
  }

  template <class Traits, int HeadDimLimit, class Fused>
  void run(const detail::Problem& problem, const Fused& fused,
           detail::WorkspaceLease& lease) const {
    real().template run<Traits, HeadDimLimit>(problem, erased(fused), lease);
  }

  template <class Traits, int HeadDimLimit, class Fused, class Derived>
  void backward(const detail::Problem& problem, const detail::Gradients& gradients,
                const Fused& fused, const Derived& derived, detail::WorkspaceLease& lease) const {
    real().template backward<Traits, HeadDimLimit>(problem, gradients, erased(fused), derived,
                                                   lease);
  }

  template <class Real, class Transforms>
  void transform(const detail::OperandJob& job, const Transforms& transforms) const {
    real().template transform<Real>(job, transforms);
  }

  gpu::BackEndOn<Space, Device<Gpu>> real() const { return {space, {{}, options}}; }

  template <class Fused>
  static auto erased(const Fused& fused) {
    using Real = typename Fused::Real;
    constexpr bool mask_reads_score = detail::reads<decltype(fused.mask), detail::Input::score>;
    const auto masked = [&] {
      if constexpr (detail::reads_list<decltype(fused.mask)>) {
        return fused;  // its type chooses the kernels
      } else {
        return fused.with_mask(AnyTree<bool, Real, mask_reads_score>(&fused.mask));
      }
    }();
    if constexpr (ErasesScore && Fused::changes_scores) {
      return masked.with_score(AnyTree<Real, Real, true>(&fused.score));
    } else {
      return masked;
    }
  }

  Options options;
  Space space;
};

template <class Gpu, bool ErasesScore = true, class Piped, class Out>
void emulate(const Piped& pipeline, const Out& out, const Options& options = {}) {
  detail::run_on(BackEnd<Gpu, ErasesScore>{options, {}}, detail::pipeline_of(pipeline), out,
                 nullptr);
}

}  // namespace heed::test::emulator
