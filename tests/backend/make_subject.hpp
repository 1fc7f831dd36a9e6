#pragma once

// Compiles a variant for a back end, and hides the pipeline's type behind a Subject.

#include <gtest/gtest.h>

#include <functional>
#include <heed/heed.hpp>
#include <type_traits>
#include <variant>
#include <vector>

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
template <class Variant>
inline constexpr bool reads_query_rows = requires { Variant::reads_query_rows; };
template <class Variant>
inline constexpr bool has_operand_stages = requires { Variant::embed; };

/// The Views of one trial. Variants with the same element types share this code.
template <class T, class Out>
class Buffers {
 public:
  Buffers(const Trial& trial, Stop stop)
      : trial_(trial),
        out_(
            Array(stop == Stop::output ? trial.shape.output() : trial.shape.scores(), not_a_number),
            trial.layouts.out, filler),
        lse_(Array(trial.shape.lse(), not_a_number), trial.layouts.lse, filler) {}

  /// A View of a copy of `array`, valid as long as these buffers.
  auto input(const Array& array, const Layout& layout) {
    return inputs_.emplace_back(array, layout).const_view();
  }

  auto out() const { return out_.view(); }
  auto softmax() const { return Softmax().lse(lse_.view()); }

  Result read(bool has_lse) const {
    EXPECT_TRUE(lse_.gaps_intact()) << trial_;
    EXPECT_TRUE(out_.gaps_intact()) << trial_;
    Result result;
    if (has_lse) result.lse = lse_.read();
    result.out = out_.read();
    return result;
  }

 private:
  static constexpr double filler = -12345;

  const Trial& trial_;
  Strided<Out> out_;
  Strided<Accumulator<T>, 3> lse_;
  std::vector<Strided<T>> inputs_;
};

/// Stands for every variant that has no stages on its operands, so that those share one source.
struct Unstaged {
  template <Operand>
  static auto staged(const auto& view, const Trial&) {
    return view;
  }
};

auto positioned(const auto& scores, const Trial& trial) {
  return scores.query_offset(per_item(trial, &Item::query_offset))
      .key_offset(per_item(trial, &Item::key_offset))
      .query_lengths(per_item(trial, &Item::query_length))
      .key_lengths(per_item(trial, &Item::key_length))
      .key_starts(per_item(trial, &Item::key_start));
}

/// The first stage of a trial's pipeline.
template <class Staging, Source source>
auto source_of(const Trial& trial, auto& buffers) {
  if constexpr (source == Source::given) {
    return positioned(Scores(buffers.input(trial.scores, trial.layouts.scores)), trial);
  } else {
    const auto q = buffers.input(trial.q, trial.layouts.q);
    const auto k = buffers.input(trial.k, trial.layouts.k);
    return positioned(Scores(Staging::template staged<Operand::q>(q, trial),
                             Staging::template staged<Operand::k>(k, trial))
                          .scale(trial.scale),
                      trial);
  }
}

/// The last stage of a trial's pipeline.
template <class Staging>
auto values_of(const Trial& trial, auto& buffers) {
  return Values(
      Staging::template staged<Operand::v>(buffers.input(trial.v, trial.layouts.v), trial));
}

/// `Backend` has a `name`, and `run(trial, pipeline, out)`, which returns when `out` is ready.
template <class Backend, class Variant, class T, Stop stop, Source source, class Out>
class Runner {
 public:
  static Result run(const Trial& trial) {
    Buffers<T, Out> buffers(trial, stop);
    const auto scored = Variant::apply(source_of<Staging, source>(trial, buffers), trial);
    if constexpr (stop == Stop::scores) {
      Backend::run(trial, scored, buffers.out());
    } else if constexpr (stop == Stop::weights) {
      Backend::run(trial, weighed(scored, buffers.softmax(), trial), buffers.out());
    } else {
      const auto values = values_of<Staging>(trial, buffers);
      Backend::run(trial, ended(weighed(scored, buffers.softmax(), trial), values, trial),
                   buffers.out());
    }
    return buffers.read(stop != Stop::scores && !is_pointwise<Variant>);
  }

 private:
  using Staging = std::conditional_t<has_operand_stages<Variant>, Variant, Unstaged>;

  static auto weighed(const auto& scored, const auto& softmax,
                      [[maybe_unused]] const Trial& trial) {
    if constexpr (requires { Variant::weigh(scored, softmax, trial); }) {
      return Variant::weigh(scored, softmax, trial);
    } else {
      return scored | softmax;
    }
  }

  static auto ended(const auto& weights, const auto& values, [[maybe_unused]] const Trial& trial) {
    if constexpr (requires { Variant::value_gain; }) {
      return weights | Variant::template value_term<T>(trial) | values;
    } else {
      return weights | values;
    }
  }
};

template <class Variant>
Definition define(const Parameters& p) {
  Definition meaning;
  meaning.score = [p](Score score, const Pair& at) {
    return std::visit([&](auto s) { return Variant::define(p, s, at); }, score);
  };
  if constexpr (has_operand_stages<Variant>) meaning.embed = Variant::embed;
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
          .reads_query_rows = reads_query_rows<Variant>,
          .pointwise = is_pointwise<Variant>,
          .gathers = stop == Stop::output && requires {Variant::gathers;
}
, .define = define<Variant>
};  // namespace heed::test
}

template <class Backend, class Variant, class T = float, Stop stop = Stop::output,
          Source source = Source::product, class Out = T>
Subject make_subject() {
  return {form_of<Variant, T, stop, source, Out>(), Backend::name,
          Runner<Backend, Variant, T, stop, source, Out>::run};
}

}  // namespace heed::test
