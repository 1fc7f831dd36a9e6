#pragma once

// To put a back end under the laws, give it a struct like Cpu (cpu.hpp), instantiate the catalogue
// for it, and give the result to `add_subjects`.

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/trial.hpp"

namespace heed::test {

/// Filled before `main`, by the files that a program links.
inline std::vector<Subject>& all_subjects() {
  static std::vector<Subject> subjects;
  return subjects;
}

/// Leaves out those whose name is taken. Returns true, to initialise a variable with.
inline bool add_subjects(const std::vector<Subject>& subjects) {
  for (const Subject& subject : subjects) {
    if (std::ranges::count(all_subjects(), subject.name(), &Subject::name) == 0)
      all_subjects().push_back(subject);
  }
  return true;
}

inline std::vector<Subject> subjects_where(const std::function<bool(const Subject&)>& wanted) {
  std::vector<Subject> subjects = all_subjects();
  std::erase_if(subjects, std::not_fn(wanted));
  return subjects;
}

/// On Hopper the decode kernel is the other NVIDIA form's.
inline bool has_own_decode(const Subject& subject) {
  return subject.source == Source::product && subject.stop == Stop::output &&
         subject.backend != "hopper";
}

/// A test that runs on many subjects.
class SubjectTest : public testing::TestWithParam<Subject> {
 protected:
  const Subject& subject = GetParam();
  Random random = random_for_this_test();
};

}  // namespace heed::test
