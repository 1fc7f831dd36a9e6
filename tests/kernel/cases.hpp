#pragma once

// Valid requests to the two generated libraries, each with the result that it must give.

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <random>
#include <variant>
#include <vector>

#include "mixed.h"
#include "request.hpp"
#include "support/oracle.hpp"
#include "windowed.h"

namespace heed::test {

inline constexpr Shape shape{2, 4, 2, 37, 150, 64, 128};
inline constexpr double slopes[] = {0.5, 0.25, 0.125, 0.0625};

/// Sixteenths, which every type holds exactly.
inline Array drawn(const Extents& extents, unsigned seed) {
  std::mt19937 random(seed);
  Array array(extents);
  for (double& x : array.values()) x = (static_cast<int>(random() % 33) - 16) / 16.0;
  return array;
}

/// A request, and what it means.
struct Case : Request {
  Case(decltype(run) kernel, DLDataType type, double scale) {
    const Item whole{shape.keys - shape.queries, 0, shape.queries, 0, shape.keys};
    problem = {
        shape, Source::product, drawn(shape.q(), 1), drawn(shape.k(), 2), {}, drawn(shape.v(), 3),
        scale, {whole, whole}};
    run = kernel;
    tensors = {{"q", {problem.q, 4, type}},
               {"k", {problem.k, 4, type}},
               {"v", {problem.v, 4, type}},
               {"out", {Array(shape.output(), 7), 4, type}}};
  }

  void check(double tolerance = 2e-5) {
    ASSERT_EQ(send(), HEED_OK) << message;
    const Answer answer = evaluate_precisely(problem, definition, float_format);
    for (const auto& [name, expected] : {std::pair{"out", &answer.output}, {"lse", &answer.lse}}) {
      for (std::size_t n = 0; tensors.contains(name) && n < expected->values().size(); ++n) {
        const double want = expected->values()[n];
        const double found = tensors[name][n];
        ASSERT_TRUE(found == want || std::abs(found - want) <= tolerance * (1 + std::abs(want)))
            << name << expected->place_of(n) << " is " << found << ", expected " << want;
      }
    }
  }

  Problem problem;
  Definition definition;
};

inline Case alibi(Index window = shape.keys) {
  Case made(windowed_run, float32, 0.125);
  made.tensors["slopes"] = {Array({4, 1, 1, 1}, {std::begin(slopes), std::end(slopes)}), 1};
  if (window != shape.keys) made.others.push_back(heed_integer("window", window));
  made.definition.score = [window](Score score, const Pair& at) {
    const Index distance = at.q_pos - at.k_pos;
    return keep_if(
        distance >= 0 && distance < window,
        std::visit([&](long double s) { return s - slopes[at.head] * distance; }, score));
  };
  return made;
}

inline Case mixed(DLDataType type = float32, double factor = 1.5, Index from = 0) {
  Case made(mixed_run, type, 0.25);
  const Array gains = drawn({shape.heads, shape.keys, 1, 1}, 4);
  std::vector<char> kept(shape.keys);
  for (std::size_t j = 0; j < kept.size(); ++j) kept[j] = static_cast<char>(j % 3 != 0);
  made.tensors["gains"] = {gains, 2, type};
  made.tensors["kept"] = {boolean, {shape.keys}, kept};
  made.definition.pointwise = true;
  made.definition.score = [=](Score score, const Pair& at) {
    const long double s = std::visit([](long double x) { return x; }, score);
    return keep_if(at.k_index % 3 != 0 && at.k_index >= from,
                   1 / (1 + std::exp(-s - factor * gains(at.head, at.k_index, 0))));
  };
  return made;
}

inline Owned counts(std::int16_t first, std::int16_t second) {
  return {int16, {2}, std::vector{first, second}};
}

}  // namespace heed::test
