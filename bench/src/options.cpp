#include "heed/detail/benchmark/options.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <limits>
#include <map>
#include <utility>

#include "heed/detail/benchmark/operands.hpp"
#include "heed/detail/core/problem.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail::bench {
namespace {

/// The most memory for the two matrices of an unfused run, unless a flag says otherwise.
constexpr int default_unfused_gib = on_gpu ? 16 : 4;

template <class T, std::size_t N>
using Spellings = std::array<std::pair<const char*, T>, N>;

template <class... Ts>
constexpr Spellings<Element, sizeof...(Ts)> spellings_of(TypeList<Ts...>) {
  return {{{std::get<ElementRow<Ts>>(element_table).name, element_of<Ts>}...}};
}

constexpr auto type_spellings = spellings_of(FloatingTypes{});
constexpr Spellings<bool, 2> layout_spellings{{{"head_major", false}, {"token_major", true}}};

template <class T>
bool read_number(const std::string& text, T& number) {
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end;
}

/// The arguments of the form --flag=value that have not been taken yet. A later one overrides.
class Flags {
 public:
  explicit Flags(std::span<char* const> arguments) {
    for (const std::string argument : arguments) {
      const std::size_t equals = argument.find('=');
      if (equals == std::string::npos)
        fail(argument, {"expected an argument of the form --flag=value; see --help"});
      values_[argument.substr(0, equals)] = argument.substr(equals + 1);
    }
  }

  std::size_t left() const { return values_.size(); }

  void refuse_the_rest() const {
    if (!values_.empty()) fail(values_.begin()->first, {"no such flag; see --help"});
  }

  double amount(const char* flag, double otherwise) {
    const auto argument = values_.extract(flag);
    if (argument.empty()) return otherwise;
    double number = 0;
    if (!read_number(argument.mapped(), number) || !std::isfinite(number) || number < 0)
      fail(flag, {"found '", argument.mapped(), "', expected a number of at least 0"});
    return number;
  }

  std::vector<std::int64_t> counts(const char* flag, std::int64_t otherwise,
                                   std::int64_t most = std::numeric_limits<std::int32_t>::max()) {
    return list<std::int64_t>(flag, {otherwise}, [&](const std::string& entry) {
      std::int64_t count = 0;
      if (!read_number(entry, count) || count < 1 || count > most)
        fail(flag, {"found '", entry, "', expected an integer from 1 to ", most});
      return count;
    });
  }

  template <class T, std::size_t N>
  std::vector<T> words(const char* flag, const Spellings<T, N>& spellings,
                       const std::vector<T>& otherwise) {
    return list<T>(flag, otherwise, [&](const std::string& entry) {
      std::string known;
      for (const auto& [spelling, meaning] : spellings) {
        if (entry == spelling) return meaning;
        known += (known.empty() ? "" : ", ") + std::string(spelling);
      }
      fail(flag, {"found '", entry, "', expected one of ", known});
    });
  }

 private:
  /// Parses a flag's comma-separated list with `read`, and drops repeats.
  template <class T, class Read>
  std::vector<T> list(const char* flag, const std::vector<T>& otherwise, const Read& read) {
    const auto argument = values_.extract(flag);
    if (argument.empty()) return otherwise;
    const std::string& text = argument.mapped();
    std::vector<T> entries;
    for (std::size_t begin = 0, end = 0; end < text.size() || begin == 0; begin = end + 1) {
      end = std::min(text.find(',', begin), text.size());
      const T entry = read(text.substr(begin, end - begin));
      if (std::ranges::count(entries, entry) == 0) entries.push_back(entry);
    }
    return entries;
  }

  std::map<std::string, std::string> values_;
};

/// Replaces `shapes` by their cartesian product with the values of one member.
template <class T>
void vary(std::vector<Shape>& shapes, T Shape::* member, const std::vector<T>& values) {
  std::vector<Shape> varied;
  for (Shape shape : shapes) {
    for (const T value : values) {
      shape.*member = value;
      varied.push_back(shape);
    }
  }
  shapes = std::move(varied);
}

/// As in "a, b and c".
std::string all_type_names() {
  std::string names;
  std::size_t left = type_spellings.size();
  for (const auto& [name, element] : type_spellings) {
    --left;
    names.append(name).append(left > 1 ? ", " : left == 1 ? " and " : "");
  }
  return names;
}

std::vector<Shape> take_shapes(Flags& flags) {
  std::vector<Shape> shapes(1);
  vary(shapes, &Shape::token_major, flags.words("--layout", layout_spellings, {false}));
  vary(shapes, &Shape::batches, flags.counts("--batch", default_batch));
  vary(shapes, &Shape::heads, flags.counts("--heads", 8));
  vary(shapes, &Shape::kv_heads, flags.counts("--kv_heads", 0));
  vary(shapes, &Shape::width, flags.counts("--width", 64, max_head_dim));
  vary(shapes, &Shape::queries, flags.counts("--queries", 0));
  vary(shapes, &Shape::keys, flags.counts("--length", 2048));
  for (Shape& shape : shapes) {
    if (shape.kv_heads == 0) shape.kv_heads = shape.heads;
    if (shape.queries == 0) shape.queries = shape.keys;
    if (shape.heads % shape.kv_heads != 0) {
      fail("--kv_heads",
           {"found ", shape.kv_heads, ", expected a divisor of the ", shape.heads, " heads"});
    }
  }
  return shapes;
}

}  // namespace

Options parse_options(std::span<char* const> arguments) {
  Flags flags(arguments);
  Options options;
  options.unfused_gib = flags.amount("--unfused_gib", default_unfused_gib);
  options.peak_tflops = flags.amount("--peak_tflops", 0);
  options.chooses_operands = flags.left() > 0;
  options.types = flags.words("--types", type_spellings, {});
  options.shapes = take_shapes(flags);
  flags.refuse_the_rest();
  return options;
}

void print_help() {
  std::printf(
      "These take lists, such as --length=512,2048, and every combination runs:\n"
      "  --types=%-16s of %s, those that were compiled\n"
      "  --batch=%-16d items\n"
      "  --heads=8                heads of Q\n"
      "  --kv_heads=N             heads of K and V; by default as many\n"
      "  --length=2048            keys\n"
      "  --queries=N              queries, which are the last tokens; by default as many\n"
      "  --width=64               features of a head\n"
      "  --layout=head_major      or token_major: stored as (batch, token, head, feature)\n"
      "These take a number:\n"
      "  --unfused_gib=%-10d a row whose two matrices would take more is not run unfused\n"
      "  --peak_tflops=X          the device's peak; that of a CPU is measured otherwise\n"
      "Google Benchmark's:\n",
      type_name(element_of<DefaultElement>).c_str(), all_type_names().c_str(),
      static_cast<int>(default_batch), default_unfused_gib);
  ::benchmark::PrintDefaultHelp();
}

std::string type_name(Element type) {
  return std::ranges::find(type_spellings, type, [](const auto& x) { return x.second; })->first;
}

}  // namespace heed::detail::bench
