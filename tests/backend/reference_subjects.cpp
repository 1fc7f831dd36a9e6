#include "backend/catalogue.hpp"
#include "backend/subjects.hpp"

namespace heed::test {
namespace {

struct Reference {
  static constexpr std::string_view name = "reference";

  static void run(const Trial&, const auto& pipeline, const auto& out) {
    run_reference(pipeline, out);
    Kokkos::fence();
  }
};

// The reference evaluator has one path for all variants, so a few of them stand for the catalogue.
std::vector<Subject> reference_subjects() {
  using namespace variants;
  return {
      make_subject<Reference, Embedded, double>(),
      make_subject<Reference, Shaw>(),
      make_subject<Reference, Dense, float, Stop::weights, Source::given>(),
#if !defined(HEED_TEST_SANITIZED)
      make_subject<Reference, Dense, double>(),
      make_subject<Reference, Separable, float, Stop::output, Source::product, double>(),
      make_subject<Reference, CausalAlibi, bfloat16>(),
      make_subject<Reference, RotaryWithSinks>(),
      make_subject<Reference, SigmoidAlibi>(),
      make_subject<Reference, Streaming, float, Stop::scores>(),
#endif
  };
}

[[maybe_unused]] const bool added_reference = add_subjects(reference_subjects());

}  // namespace
}  // namespace heed::test
