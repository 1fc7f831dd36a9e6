#pragma once

// From stages and operands to a Subject. This is all that is compiled for each pipeline.

#include <algorithm>
#include <array>
#include <boost/hana/fold_left.hpp>
#include <boost/hana/tuple.hpp>
#include <concepts>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <type_traits>

#include "heed/detail/benchmark/measure.hpp"
#include "heed/detail/benchmark/unfused.hpp"
#include "heed/detail/reference/tiles/tiled_mask.hpp"
#include "heed/dsl/stages/values.hpp"
#include "heed/run.hpp"
#include "heed/verify.hpp"

namespace heed::detail::bench {

/// Compares a sample of the rows that `run` has written with the reference.
template <class Piped>
Verdict verdict_on(const Piped& pipeline, const Array& out) {
  const Space space;
  return compare_with_reference(BackEndOf<Space>{space}, pipeline, out, sampled_pairs);
}

template <class T, class Piped, class Base = Subject>
class PipedSubject : public Base {
 public:
  PipedSubject(const Operands& given, const Piped& pipeline) : Base(given), pipeline_(pipeline) {}

  void call() const override { run(pipeline_, this->operands.out.template view<T>()); }
  Verdict verdict() const override { return verdict_on(pipeline_, this->operands.out.array()); }

 protected:
  Piped pipeline_;
};

template <class T, class Piped>
class FullPipedSubject final : public PipedSubject<T, Piped, FullSubject> {
 public:
  using PipedSubject<T, Piped, FullSubject>::PipedSubject;

  TileCounts counts() const override { return count_tiles(Space(), this->pipeline_); }

  void call_unfused(const Intermediates& between) const override {
    run_unfused(this->pipeline_, this->operands, between);
  }
};

/// The head widths that a GPU compiles kernels for. With none, it has them all.
template <int... Ws>
struct Widths {
  static constexpr int widest = sizeof...(Ws) == 0 ? int{max_head_dim} : std::max({0, Ws...});
};

/// `widths` starts with 0.
consteval bool are_widths(std::initializer_list<int> widths) {
  return widths.size() > 1 && std::max(widths) <= max_head_dim &&
         std::ranges::adjacent_find(widths, std::greater_equal()) == widths.end();
}

struct JoinOperandStage {
  template <class Operand, class Part>
  auto operator()(const Operand& operand, [[maybe_unused]] const Part& part) const {
    if constexpr (OnOperands<Part>) {
      return operand | part;
    } else {
      return operand;
    }
  }
};

struct JoinStage {
  template <class Piped, class Part>
  auto operator()([[maybe_unused]] const Piped& piped, [[maybe_unused]] const Part& part) const {
    if constexpr (OnOperands<Part> || std::same_as<Part, Absent>) {
      return piped;
    } else if constexpr (Pipeable<Part> || is_expression<Part>) {
      return piped | part;
    } else {
      static_assert(never<Part>,
                    "heed: a Choice is a stage, a run of stages, or a function object that makes "
                    "one from a const Shape&.");
      return Refused{};
    }
  }
};

template <class Base, class T, int Width, class... Parts>
Base* new_subject_of_width(const Operands& operands, const hana::tuple<Parts...>& parts) {
  const auto q = hana::fold_left(parts, operands.q.view<T>(), JoinOperandStage{});
  const auto k = hana::fold_left(parts, operands.k.view<T>(), JoinOperandStage{});
  const auto pipeline = hana::fold_left(parts, limited<Width>(Scores(q, k)), JoinStage{}) |
                        Values(operands.v.view<T>());
  using Piped = std::remove_const_t<decltype(pipeline)>;
  constexpr Mistake fault = first_mistake<Space, Piped, Strided<T>, false>();
  if constexpr (fault != Mistake::none) {
    explain_mistake<fault>();
    return nullptr;
  } else if constexpr (std::same_as<Base, FullSubject>) {
    return new FullPipedSubject<T, Piped>(operands, pipeline);
  } else {
    return new PipedSubject<T, Piped>(operands, pipeline);
  }
}

/// Attention with `parts`, each of which is absent, an operand stage or a run of stages. `Base` is
/// Subject or FullSubject. The caller owns the result: a smart pointer to each pipeline's own class
/// would be more to compile.
template <class Base, class T, int... Ws, class... Parts>
Base* new_subject(Widths<Ws...>, const Operands& operands, const Parts&... parts) {
  const hana::tuple<Parts...> tuple(parts...);
  if constexpr (!on_gpu || sizeof...(Ws) == 0) {
    return new_subject_of_width<Base, T, 0>(operands, tuple);
  } else {
    constexpr int widths[] = {Ws...};
    constexpr std::array makers{&new_subject_of_width<Base, T, Ws, Parts...>...};
    // The widest refuses operands that are wider still.
    std::size_t n = 0;
    while (n + 1 < makers.size() && widths[n] < operands.shape.width) ++n;
    return makers[n](operands, tuple);
  }
}

}  // namespace heed::detail::bench
