#pragma once

// To put a back end under the laws, give it a struct like Cpu (cpu.hpp), instantiate the catalogue
// for it, and add the result to `all_subjects`.

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/trial.hpp"

namespace heed::test {

std::vector<Subject> cpu_variants();
std::vector<Subject> cpu_forms();
std::vector<Subject>
emulated_subjects();  ///< The GPU kernel on the CPU; empty in a build for a GPU.
std::vector<Subject> reference_subjects();

/// Filled before `main`, if Kokkos has a GPU.
inline std::vector<Subject>& gpu_subjects() {
  static std::vector<Subject> subjects;
  return subjects;
}

inline std::vector<Subject> all_subjects() {
  std::vector<Subject> all;
  for (const auto& part :
       {cpu_variants(), cpu_forms(), gpu_subjects(), emulated_subjects(), reference_subjects()})
    all.insert(all.end(), part.begin(), part.end());
  return all;
}

inline std::vector<Subject> subjects_where(const std::function<bool(const Subject&)>& wanted) {
  std::vector<Subject> subjects = all_subjects();
  std::erase_if(subjects, std::not_fn(wanted));
  return subjects;
}

/// A test that runs on many subjects. Its name seeds its random numbers, so it draws the same ones
/// when it runs alone; `--gtest_random_seed=N` draws others.
class SubjectTest : public testing::TestWithParam<Subject> {
 protected:
  const Subject& subject = GetParam();
  Random random{testing::UnitTest::GetInstance()->current_test_info()->name() +
                std::to_string(GTEST_FLAG_GET(random_seed))};
};

}  // namespace heed::test
