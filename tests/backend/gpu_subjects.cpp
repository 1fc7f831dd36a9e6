// A real GPU under the laws. Its kernels are slow to compile, so this file is built once for each
// part of the catalogue.

#include <Kokkos_Core.hpp>

#include "backend/catalogue.hpp"
#include "backend/subjects.hpp"

#if !defined(HEED_TEST_PART)  // as when a linter reads this file: one entry of each list
#define HEED_TEST_PART 0
#define HEED_TEST_PARTS 64
#endif

namespace heed::test {
namespace {

using Space = Kokkos::DefaultExecutionSpace;

struct Gpu {
  static constexpr std::string_view name = "gpu";

  static void run(const Trial&, const auto& pipeline, const auto& out) {
    heed::run(pipeline, out);
    Space().fence();
  }
};

/// Compiles two kernels where `run` compiles four: that of width 64 or 128, and the widest.
struct FrugalBackEnd : detail::gpu::BackEnd<Space> {
  template <class Kind, int, class Fused>
  void run(const detail::Problem& problem, const Fused& fused,
           detail::WorkspaceLease& lease) const {
    constexpr int width = HEED_TEST_PART % 2 == 0 ? 64 : 128;
    if (std::max(problem.q.extent[3], problem.v.extent[3]) <= width) {
      BackEndOn::run<Kind, width>(problem, fused, lease);
    } else {
      BackEndOn::run<Kind, detail::max_head_width>(problem, fused, lease);
    }
  }
};

struct FrugalGpu : Gpu {
  static void run(const Trial&, const auto& pipeline, const auto& out) {
    const Space space;
    detail::run_on(FrugalBackEnd{{space}}, pipeline, out, nullptr);
    space.fence();
  }
};

template <class Backend, class List>
void add_part() {
  for (const Subject& subject : subjects_of<Backend, List, HEED_TEST_PART, HEED_TEST_PARTS>()) {
    const auto is_same = [&](const Subject& other) { return other.name() == subject.name(); };
    if (std::ranges::none_of(gpu_subjects(), is_same)) gpu_subjects().push_back(subject);
  }
}

// The variants are in 16 bits, to reach the matrix cores.
const bool added = (add_part<Gpu, variants::EveryForm>(),
                    add_part<FrugalGpu, variants::EveryVariant<float16>>(), true);

}  // namespace
}  // namespace heed::test
