#include "heed/dsl/error.hpp"

#include <cmath>
#include <utility>

#include "heed/detail/dsl/stages/settings.hpp"
#include "heed/detail/dsl/tree/text.hpp"
#include "heed/detail/dsl/tree/wrapping.hpp"

namespace heed::detail {

Phrase::Phrase(const char* words) : text(words) {}
Phrase::Phrase(std::string words) : text(std::move(words)) {}
Phrase::Phrase(double number) : text(number_text(number).words) {}

std::string concatenate(std::initializer_list<Phrase> phrases) {
  std::string words;
  for (const Phrase& phrase : phrases) words += phrase.text;
  return words;
}

std::string error_text(std::string_view stage, std::initializer_list<Phrase> phrases) {
  return concatenate({"heed: ", std::string(stage), ": ", concatenate(phrases)});
}

void fail(std::string_view stage, std::initializer_list<Phrase> phrases) {
  throw Error(error_text(stage, phrases));
}

int checked_count(std::string_view stage, const char* name, std::int64_t count, int least) {
  if (count < least) fail(stage, {name, " is ", count, ", expected at least ", least});
  if (!std::in_range<int>(count)) fail(stage, {name, " is ", count, ", expected less than 2^31"});
  return static_cast<int>(count);
}

double checked_scale(double scale, double largest) {
  if (std::abs(scale) <= largest) return scale;
  fail("Scores",
       {"scale is ", scale, ", expected a number that is finite in the accumulation type"});
}

void fail_wrapping(const char* stage, const Text& culprit, int bits) {
  fail(stage,
       {culprit.words, " may not fit in ", bits, " bits on these inputs, expected no overflow; ",
        bits == 32 ? "widen an operand with cast<std::int64_t>, or clamp it"
                   : "clamp an operand, or use floating point"});
}

}  // namespace heed::detail
