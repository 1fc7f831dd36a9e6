#pragma once

// Stages that act on the rows of Q, K or V as they are loaded, as in `q | Rope(Pairs::halves)`.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/pipeline.hpp"
#include "heed/detail/dsl/stages/settings.hpp"
#include "heed/detail/dsl/support/view.hpp"
#include "heed/detail/dsl/transforms.hpp"
#include "heed/dsl/stages/cache.hpp"

namespace heed::detail {

/// An operand of a call, as its stages see it when they are checked. Each `expect` throws Error.
class OperandUse {
 public:
  /// As errors call it.
  virtual const char* name() const = 0;
  virtual std::int64_t head_dim() const = 0;

  /// That the call does not write to a table.
  virtual void expect_apart(const char* stage, const char* name, const Array& table) const = 0;

  /// That `positions` has an entry for each row of the operand, or that for each sequence.
  virtual void expect_positions(const char* stage, const Array& positions) const = 0;

  /// That a table has a row for each position in use: the operand's own, or else those of
  /// `positions`, if that is present.
  virtual void expect_table_rows(const char* stage, const char* name, const Array& table,
                                 const Array& positions) const = 0;

  /// That a table is (B or 1, rows, any), for the batch items and the rows that the operand has.
  virtual void expect_token_rows(const char* stage, const char* name, const Array& table) const = 0;

  /// That a weight is (D) or (H, D), for the operand's head dim and heads.
  virtual void expect_weight(const char* stage, const char* name, const Array& weight) const = 0;

 protected:
  ~OperandUse() = default;
};

/// The base of a stage on an operand. heed/dsl/operand_stage.hpp lists the members of one.
struct OperandStage {};

template <class T>
concept OnOperands = std::derived_from<T, OperandStage>;

struct NoStage : OperandStage {
  template <class Space>
  static constexpr bool within_reach = true;
  static constexpr bool reads_offset = false;

  static void check(const OperandUse&) {}

  template <class Real>
  static NoTransform lower(std::int64_t) {
    return {};
  }
};

template <class First, class Second>
struct TwoStages : OperandStage {
  template <class Space>
  static constexpr bool within_reach =
      First::template within_reach<Space> && Second::template within_reach<Space>;
  static constexpr bool reads_offset = First::reads_offset || Second::reads_offset;

  void check(const OperandUse& use) const {
    first.check(use);
    second.check(use);
  }

  template <class Real>
  auto lower(std::int64_t head_dim) const {
    return composed(first.template lower<Real>(head_dim), second.template lower<Real>(head_dim));
  }

  First first;
  Second second;
};

/// A View with stages. `Offset` is absent unless it is to run alone.
template <class View, class Stages, class Offset = Absent>
struct Staged {
  /// For `run` on this alone: the position of row 0, as a number or a View with one for each batch
  /// sequence. By default 0.
  template <class Value>
  [[nodiscard]] auto offset([[maybe_unused]] const Value& value) const {
    if constexpr (is_offset<Value>()) {
      return Staged<View, Stages, Value>{view, stages, value};
    } else {
      return *this;
    }
  }

  View view;
  Stages stages;
  Offset first_position;
};

template <class T>
inline constexpr bool is_staged = false;
template <class View, class Stages, class Offset>
inline constexpr bool is_staged<Staged<View, Stages, Offset>> = true;

template <class Space, class View, class Stages, class Offset>
inline constexpr bool reaches<Space, Staged<View, Stages, Offset>> =
    reaches<Space, View> && reaches<Space, Offset> && Stages::template within_reach<Space>;

// An operand of a pipeline is a View or a cache, with or without stages.

template <class T>
struct OperandParts {
  using bare_type = T;
  using stages_type = NoStage;
  static NoStage stages(const T&) { return {}; }
};

template <class View, class Stages, class Offset>
struct OperandParts<Staged<View, Stages, Offset>> {
  static_assert(std::same_as<Offset, Absent>,
                "heed: an operand of a pipeline takes its positions from Scores; use .query_offset "
                "or .key_offset there in place of .offset.");
  using bare_type = View;
  using stages_type = Stages;
  static const Stages& stages(const Staged<View, Stages, Offset>& x) { return x.stages; }
};

/// An operand without its stages.
template <class T>
using Bare = typename OperandParts<T>::bare_type;

template <class T>
const auto& bare(const T& operand) {
  if constexpr (is_staged<T>) {
    return operand.view;
  } else {
    return operand;  // NOLINT(bugprone-return-const-ref-from-parameter): no View is copied
  }
}

template <class T>
struct EntriesOf : std::type_identity<T> {};
template <AnyCache T>
struct EntriesOf<T> : std::type_identity<typename T::view_type> {};

/// The View that has an operand's entries.
template <class T>
using ViewIn = typename EntriesOf<Bare<T>>::type;

/// What may stand as K or V.
template <class T, std::size_t... Ranks>
concept CacheOperand = AnyCache<Bare<T>> || FloatingView<Bare<T>, Ranks...>;

/// Whether the rows of K or V can be widened to the accumulation type of `T`.
template <class Operand, class T>
concept Widens = std::same_as<T, double> || !std::same_as<ElementOf<ViewIn<Operand>>, double>;

/// Whether K and V are plain Views of Q's type. `either` leaves it to run time.
enum class Caching { plain, stored, either };

/// How K or V is stored, beside queries of type `T`.
template <class Operand, class T>
consteval Caching caching_of() {
  if constexpr (requires { Bare<Operand>::caching; }) {
    return Bare<Operand>::caching;
  } else if constexpr (AnyView<Bare<Operand>>) {
    return std::same_as<ElementOf<Bare<Operand>>, T> ? Caching::plain : Caching::stored;
  } else {
    return AnyCache<Bare<Operand>> ? Caching::stored : Caching::plain;
  }
}

template <class T>
decltype(auto) stages_of(const T& operand) {
  return OperandParts<T>::stages(operand);
}

template <AnyCache T>
Array array_of(const T& cache) {
  return array_of(cache.entries);
}

template <class View, class Stages, class Offset>
Array array_of(const Staged<View, Stages, Offset>& operand) {
  return array_of(operand.view);
}

/// The gradient that `with_grad` paired with an operand, or else an absent Array.
template <class T>
Array operand_gradient(const T& operand) {
  if constexpr (requires { bare(operand).gradient; }) {
    return array_of(bare(operand).gradient);
  } else {
    return {};
  }
}

template <class Real, class T>
auto transforms_of(const T& operand) {
  return stages_of(operand).template lower<Real>(array_of(operand).extent[3]);
}

template <OnOperands First, OnOperands Second>
auto operator|(const First& first, const Second& second) {
  return TwoStages<First, Second>{{}, first, second};
}

template <class View, OnOperands Stages>
  requires AnyView<View> || AnyCache<View>
auto operator|(const View& view, const Stages& stages) {
  return Staged<View, Stages>{view, stages, {}};
}

template <class View, class First, class Offset, OnOperands Second>
auto operator|(const Staged<View, First, Offset>& operand, const Second& second) {
  return Staged<View, TwoStages<First, Second>, Offset>{operand.view, operand.stages | second,
                                                        operand.first_position};
}

template <class Left, class Right>
  requires(Pipeable<Left> && OnOperands<Right>) ||
          ((OnOperands<Left> || is_staged<Left>) && Pipeable<Right>)
auto operator|(const Left&, const Right&) {
  static_assert(std::same_as<Left, Refused> || std::same_as<Right, Refused>,
                "heed: Rope and AddPositions act on an operand; write Scores(q | rope, k | rope). "
                "So does any OperandStage.");
  return Refused{};
}

}  // namespace heed::detail
