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
  PipedSubject(const Operands& its_operands, const Piped& pipeline)
      : Base(its_operands), pipeline_(pipeline) {}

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

  void call_unfused(const Intermediates& intermediates) const override {
    run_unfused(this->pipeline_, this->operands, intermediates);
  }
};

/// The head dims that a GPU compiles kernels for. An empty list stands for all.
template <int... Dims>
struct HeadDims {
  static constexpr int largest = sizeof...(Dims) == 0 ? int{max_head_dim} : std::max({0, Dims...});
};

/// `head_dims` starts with a 0, which the first real entry must exceed.
consteval bool are_rising_head_dims(std::initializer_list<int> head_dims) {
  return head_dims.size() > 1 && std::max(head_dims) <= max_head_dim &&
         std::ranges::adjacent_find(head_dims, std::greater_equal()) == head_dims.end();
}

struct AppendOperandStage {
  template <class Operand, class Piece>
  auto operator()(const Operand& operand, [[maybe_unused]] const Piece& piece) const {
    if constexpr (OnOperands<Piece>) {
      return operand | piece;
    } else {
      return operand;
    }
  }
};

struct AppendStage {
  template <class Piped, class Piece>
  auto operator()([[maybe_unused]] const Piped& piped, [[maybe_unused]] const Piece& piece) const {
    if constexpr (OnOperands<Piece> || std::same_as<Piece, Absent>) {
      return piped;
    } else if constexpr (Pipeable<Piece> || is_expression<Piece>) {
      return piped | piece;
    } else {
      static_assert(never<Piece>,
                    "heed: a Choice is a stage, a run of stages, or a function object that makes "
                    "one from a const Shape&.");
      return Refused{};
    }
  }
};

template <class Base, class T, int HeadDim, class... Pieces>
Base* new_subject_with_limit(const Operands& operands, const hana::tuple<Pieces...>& pieces) {
  const auto q = hana::fold_left(pieces, operands.q.view<T>(), AppendOperandStage{});
  const auto k = hana::fold_left(pieces, operands.k.view<T>(), AppendOperandStage{});
  const auto pipeline =
      hana::fold_left(pieces, with_head_dim_limit<HeadDim>(Scores(q, k)), AppendStage{}) |
      Values(operands.v.view<T>());
  using Piped = std::remove_const_t<decltype(pipeline)>;
  constexpr Mistake mistake = first_mistake<Space, Piped, Strided<T>, false>();
  if constexpr (mistake != Mistake::none) {
    explain_mistake<mistake>();
    return nullptr;
  } else if constexpr (std::same_as<Base, FullSubject>) {
    return new FullPipedSubject<T, Piped>(operands, pipeline);
  } else {
    return new PipedSubject<T, Piped>(operands, pipeline);
  }
}

/// Attention with `pieces`, each of which is Absent, an operand stage or a run of stages. `Base` is
/// Subject or FullSubject. The caller owns the result: a smart pointer to each pipeline's own class
/// would be more to compile.
template <class Base, class T, int... Dims, class... Pieces>
Base* new_subject(HeadDims<Dims...>, const Operands& operands, const Pieces&... pieces) {
  const hana::tuple<Pieces...> tuple(pieces...);
  if constexpr (!on_gpu || sizeof...(Dims) == 0) {
    return new_subject_with_limit<Base, T, 0>(operands, tuple);
  } else {
    constexpr int head_dims[] = {Dims...};
    constexpr std::array makers{&new_subject_with_limit<Base, T, Dims, Pieces...>...};
    // The last kernel refuses operands whose head dim is larger still.
    std::size_t n = 0;
    while (n + 1 < makers.size() && head_dims[n] < operands.shape.width) ++n;
    return makers[n](operands, tuple);
  }
}

}  // namespace heed::detail::bench
