#pragma once

// Compiles a variant for a back end, and hides the pipeline's type behind a Subject.

#include <gtest/gtest.h>

#include <functional>
#include <heed/heed.hpp>
#include <variant>

#include "backend/trial.hpp"
#include "support/tensors.hpp"

namespace heed::test {

inline auto per_item(const Trial& trial, Index Item::* field) {
  return tabulate<int>([&](Index b) { return trial.items[b].*field; }, trial.shape.batch);
}

template <class Variant>
inline constexpr bool is_pointwise = requires { Variant::pointwise; };
template <class Variant>
inline constexpr bool tabulates_positions = requires { Variant::tabulates_positions; };

/// `Backend` has a `name`, and `run(trial, pipeline, out)`, which returns when `out` is ready.
template <class Backend, class Variant, class T, Stop stop, Source source, class Out>
class Runner {
 public:
  static Result run(const Trial& trial) {
    if constexpr (source == Source::given) {
      const Strided<T> scores(trial.scores, trial.layouts.scores);
      return run_from(Scores(scores.const_view()), trial);
    } else {
      const Strided<T> q(trial.q, trial.layouts.q);
      const Strided<T> k(trial.k, trial.layouts.k);
      return run_from(Scores(staged<Operand::q>(q.const_view(), trial),
                             staged<Operand::k>(k.const_view(), trial))
                          .scale(trial.scale),
                      trial);
    }
  }

 private:
  template <Operand which>
  static auto staged(const auto& view, [[maybe_unused]] const Trial& trial) {
    if constexpr (requires { Variant::embed; }) {
      return Variant::template staged<which>(view, trial);
    } else {
      return view;
    }
  }

  static auto weighed(const auto& scored, const auto& softmax,
                      [[maybe_unused]] const Trial& trial) {
    if constexpr (requires { Variant::weigh(scored, softmax, trial); }) {
      return Variant::weigh(scored, softmax, trial);
    } else {
      return scored | softmax;
    }
  }

  static auto ended(const auto& weights, const auto& v, [[maybe_unused]] const Trial& trial) {
    if constexpr (requires { Variant::value_gain; }) {
      return weights | Variant::template value_term<T>(trial) | Values(v);
    } else {
      return weights | Values(v);
    }
  }

  static Result run_from(const auto& scores, const Trial& trial) {
    constexpr double filler = -12345;
    const Shape& shape = trial.shape;
    const Extents extents = stop == Stop::output ? shape.output() : shape.scores();
    const Strided<Out> out(Array(extents, not_a_number), trial.layouts.out, filler);
    const auto scored = Variant::apply(positioned(scores, trial), trial);

    Result result;
    if constexpr (stop == Stop::scores) {
      Backend::run(trial, scored, out.view());
    } else {
      const Strided<Accumulator<T>, 3> lse(Array(shape.lse(), not_a_number), trial.layouts.lse,
                                           filler);
      const auto weighted = weighed(scored, Softmax().lse(lse.view()), trial);
      if constexpr (stop == Stop::weights) {
        Backend::run(trial, weighted, out.view());
      } else {
        const Strided<T> v(trial.v, trial.layouts.v);
        Backend::run(trial, ended(weighted, staged<Operand::v>(v.const_view(), trial), trial),
                     out.view());
      }
      EXPECT_TRUE(lse.gaps_intact()) << trial;
      if (!is_pointwise<Variant>) result.lse = lse.read();
    }
    EXPECT_TRUE(out.gaps_intact()) << trial;
    result.out = out.read();
    return result;
  }

  static auto positioned(const auto& scores, const Trial& trial) {
    return scores.query_offset(per_item(trial, &Item::query_offset))
        .key_offset(per_item(trial, &Item::key_offset))
        .query_lengths(per_item(trial, &Item::query_length))
        .key_lengths(per_item(trial, &Item::key_length))
        .key_starts(per_item(trial, &Item::key_start));
  }
};

template <class Variant>
Definition define(const Parameters& p) {
  Definition meaning;
  meaning.score = [p](Score score, const Pair& at) {
    return std::visit([&](auto s) { return Variant::define(p, s, at); }, score);
  };
  if constexpr (requires { Variant::embed; }) meaning.embed = Variant::embed;
  if constexpr (requires { Variant::key_gain; })
    meaning.key_gain = std::bind_front(Variant::key_gain, p);
  if constexpr (requires { Variant::value_gain; })
    meaning.value_gain = std::bind_front(Variant::value_gain, p);
  if constexpr (requires { Variant::sink; }) meaning.sink = Variant::sink;
  if constexpr (requires { Variant::weight_factor; })
    meaning.weight_factor = Variant::weight_factor;
  meaning.pointwise = is_pointwise<Variant>;
  return meaning;
}

template <class Variant, class T = float, Stop stop = Stop::output, Source source = Source::product,
          class Out = T>
Form form_of() {
  return {.variant = Variant::name,
          .element = format_of<T>,
          .out = format_of<Out>,
          .source = source,
          .stop = stop,
          .tabulates_positions = tabulates_positions<Variant>,
          .reads_query_rows = requires {Variant::reads_query_rows;
}
, .pointwise = is_pointwise<Variant>, .define = define<Variant>
};  // namespace heed::test
}

template <class Backend, class Variant, class T = float, Stop stop = Stop::output,
          Source source = Source::product, class Out = T>
Subject make_subject() {
  return {form_of<Variant, T, stop, source, Out>(), Backend::name,
          Runner<Backend, Variant, T, stop, source, Out>::run};
}

}  // namespace heed::test
