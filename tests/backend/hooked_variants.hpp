#pragma once

// Variants with stages on their operands or weights, or another normaliser. Besides `apply` and
// `define` (variants.hpp) each has some of these pairs of a spelling and its meaning:
//
//   staged      embed
//   weigh       sink, weight_factor, pointwise
//   apply       key_gain
//   value_term  value_gain

#include <cmath>
#include <heed/heed.hpp>
#include <numeric>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>

#include "backend/user_variants.hpp"

namespace heed::test::variants {

inline void turn(long double& x, long double& y, long double cos, long double sin) {
  std::tie(x, y) = std::pair(x * cos - y * sin, x * sin + y * cos);
}

inline auto position_table(const Trial& t, Index width) {
  return tabulate<float16>(noise, t.position_end(), width);
}

inline void add_position(const Token& token, std::span<long double> row) {
  for (Index f = 0; f < std::ssize(row); ++f) row[f] += noise(token.position, f);
}

/// RoPE by halves on as many features as it can have, a causal mask, and sinks.
struct RotaryWithSinks : Causal {
  static constexpr std::string_view name = "RotaryWithSinks";
  static constexpr bool tabulates_positions = true;
  template <Operand which>
  static auto staged(const auto& view, [[maybe_unused]] const Trial& t) {
    if constexpr (which == Operand::v) {
      return view;
    } else {
      return view | Rope(Pairs::halves).theta(500).width(t.shape.width / 2 * 2);
    }
  }
  static void embed(const Token& token, std::span<long double> row) {
    const Index pairs = token.operand == Operand::v ? 0 : std::ssize(row) / 2;
    for (Index t = 0; t < pairs; ++t) {
      const double angle = token.position * std::pow(500.0, -1.0 * t / pairs);
      turn(row[t], row[t + pairs], std::cos(angle), std::sin(angle));
    }
  }
  static double sink(Index head) { return head == 2 ? -infinity : 2 * noise(head); }
  static auto weigh(const auto& scored, const auto& softmax, const Trial& t) {
    return scored | softmax.sinks(tabulate<float>(sink, t.shape.heads));
  }
};

/// Q gains positions and then turns by tables, at positions of its own. K turns by frequencies, and
/// V gains positions. A third of the features do not turn.
struct Embedded : Window {
  static constexpr std::string_view name = "Embedded";
  static constexpr bool reads_query_rows = true;
  static constexpr bool tabulates_positions = true;
  static Index own_position(Index b, Index i) { return (7 * i + b) % 50; }
  static double cosine(Index position, Index t) { return noise(position, t) / 2; }
  static double sine(Index position, Index t) { return noise(t, position) / 2; }
  static double frequency(Index t) { return noise(t); }

  template <Operand which>
  static auto staged(const auto& view, const Trial& t) {
    const Index pairs = t.shape.width / 3;
    if constexpr (which == Operand::q) {
      return view | AddPositions(position_table(t, t.shape.width)) |
             Rope(Pairs::adjacent)
                 .tables(tabulate<float>(cosine, 50, pairs), tabulate<bfloat16>(sine, 50, pairs))
                 .positions(tabulate<int>(own_position, t.shape.batch, t.shape.queries));
    } else if constexpr (which == Operand::k) {
      return view | Rope(Pairs::adjacent).frequencies(tabulate<float>(frequency, pairs));
    } else {
      return view | AddPositions(position_table(t, t.shape.value_width));
    }
  }
  static void embed(const Token& token, std::span<long double> row) {
    if (token.operand != Operand::k) add_position(token, row);
    for (Index t = 0; token.operand != Operand::v && t < std::ssize(row) / 3; ++t) {
      const Index own = own_position(token.batch, token.index);
      const long double angle = token.position * frequency(t);
      if (token.operand == Operand::q)
        turn(row[2 * t], row[2 * t + 1], cosine(own, t), sine(own, t));
      if (token.operand == Operand::k)
        turn(row[2 * t], row[2 * t + 1], std::cos(angle), std::sin(angle));
    }
  }
};

/// A user's row function. It takes away the row's mean, and adds a step that follows the token.
struct Centre {
  static constexpr const char* name = "centre";

  KOKKOS_FUNCTION void apply(const auto& x) const {
    const auto mean = x.sum([&](int f) { return x[f]; }) / x.size();
    const float shift = step * ((x.token().position & 3) - (x.token().batch & 1));
    x.for_each([&](int f) { x[f] += shift - mean; });
  }

  float step;
};

/// Q is normalised and then turns by tables for each item and row. K takes those in the other
/// order, and V a user's stage.
struct QkNorm : Causal {
  static constexpr std::string_view name = "QkNorm";
  static constexpr bool reads_query_rows = true;
  static constexpr double eps = 0.125;
  static double weight(Index f) { return noise(f, 3) / 2; }
  static double cosine(Index b, Index row, Index t) { return noise(row + 1000 * b, t) / 2; }
  static double sine(Index b, Index row, Index t) { return noise(t, row + 1000 * b) / 2; }

  template <Operand which>
  static auto staged(const auto& view, [[maybe_unused]] const Trial& t) {
    if constexpr (which == Operand::v) {
      return view | authoring::RowStage(Centre{0.25});
    } else {
      const auto table = [&](auto entry) {
        return tabulate<float>(entry, t.shape.batch, view.extent(2), t.shape.width / 2);
      };
      const auto norm = RmsNorm(tabulate<float>(weight, t.shape.width), eps);
      const auto rope = Rope(Pairs::halves).tables(table(cosine), table(sine));
      if constexpr (which == Operand::q) {
        return view | norm | rope;
      } else {
        return view | rope | norm;
      }
    }
  }
  static void embed(const Token& token, std::span<long double> row) {
    const Index width = std::ssize(row);
    if (token.operand == Operand::v) {
      const long double mean = std::reduce(row.begin(), row.end()) / width;
      for (long double& x : row) x += (floor_mod(token.position, 4) - token.batch % 2) / 4.0 - mean;
      return;
    }
    if (token.operand == Operand::q) normalise(row);
    for (Index t = 0; t < width / 2; ++t) {
      turn(row[t], row[t + width / 2], cosine(token.batch, token.index, t),
           sine(token.batch, token.index, t));
    }
    if (token.operand == Operand::k) normalise(row);
  }
  static void normalise(std::span<long double> row) {
    const long double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0L);
    for (Index f = 0; f < std::ssize(row); ++f)
      row[f] *= weight(f) / std::sqrt(squares / row.size() + eps);
  }
};

/// Shaw's vectors, for Q that has gained positions, and with weights of either sign.
struct Shaw {
  static constexpr std::string_view name = "Shaw";
  static constexpr bool tabulates_positions = true;
  static Index max_dist(const Parameters& p) { return p.reach / 2; }

  template <Operand which>
  static auto staged(const auto& view, [[maybe_unused]] const Trial& t) {
    if constexpr (which == Operand::q) {
      return view | AddPositions(position_table(t, t.shape.width));
    } else {
      return view;
    }
  }
  static void embed(const Token& token, std::span<long double> row) {
    if (token.operand == Operand::q) add_position(token, row);
  }

  template <class Scored>
  static auto apply(const Scored& source, const Trial& t) {
    using T = typename Scored::operand_type::non_const_value_type;
    const Index reach = max_dist(t.parameters);
    const auto entry = [](Index h, Index row, Index f) { return noise(row + 1000 * h, f) / 2; };
    return source |
           RelativeKeys(tabulate<T>(entry, t.shape.heads, 2 * reach + 1, t.shape.width), reach) |
           Mask(k_pos < q_pos + 150);
  }
  static Outcome define(const Parameters&, auto s, const Pair& at) {
    return keep_if(at.k_pos < at.q_pos + 150, s);
  }
  static double key_gain(const Parameters& p, const Pair& at, Index f) {
    return noise(clipped(at, max_dist(p)) + 1000 * at.head, f) / 2;
  }

  static auto weigh(const auto& scored, const auto& softmax, const Trial&) {
    return scored | softmax | Reweight(0.5) | Reweight((q_pos + 2 * k_index) % 4 - 1);
  }
  static double weight_factor(const Pair& at) {
    return 0.5 * (floor_mod(at.q_pos + 2 * at.k_index, 4) - 1);
  }

  template <class T>
  static auto value_term(const Trial& t) {
    const Index reach = max_dist(t.parameters);
    return RelativeValues(tabulate<T>([](Index row, Index f) { return noise(f, row) / 2; },
                                      2 * reach + 1, t.shape.value_width),
                          reach);
  }
  static double value_gain(const Parameters& p, const Pair& at, Index f) {
    return noise(f, clipped(at, max_dist(p))) / 2;
  }
};

struct SigmoidAlibi : CausalAlibi {
  static constexpr std::string_view name = "SigmoidAlibi";
  static constexpr bool pointwise = true;
  static auto weigh(const auto& scored, const auto&, const Trial&) {
    return scored | Sigmoid(-1.5);
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return keep_if(at.k_pos <= at.q_pos, 1 / (1 + std::exp(1.5f - alibi(p, s, at))));
  }
};

struct ReluAlibi : Alibi {
  static constexpr std::string_view name = "ReluAlibi";
  static constexpr bool pointwise = true;
  static auto weigh(const auto& scored, const auto&, const Trial&) {
    return scored | Relu() | Reweight(-0.125);
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return std::max<decltype(s)>(alibi(p, s, at), 0);
  }
  static double weight_factor(const Pair&) { return -0.125; }
};

}  // namespace heed::test::variants
