#include "backend/catalogue.hpp"
#include "backend/cpu.hpp"
#include "backend/subjects.hpp"
#include "support/dot_product.hpp"

namespace heed::test {
namespace {

/// Each subject, and those in bfloat16 once more with a dot product.
std::vector<Subject> and_in_pairs(const std::vector<Subject>& subjects) {
  std::vector<Subject> all = subjects;
  for (Subject subject : subjects) {
    if (subject.element != bfloat16_format || subject.stop != Stop::output) continue;
    subject.in_pairs = true;
    subject.run = [run = subject.run](const Trial& trial) {
      const WithDotProduct in_use;
      return run(trial);
    };
    all.push_back(subject);
  }
  return all;
}

#if defined(HEED_TEST_SANITIZED)
constexpr std::size_t step = 2;  // as such a build is slow to compile
#else
constexpr std::size_t step = 1;
#endif

[[maybe_unused]] const bool added_cpu_forms =
    add_subjects(and_in_pairs(subjects_of<Cpu, variants::EveryForm, 0, step>()));

}  // namespace
}  // namespace heed::test
