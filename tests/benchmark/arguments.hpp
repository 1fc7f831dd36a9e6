#pragma once

#include <string>
#include <vector>

namespace heed::test {

/// As main() gets them. They point into `words`.
inline std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size());
  for (std::string& word : words) pointers.push_back(word.data());
  return pointers;
}

}  // namespace heed::test
