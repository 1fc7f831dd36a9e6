#include <algorithm>

#include "backend/catalogue.hpp"
#include "backend/subjects.hpp"
#include "support/targets.hpp"

namespace heed::test {
namespace {

/// A law about thread counts is, here, one about the order in which lanes run.
template <class Gpu>
struct Emulated {
  static constexpr std::string_view name = OnEmulated<Gpu>::name;

  static void run(const Trial& trial, const auto& pipeline, const auto& out) {
    emulator::emulate<Gpu>(pipeline, out, {static_cast<emulator::Order>(trial.threads % 3)});
  }
};

/// The same, but with the score compiled into the kernels, where it is hoisted and relaxed. That is
/// slow to compile, so it is done for one head dim. Wider heads go to the widest kernels.
template <class Gpu, int HeadDim>
struct Compiled {
  static constexpr std::string_view name = OnEmulated<Gpu>::name;

  struct BackEnd : emulator::BackEnd<Gpu> {
    template <class Traits, int, class Fused>
    void run(const detail::Problem& problem, const Fused& fused,
             detail::WorkspaceLease& lease) const {
      if (std::max(problem.q.extent[3], problem.v.extent[3]) <= HeadDim) {
        emulator::BackEnd<Gpu, false>{this->options, {}}.template run<Traits, HeadDim>(
            problem, fused, lease);
      } else {
        emulator::BackEnd<Gpu>::template run<Traits, detail::max_head_dim>(problem, fused, lease);
      }
    }
  };

  static void run(const Trial& trial, const auto& pipeline, const auto& out) {
    detail::run_on(BackEnd{{{static_cast<emulator::Order>(trial.threads % 3)}, {}}},
                   detail::pipeline_of(pipeline), out, nullptr);
  }
};

using Nvidia = Emulated<emulator::Nvidia>;
using Hopper = Emulated<emulator::Hopper>;
using Amd = Emulated<emulator::Amd>;
using Portable = Emulated<emulator::OtherGpu>;

// An emulated run is slow, and the forms differ in nothing that a variant touches but the places of
// its pairs. So each variant runs on one form, and each form gets every kind of pipeline.
std::vector<Subject> emulated_subjects() {
  using namespace variants;
  return {
      make_subject<Compiled<emulator::Nvidia, 64>, Dense, float16>(),
      make_subject<Nvidia, CausalAlibi, bfloat16>(),
      make_subject<Nvidia, CausalWindow, float16>(),
      make_subject<Nvidia, Relative, float16>(),
      make_subject<Compiled<emulator::Ada, 128>, CapThenAlibi, bfloat16>(),
      make_subject<Nvidia, Logic, float16>(),
      make_subject<Nvidia, Separable, float16>(),
      make_subject<Nvidia, BucketsInChunks, float16>(),
      make_subject<Nvidia, SharedDocuments, float16>(),
      make_subject<Nvidia, Neighbours, bfloat16>(),
      make_subject<Nvidia, QkNorm, float16>(),
      make_subject<Compiled<emulator::Nvidia, 64>, RotaryWithSinks, float16>(),
      make_subject<Compiled<emulator::Nvidia, 64>, Shaw, bfloat16>(),
      make_subject<Compiled<emulator::Nvidia, 64>, Selected, bfloat16>(),
      make_subject<Nvidia, Streaming, float16, Stop::weights>(),
      make_subject<Nvidia, CausalAlibi, bfloat16, Stop::scores>(),
      make_subject<Nvidia, Dense, bfloat16, Stop::output, Source::given, float>(),

      make_subject<Hopper, Plain, float16>(),
      make_subject<Hopper, CausalDocuments, float16>(),
      make_subject<Compiled<emulator::Hopper, 64>, AlibiThenCap, float16>(),
      make_subject<Compiled<emulator::Hopper, 128>, CausalAlibi, bfloat16>(),
      make_subject<Compiled<emulator::Hopper, 64>, Dense, bfloat16>(),
      make_subject<Hopper, Blocks, float16>(),
      make_subject<Compiled<emulator::Hopper, 64>, RotaryWithSinks, float16>(),
      make_subject<Compiled<emulator::Hopper, 64>, Shaw, bfloat16>(),

      make_subject<Compiled<emulator::Tf32, 64>, Dense>(),
      make_subject<Compiled<emulator::Tf32, 128>, CausalAlibi>(),

      make_subject<Compiled<emulator::Amd, 64>, Dense, bfloat16>(),
      make_subject<Amd, CausalAlibi, float16>(),
      make_subject<Amd, Causal, bfloat16>(),
      make_subject<Amd, Window, bfloat16>(),
      make_subject<Amd, CrossDocuments, bfloat16>(),
      make_subject<Amd, SharedRelative, float16>(),
      make_subject<Amd, MasksThenCap, bfloat16>(),
      make_subject<Amd, Dilated, bfloat16>(),
      make_subject<Amd, PastTable, float16>(),
      make_subject<Amd, OwnFunction, float16>(),
      make_subject<Amd, DilatedBuckets, bfloat16>(),
      make_subject<Compiled<emulator::Amd, 64>, Embedded, bfloat16>(),
      make_subject<Compiled<emulator::Amd, 64>, SelectedOrWindow, float16>(),
      make_subject<Amd, SigmoidAlibi, float16>(),
      make_subject<Amd, Streaming, float16, Stop::scores>(),
      make_subject<Amd, Dense, bfloat16, Stop::weights, Source::given>(),

      make_subject<Portable, Dense>(),
      make_subject<Portable, CausalAlibi, double>(),
      make_subject<Portable, Alibi, float16>(),
      make_subject<Portable, Functions>(),
      make_subject<Portable, ReluAlibi, float, Stop::weights>(),
      make_subject<Portable, Dense, float, Stop::weights>(),
      make_subject<Portable, Dense, double, Stop::scores>(),
      make_subject<Portable, CausalAlibi, float, Stop::output, Source::given>(),
      make_subject<Portable, Relative, float, Stop::scores, Source::given>(),
      make_subject<Portable, Window, float16, Stop::scores, Source::given, float>(),
  };
}

[[maybe_unused]] const bool added_emulated = add_subjects(emulated_subjects());

}  // namespace
}  // namespace heed::test
