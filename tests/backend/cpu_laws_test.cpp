// What holds for every pipeline on the CPU back end in particular.

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cfenv>
#include <cstdint>
#include <heed/instruction_set.hpp>
#include <limits>

#include "backend/subjects.hpp"

namespace heed::test {
namespace {

using CpuLaw = SubjectTest;

/// Makes Highway dispatch to one target for as long as it lives.
class OnlyTarget {
 public:
  explicit OnlyTarget(std::int64_t target) { choose(target); }
  ~OnlyTarget() { choose(0); }
  OnlyTarget(const OnlyTarget&) = delete;
  OnlyTarget& operator=(const OnlyTarget&) = delete;

 private:
  static void choose(std::int64_t targets) {
    hwy::SetSupportedTargetsForTest(targets);
    hwy::GetChosenTarget().Update(hwy::SupportedTargets());
  }
};

TEST_P(CpuLaw, IsAccurateOnEveryHighwayTarget) {
  auto targets = hwy::SupportedAndGeneratedTargets();
  std::erase(targets, HWY_SSSE3);  // which the library is not compiled for
  ASSERT_FALSE(targets.empty());
  for (const std::int64_t target : targets) {
    const OnlyTarget only(target);
    ASSERT_STREQ(cpu_instruction_set(), hwy::TargetName(target));
    for (int n = 0; n < 2; ++n)
      ASSERT_TRUE(runs_accurately(subject, random_trial(subject, random)))
          << hwy::TargetName(target);
  }
}

/// The rounding direction, and how subnormals are treated as results and as operands.
struct FloatingPointMode {
  int rounding;
  bool makes_subnormals;
  bool reads_subnormals;

  static FloatingPointMode current() {
    const volatile float least_normal = std::numeric_limits<float>::min();
    const volatile float subnormal = std::numeric_limits<float>::denorm_min();
    return {std::fegetround(), least_normal / 2 != 0, subnormal * 0x1p30f != 0};
  }

  bool operator==(const FloatingPointMode&) const = default;
};

TEST_P(CpuLaw, LeavesTheFloatingPointModeAsItWas) {
  const Trial trial = make_trial(subject, {1, 4, 2, 30, 140, 4, 4}, random);
  for (const int rounding : {FE_TOWARDZERO, FE_TONEAREST}) {
    std::fesetround(rounding);
    subject.run(trial);
    EXPECT_EQ(FloatingPointMode::current(), (FloatingPointMode{rounding, true, true}));
  }

#ifdef _OPENMP
  // The pool's threads go on to run the caller's own kernels.
  int changed = 0;
#pragma omp parallel num_threads(trial.threads) reduction(+ : changed)
  if (FloatingPointMode::current() != FloatingPointMode{FE_TONEAREST, true, true}) ++changed;
  EXPECT_EQ(changed, 0);
#endif
}

bool is_cpu(const Subject& subject) { return subject.backend == "cpu"; }

INSTANTIATE_TEST_SUITE_P(All, CpuLaw, testing::ValuesIn(subjects_where(is_cpu)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace heed::test
