#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

namespace heed {

/// A mistake of value, thrown before anything is written. The message names the stage, the
/// argument, and the values found and expected.
class Error : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

namespace detail {

/// A piece of a message: words or a number.
struct Phrase {
  Phrase(const char* words);
  Phrase(std::string words);
  Phrase(double number);
  template <std::integral T>
  Phrase(T number) : text(std::to_string(number)) {}

  std::string text;
};

std::string concatenate(std::initializer_list<Phrase> phrases);

/// "heed: <stage>: <phrases>"
std::string error_text(std::string_view stage, std::initializer_list<Phrase> phrases);

/// Throws an Error with that text.
[[noreturn]] void fail(std::string_view stage, std::initializer_list<Phrase> phrases);

/// Returns an argument of a stage, or throws if it is below `least` or does not fit an int.
int checked_count(std::string_view stage, const char* name, std::int64_t count, int least);

}  // namespace detail
}  // namespace heed
