#pragma once

// Variants that are nobody's built-in, in the form of variants.hpp. Between them they use every
// placeholder and every operation.

#include <algorithm>
#include <cmath>
#include <heed/heed.hpp>
#include <string_view>

#include "backend/variants.hpp"

namespace heed::test::variants {

using namespace placeholders;

inline Index floor_div(Index a, Index b) { return std::floor(static_cast<double>(a) / b); }
inline Index floor_mod(Index a, Index b) { return a - b * floor_div(a, b); }

inline auto dense_mask(const Trial& t) {
  const auto table = tabulate<bool>(t.parameters.dense_mask, t.shape.queries, t.shape.keys);
  return Mask(lookup(table, q_index, k_index));
}

/// The user's own matrices, by row number.
struct Dense {
  static constexpr std::string_view name = "Dense";
  static constexpr bool reads_query_rows = true;
  static auto apply(const auto& source, const Trial& t) {
    const auto bias = tabulate<double>(t.parameters.dense_bias, t.shape.queries, t.shape.keys);
    return source | Bias(lookup(bias, q_index, k_index)) | dense_mask(t);
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return keep_if(p.dense_mask(at.q_index, at.k_index), s + p.dense_bias(at.q_index, at.k_index));
  }
};

/// A score stage after masks must not bring their pairs back.
struct MasksThenCap {
  static constexpr std::string_view name = "MasksThenCap";
  static constexpr bool reads_query_rows = true;
  static auto apply(const auto& source, const Trial& t) {
    return source | CausalMask() | dense_mask(t) | SoftCap(t.parameters.cap);
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return keep_if(at.k_pos <= at.q_pos && p.dense_mask(at.q_index, at.k_index), soft_cap(p, s));
  }
};

/// A run of stages that is named first and piped later.
struct Streaming {
  static constexpr std::string_view name = "Streaming";
  static auto apply(const auto& source, const Trial& t) {
    const auto table = tabulate<float>(noise, t.shape.heads, 129);
    const auto mine = Modify(30.f * tanh(score / 30.f)) |
                      Bias(lookup(table, head, clamp(k_pos - q_pos, -64, 64) + 64)) |
                      Mask(k_pos <= q_pos && (q_pos - k_pos < t.parameters.reach || k_pos < 4));
    return source | mine;
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    const bool kept = at.k_pos <= at.q_pos && (at.q_pos - at.k_pos < p.reach || at.k_pos < 4);
    return keep_if(kept, 30 * std::tanh(s / 30) + noise(at.head, clipped(at, 64)));
  }
};

/// Masks joined by `&&`, `||` and `!`, with a prefix for each batch item.
struct Logic {
  static constexpr std::string_view name = "Logic";
  static auto apply(const auto& source, const Trial& t) {
    const auto prefix = tabulate<int>([](Index b) { return 5 + 60 * b; }, t.shape.batch);
    return source | ((CausalMask() && !SlidingWindow(t.parameters.reach)) ||
                     Mask(k_pos < lookup(prefix, batch)));
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return keep_if(at.q_pos - at.k_pos >= p.reach || at.k_pos < 5 + 60 * at.batch, s);
  }
};

/// Division of negative distances, by divisors that differ from head to head and may be 0.
struct Dilated {
  static constexpr std::string_view name = "Dilated";
  static auto apply(const auto& source, const Trial& t) {
    const int reach = t.parameters.reach;
    return source | Bias((q_pos - k_pos) / (head - 1) % 5) |
           Mask((q_pos - k_pos) % (head + 2) != 1 && (q_pos - k_pos) / reach >= -1);
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    const Index distance = at.q_pos - at.k_pos;
    const Index quotient = at.head == 1 ? 0 : floor_div(distance, at.head - 1);
    return keep_if(floor_mod(distance, at.head + 2) != 1 && distance >= -p.reach,
                   s + floor_mod(quotient, 5));
  }
};

/// Terms that depend on the head alone, the row alone and the key alone, under a chunk mask.
struct Separable {
  static constexpr std::string_view name = "Separable";
  static auto apply(const auto& source, const Trial& t) {
    const int reach = t.parameters.reach;
    return source | Modify(score / (kv_head + 1)) |
           Bias(0.25 * batch - 0.5 * head + q_pos % 3 + 0.125 * (k_index % 16)) |
           Mask(q_pos / reach == k_pos / reach);
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return keep_if(floor_div(at.q_pos, p.reach) == floor_div(at.k_pos, p.reach),
                   s / (at.kv_head + 1) + 0.25f * at.batch - 0.5f * at.head +
                       floor_mod(at.q_pos, 3) + 0.125f * (at.k_index % 16));
  }
};

/// Under the causal mask, no negative index is used.
struct PastTable {
  static constexpr std::string_view name = "PastTable";
  static constexpr bool tabulates_positions = true;
  static auto apply(const auto& source, const Trial& t) {
    const auto table = tabulate<float16>([](Index n) { return noise(n); }, t.position_end());
    return source | Bias(lookup(table, q_pos - k_pos)) | CausalMask();
  }
  static Outcome define(const Parameters&, auto s, const Pair& at) {
    return keep_if(at.k_pos <= at.q_pos, s + noise(at.q_pos - at.k_pos));
  }
};

/// The logarithm is NaN or -inf on every masked pair.
struct Functions {
  static constexpr std::string_view name = "Functions";
  static auto apply(const auto& source, const Trial&) {
    const auto distance = cast<float>(q_pos - k_pos);
    return source | Modify(where(k_index > 9, min(score, 2), max(-score, -1)) + sigmoid(score)) |
           Bias(0.5 * sin(distance) * cos(head) + exp(-sqrt(abs(distance))) +
                floor(distance / 256) - 0.25 * log(distance)) |
           Mask(!(k_pos >= q_pos));
  }
  template <class Real>
  static Outcome define(const Parameters&, Real s, const Pair& at) {
    if (at.k_pos >= at.q_pos) return std::nullopt;
    const Real distance = at.q_pos - at.k_pos;
    const Real limited = at.k_index > 9 ? std::min<Real>(s, 2) : std::max<Real>(-s, -1);
    return limited + 1 / (1 + std::exp(-s)) +
           std::sin(distance) * std::cos(static_cast<Real>(at.head)) / 2 +
           std::exp(-std::sqrt(distance)) + std::floor(distance / 256) - std::log(distance) / 4;
  }
};

/// A scalar function of the user's own, which gives no bounds.
struct Softsign {
  template <class T>
  KOKKOS_FUNCTION static T value(T x) {
    return x / (1 + (x < 0 ? -x : x));
  }
};

struct OwnFunction {
  static constexpr std::string_view name = "OwnFunction";
  static auto apply(const auto& source, const Trial&) {
    return source | Modify(3 * call(Softsign{}, score)) |
           Mask(call(Softsign{}, cast<float>(q_pos - k_pos)) > -0.905);
  }
  static Outcome define(const Parameters&, auto s, const Pair& at) {
    return keep_if(at.k_pos - at.q_pos <= 9, 3 * s / (1 + std::abs(s)));
  }
};

}  // namespace heed::test::variants
