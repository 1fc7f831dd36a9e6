#pragma once

// Each variant twice: `apply` pipes its stages after a source, and `define` says in plain C++ what
// they mean for one pair, computing in the type of its score.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <heed/heed.hpp>
#include <string_view>

#include "backend/trial.hpp"
#include "support/tensors.hpp"

namespace heed::test::variants {

inline float slope(const Parameters& p, Index head) { return p.slope / (head + 1); }

inline auto slopes(const Trial& t) {
  return tabulate<float>([&](Index h) { return slope(t.parameters, h); }, t.shape.heads);
}

template <class Real>
Real alibi(const Parameters& p, Real s, const Pair& at) {
  return s - Real{slope(p, at.head)} * std::abs(at.q_pos - at.k_pos);
}

template <class Real>
Real soft_cap(const Parameters& p, Real s) {
  const Real cap = p.cap;
  return cap * std::tanh(s / cap);
}

inline Index clipped(const Pair& at, Index max_dist) {
  return std::clamp(at.k_pos - at.q_pos, -max_dist, max_dist) + max_dist;
}

/// Ids recur, so a document need not be contiguous.
inline Index document(const Parameters& p, Index item, Index token) {
  return (token + 7 * item) / p.reach % 3;
}

struct Plain {
  static constexpr std::string_view name = "Plain";
  static auto apply(const auto& source, const Trial&) { return source; }
  static Outcome define(const Parameters&, auto s, const Pair&) { return s; }
};

struct Causal {
  static constexpr std::string_view name = "Causal";
  static auto apply(const auto& source, const Trial&) { return source | CausalMask(); }
  static Outcome define(const Parameters&, auto s, const Pair& at) {
    return keep_if(at.k_pos <= at.q_pos, s);
  }
};

struct Window {
  static constexpr std::string_view name = "Window";
  static auto apply(const auto& source, const Trial& t) {
    return source | SlidingWindow(t.parameters.reach);
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return keep_if(std::abs(at.q_pos - at.k_pos) < p.reach, s);
  }
};

struct CausalWindow {
  static constexpr std::string_view name = "CausalWindow";
  static auto apply(const auto& source, const Trial& t) {
    return source | CausalMask() | SlidingWindow(t.parameters.reach);
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return keep_if(at.q_pos - p.reach < at.k_pos && at.k_pos <= at.q_pos, s);
  }
};

struct SharedDocuments {
  static constexpr std::string_view name = "SharedDocuments";
  static constexpr bool tabulates_positions = true;
  static auto apply(const auto& source, const Trial& t) {
    const auto id = [&](Index token) { return document(t.parameters, 0, token); };
    return source | DocumentMask(tabulate<int>(id, t.position_end()));
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return keep_if(document(p, 0, at.q_pos) == document(p, 0, at.k_pos), s);
  }
};

struct CausalDocuments {
  static constexpr std::string_view name = "CausalDocuments";
  static constexpr bool tabulates_positions = true;
  static auto apply(const auto& source, const Trial& t) {
    // These ids differ only above their low 32 bits.
    const auto id = [&](Index b, Index token) { return document(t.parameters, b, token) << 40; };
    return source | DocumentMask(tabulate<std::int64_t>(id, t.shape.batch, t.position_end())) |
           CausalMask();
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    const bool same = document(p, at.batch, at.q_pos) == document(p, at.batch, at.k_pos);
    return keep_if(same && at.k_pos <= at.q_pos, s);
  }
};

struct CrossDocuments {
  static constexpr std::string_view name = "CrossDocuments";
  static constexpr bool reads_query_rows = true;
  static auto apply(const auto& source, const Trial& t) {
    const auto q_id = [&](Index b, Index i) { return document(t.parameters, b, i); };
    const auto k_id = [&](Index b, Index j) { return document(t.parameters, b, 2 * j); };
    return source | DocumentMask(tabulate<std::uint8_t>(q_id, t.shape.batch, t.shape.queries),
                                 tabulate<std::uint8_t>(k_id, t.shape.batch, t.shape.keys));
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return keep_if(document(p, at.batch, at.q_index) == document(p, at.batch, 2 * at.k_index), s);
  }
};

struct SharedRelative {
  static constexpr std::string_view name = "SharedRelative";
  static auto apply(const auto& source, const Trial& t) {
    const int max_dist = t.parameters.reach - 1;
    const auto entry = [](Index n) { return noise(n); };
    return source | RelativeBias(tabulate<bfloat16>(entry, 2 * max_dist + 1), max_dist);
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return s + noise(clipped(at, p.reach - 1));
  }
};

struct Relative {
  static constexpr std::string_view name = "Relative";
  static auto apply(const auto& source, const Trial& t) {
    const int max_dist = t.parameters.reach;
    return source | RelativeBias(tabulate<float>(noise, t.shape.heads, 2 * max_dist + 1), max_dist);
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return s + noise(at.head, clipped(at, p.reach));
  }
};

struct Alibi {
  static constexpr std::string_view name = "Alibi";
  static auto apply(const auto& source, const Trial& t) { return source | AlibiBias(slopes(t)); }
  static Outcome define(const Parameters& p, auto s, const Pair& at) { return alibi(p, s, at); }
};

struct CausalAlibi {
  static constexpr std::string_view name = "CausalAlibi";
  static auto apply(const auto& source, const Trial& t) {
    return source | AlibiBias(slopes(t)) | CausalMask();
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return keep_if(at.k_pos <= at.q_pos, alibi(p, s, at));
  }
};

struct CapThenAlibi {
  static constexpr std::string_view name = "CapThenAlibi";
  static auto apply(const auto& source, const Trial& t) {
    return source | SoftCap(t.parameters.cap) | AlibiBias(slopes(t));
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return alibi(p, soft_cap(p, s), at);
  }
};

struct AlibiThenCap {
  static constexpr std::string_view name = "AlibiThenCap";
  static auto apply(const auto& source, const Trial& t) {
    return source | AlibiBias(slopes(t)) | SoftCap(t.parameters.cap);
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return soft_cap(p, alibi(p, s, at));
  }
};

}  // namespace heed::test::variants
