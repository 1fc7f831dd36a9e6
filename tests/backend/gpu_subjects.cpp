// A real GPU under the laws. Its kernels are slow to compile, so this file is built once for each
// part of the catalogue.

#include <Kokkos_Core.hpp>

#include "backend/catalogue.hpp"
#include "backend/subjects.hpp"

namespace heed::test {
namespace {

struct Gpu {
  static constexpr std::string_view name = "gpu";

  static void run(const Trial&, const auto& pipeline, const auto& out) {
    const Kokkos::DefaultExecutionSpace space;
    heed::run(space, pipeline, out);
    space.fence();
  }
};

template <class List>
void add_part() {
  for (const Subject& subject : subjects_of<Gpu, List, HEED_TEST_PART, HEED_TEST_PARTS>()) {
    const auto is_same = [&](const Subject& other) { return other.name() == subject.name(); };
    if (std::ranges::none_of(gpu_subjects(), is_same)) gpu_subjects().push_back(subject);
  }
}

// The variants are in 16 bits, to reach the matrix cores.
const bool added =
    (add_part<variants::EveryVariant<float16>>(), add_part<variants::EveryForm>(), true);

}  // namespace
}  // namespace heed::test
