#pragma once

// What `run` does on a GPU, with the emulator in the place of the launch.

#include <heed/heed.hpp>

#include "emulator/arch.hpp"
#include "emulator/memory.hpp"
#include "emulator/team.hpp"
#include "emulator/warpgroup.hpp"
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

// An erased score counts as reading the key, so that decode seeds its row max.
template <class T, class Real>
inline constexpr bool heed::detail::reads_key<heed::test::emulator::AnyTree<T, Real, true>> = true;

namespace heed::test::emulator {

namespace gpu = detail::gpu;

using Nvidia = gpu::Hardware<Arch, Arch, gpu::Sm80Mma>;
using Hopper = gpu::HopperHardware<Arch, Arch, WarpgroupArch>;
using Amd = gpu::Hardware<Arch, Arch, gpu::CdnaMma>;
using OtherGpu = gpu::Hardware<Arch>;

struct Options {
  Order order = Order::forward;
  BankCount* banks = nullptr;
  Reads* reads = nullptr;
};

/// Stands for gpu::DeviceOf.
template <class Gpu>
struct Device : Gpu {
  using Space = Kokkos::DefaultHostExecutionSpace;

  template <class Mma, class Body>
  void launch(const Space&, const std::string&, const Body& body, std::int64_t tasks,
              int warps = Mma::warps) const {
    if constexpr (requires { body.call; }) {
      run_teams<Mma>(body.call.problem, body.call.gradients, tasks, warps, body);
    } else {
      run_teams<Mma>(body.problem, {}, tasks, warps * Mma::slices, body);
    }
  }

  /// The first team claims every task but the second's own.
  template <class Mma, class Traits, class Fused>
  void launch_warp_specialised(const Space&, const std::string&, const detail::Problem& problem,
                               const Fused& fused, detail::WorkspaceLease&) const {
    const std::int64_t tasks = gpu::task_count(problem, Mma::warps * Mma::warp_rows);
    const std::int64_t teams = std::min<std::int64_t>(tasks, 2);
    unsigned long long claimed = 0;
    run_teams<Mma>(problem, {}, teams, Mma::warps + Mma::mma_warps,
                   [&](typename Mma::arch_type& arch, std::int64_t index) {
                     gpu::run_warp_specialised<Mma, Traits>(
                         arch, problem, fused, {index, teams, tasks > teams ? &claimed : nullptr});
                   });
  }

  template <class Mma, class Body>
  void run_teams(const detail::Problem& problem, const detail::Gradients& gradients,
                 std::int64_t teams, int warps, const Body& body) const {
    constexpr int lanes = gpu::hardware_lanes<Mma>;
    Memory memory(problem, gradients, gpu::ScratchLayout<Mma>::bytes, warps * lanes,
                  std::max(lanes, 32), options.banks, options.reads);
    Team team(warps, lanes, options.order, Mma::has_producer ? Mma::mma_warps : 1);
    for (std::int64_t index = 0; index < teams; ++index) {
      memory.reset();
      const auto run_lane = [&](int warp, int lane) {
        typename Mma::arch_type arch(team, memory, warp, lane, lanes);
        body(arch, index);
      };
      team.run(run_lane, [&] { memory.count_conflicts(); });
    }
    // Prefill clears the unused rows even of the sequences that it leaves to decode.
    note_gpu_launch(launch_of<Mma>(),
                    Mma::role == gpu::Role::decode ? memory.has_written() : memory.has_read());
  }

  Options options;
};

/// The GPU back end. Its kernels that are plain Kokkos run on the host. An erased score takes no
/// rows of distances.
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
    const auto masked = fused.with_mask(AnyTree<bool, Real, mask_reads_score>(&fused.mask));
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
