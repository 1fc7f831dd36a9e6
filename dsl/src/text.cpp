#include "heed/detail/dsl/tree/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "heed/detail/dsl/ops/table.hpp"

namespace heed::detail {
namespace {

constexpr std::array<std::pair<std::string_view, Binding>, 18> infix_operators{{
    {"&", Binding::bitwise},
    {"|", Binding::bitwise},
    {"^", Binding::bitwise},
    {"<<", Binding::bitwise},
    {">>", Binding::bitwise},
    {"||", Binding::disjunction},
    {"&&", Binding::conjunction},
    {"==", Binding::equality},
    {"!=", Binding::equality},
    {"<", Binding::order},
    {"<=", Binding::order},
    {">", Binding::order},
    {">=", Binding::order},
    {"+", Binding::sum},
    {"-", Binding::sum},
    {"*", Binding::product},
    {"/", Binding::product},
    {"%", Binding::product},
}};

std::string enclosed_if(bool needed, const Text& text) {
  return needed ? "(" + text.words + ")" : text.words;
}

std::string joined(std::initializer_list<Text> texts) {
  std::string words;
  for (const Text& text : texts) words += (words.empty() ? "" : ", ") + text.words;
  return words;
}

Text signed_text(std::string words, bool negative) {
  return {std::move(words), negative ? Binding::prefix : Binding::atom};
}

/// The fewest digits that read back as the same number, with a point if it would pass for an
/// integer.
template <class T>
Text real_text(T number) {
  std::array<char, 32> buffer{};
  std::string words(buffer.data(),
                    std::to_chars(buffer.data(), buffer.data() + buffer.size(), number).ptr);
  if (words.find_first_not_of("-0123456789") == std::string::npos) words += ".0";
  return signed_text(std::move(words), std::signbit(number));
}

}  // namespace

Text input_text(Input input) {
  static constexpr std::array names{"batch", "head",    "kv_head", "q_pos",
                                    "k_pos", "q_index", "k_index", "score"};
  return {names[static_cast<std::size_t>(input)]};
}

Text number_text(bool number) { return {number ? "true" : "false"}; }
Text number_text(std::int32_t number) { return signed_text(std::to_string(number), number < 0); }
Text number_text(std::int64_t number) { return signed_text(std::to_string(number), number < 0); }
Text number_text(double number) { return real_text(number); }
Text number_text(float number) { return real_text(number); }

Text operation_text(std::string_view name, std::initializer_list<Text> operands) {
  const std::string spelling(name);
  const Text* operand = operands.begin();
  if (operands.size() == 1 && (name == "-" || name == "!")) {
    return {spelling + enclosed_if(operand->binding <= Binding::prefix, *operand), Binding::prefix};
  }
  const auto* infix =
      std::ranges::find(infix_operators, name, [](const auto& op) { return op.first; });
  if (infix == infix_operators.end()) return {spelling + "(" + joined(operands) + ")"};
  const Binding binding = infix->second;
  const auto side = [binding](const Text& text, bool is_left) {
    if (binding == Binding::bitwise) return enclosed_if(text.binding < Binding::prefix, text);
    // All group from the left.
    return enclosed_if(is_left ? text.binding < binding : text.binding <= binding, text);
  };
  return {side(operand[0], true) + " " + spelling + " " + side(operand[1], false), binding};
}

Text table_text(const TableInfo& table, std::initializer_list<Text> indices) {
  if (table.is_number) return {"lookup(" + std::string(table.name) + ")"};
  return {"lookup(" + std::string(table.name) + ", " + joined(indices) + ")"};
}

}  // namespace heed::detail
