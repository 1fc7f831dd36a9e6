#pragma once

// A pipeline as an eager framework would run it: a kernel for each stage, from one matrix of
// queries by keys to the next. The kernels are Heed's own, and the matrices have the operands'
// type.

#include <boost/hana/at.hpp>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "heed/detail/benchmark/operands.hpp"
#include "heed/dsl/language.hpp"
#include "heed/dsl/stages/scores.hpp"
#include "heed/run.hpp"

namespace heed::detail::bench {

/// `source.max_head_width<Width>()`, unless `HeadDim` is 0.
template <int HeadDim, class Source>
auto with_head_dim_limit(const Source& source) {
  if constexpr (HeadDim == 0) {
    return source;
  } else {
    return source.template max_head_width<HeadDim>();
  }
}

/// Whether a stage needs more than the matrix of scores or weights, as one that reads Q or kv_head
/// does. Such a stage stays fused with one of the two matrix products.
template <class S>
consteval bool needs_operands() {
  if constexpr (requires { S::tree; }) {
    using Tree = decltype(S::tree);
    return S::kind == StageKind::value_term || !projects_only<Tree, void> ||
           reads<Tree, Input::kv_head>;
  } else {
    return false;
  }
}

/// The stages before `begin` run with the product Q K^T, those from `end` on with the product with
/// V, and each of the rest alone.
struct StageSplit {
  std::size_t begin;
  std::size_t end;
  std::size_t first_mask;
};

template <class... Stages>
consteval StageSplit split_of() {
  constexpr StageKind kinds[] = {Stages::kind...};
  constexpr bool attached[] = {needs_operands<Stages>()...};
  constexpr std::size_t last = sizeof...(Stages) - 1;
  StageSplit split{1, last, last};
  for (std::size_t n = 1; n < last; ++n) {
    if (attached[n] && kinds[n] < StageKind::normaliser) split.begin = n + 1;
    if (attached[n] && kinds[n] >= StageKind::normaliser && n < split.end) split.end = n;
    if (kinds[n] == StageKind::mask && n < split.first_mask) split.first_mask = n;
  }
  return split;
}

/// Runs one stage from matrix to matrix. `Masked` says that a mask has run before, whose -inf this
/// stage must keep.
template <class T, bool Masked, class S>
void run_stage(const S& stage, const Buffer& from, const Buffer& to) {
  const auto source = Scores(from.view<T>());
  if constexpr (Masked) {
    run(source | Mask(placeholders::score != lowest<double>) | stage, to.view<T>());
  } else if constexpr (S::kind >= StageKind::normaliser && requires { stage.tree; }) {
    run(source | make_stage<StageKind::score>(stage.name, stage.tree), to.view<T>());
  } else {
    run(source | stage, to.view<T>());
  }
}

/// An operand after its transforms: itself if it has none, and otherwise `to`.
template <class T, class Operand>
Strided<T> with_stages_done(const Operand& operand, [[maybe_unused]] std::int64_t offset,
                            [[maybe_unused]] const Buffer& to) {
  if constexpr (is_staged<Operand>) {
    run(operand.offset(offset), to.view<T>());
    return to.view<T>();
  } else {
    return operand;
  }
}

template <class T, class Source, class... Attached>
void run_first_product(const Shape& shape, const Intermediates& intermediates, const Buffer& to,
                       const Source& source, const Attached&... attached) {
  const auto q = with_stages_done<T>(source.queries(), shape.keys - shape.queries, intermediates.q);
  const auto k = with_stages_done<T>(source.keys(), 0, intermediates.k);
  run((with_head_dim_limit<Source::head_dim_limit>(Scores(q, k)) | ... | attached), to.view<T>());
}

template <class T, int HeadDim, class First, class... Rest>
void run_second_product(const Buffer& from, const Buffer& to, const First& first,
                        const Rest&... rest) {
  const auto source = with_head_dim_limit<HeadDim>(Scores(from.view<T>()));
  if constexpr (First::kind == StageKind::normaliser) {
    run(((source | first) | ... | rest), to.view<T>());
  } else {
    run(((source | Activation(placeholders::score) | first) | ... | rest), to.view<T>());
  }
}

template <std::size_t Begin, std::size_t End, std::size_t FirstMask, class Piped,
          std::size_t... Before, std::size_t... Alone, std::size_t... After>
void run_split(const Piped& pipeline, const Operands& operands, const Intermediates& intermediates,
               std::index_sequence<Before...>, std::index_sequence<Alone...>,
               std::index_sequence<After...>) {
  using T = ElementIn<Piped>;
  const auto& matrices = intermediates.matrices;
  run_first_product<T>(operands.shape, intermediates, matrices[0],
                       hana::at_c<Before>(pipeline.stages)...);
  (run_stage<T, (FirstMask < Begin + Alone && Piped::kinds[Begin + Alone] == StageKind::score)>(
       hana::at_c<Begin + Alone>(pipeline.stages), matrices[Alone % 2], matrices[1 - Alone % 2]),
   ...);
  run_second_product<T, FirstStage<Piped>::head_dim_limit>(
      matrices[(End - Begin) % 2], operands.out, hana::at_c<End + After>(pipeline.stages)...);
}

/// Writes what `run(pipeline, operands.out)` does, but for rounding. The pipeline goes from
/// `operands` to Values, and its source has no setting but max_head_width. Each kernel is compiled
/// once for all the pipelines that have it.
template <class... Stages>
void run_unfused(const Pipeline<Stages...>& pipeline, const Operands& operands,
                 const Intermediates& intermediates) {
  constexpr StageSplit split = split_of<Stages...>();
  run_split<split.begin, split.end, split.first_mask>(
      pipeline, operands, intermediates, std::make_index_sequence<split.begin>{},
      std::make_index_sequence<split.end - split.begin>{},
      std::make_index_sequence<sizeof...(Stages) - split.end>{});
}

}  // namespace heed::detail::bench
