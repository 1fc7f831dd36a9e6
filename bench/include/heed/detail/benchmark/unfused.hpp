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

/// `source.max_head_width<Width>()`, unless `Width` is 0.
template <int Width, class Source>
auto limited(const Source& source) {
  if constexpr (Width == 0) {
    return source;
  } else {
    return source.template max_head_width<Width>();
  }
}

/// Whether a matrix alone is too little for a stage, which then stays with one of the products.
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

/// Of a pipeline's stages, those before `begin` run with the first product, and those from `end` on
/// with the second.
struct Cuts {
  std::size_t begin;
  std::size_t end;
  std::size_t first_mask;
};

template <class... Stages>
consteval Cuts cuts_of() {
  constexpr StageKind kinds[] = {Stages::kind...};
  constexpr bool tied[] = {needs_operands<Stages>()...};
  constexpr std::size_t last = sizeof...(Stages) - 1;
  Cuts cuts{1, last, last};
  for (std::size_t n = 1; n < last; ++n) {
    if (tied[n] && kinds[n] < StageKind::normaliser) cuts.begin = n + 1;
    if (tied[n] && kinds[n] >= StageKind::normaliser && n < cuts.end) cuts.end = n;
    if (kinds[n] == StageKind::mask && n < cuts.first_mask) cuts.first_mask = n;
  }
  return cuts;
}

/// One stage, from matrix to matrix. `Masked` if it might bring back pairs that a mask removed.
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

/// An operand with no stages left: the one given, or else `to`.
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

template <class T, class Source, class... Tied>
void run_first_product(const Shape& shape, const Intermediates& between, const Buffer& to,
                       const Source& source, const Tied&... tied) {
  const auto q = with_stages_done<T>(source.queries(), shape.keys - shape.queries, between.q);
  const auto k = with_stages_done<T>(source.keys(), 0, between.k);
  run((limited<Source::head_dim_limit>(Scores(q, k)) | ... | tied), to.view<T>());
}

template <class T, int Width, class First, class... Rest>
void run_second_product(const Buffer& from, const Buffer& to, const First& first,
                        const Rest&... rest) {
  const auto source = limited<Width>(Scores(from.view<T>()));
  if constexpr (First::kind == StageKind::normaliser) {
    run(((source | first) | ... | rest), to.view<T>());
  } else {
    run(((source | Activation(placeholders::score) | first) | ... | rest), to.view<T>());
  }
}

template <std::size_t Begin, std::size_t End, std::size_t FirstMask, class Piped,
          std::size_t... Before, std::size_t... Alone, std::size_t... After>
void run_in_parts(const Piped& pipeline, const Operands& operands, const Intermediates& between,
                  std::index_sequence<Before...>, std::index_sequence<Alone...>,
                  std::index_sequence<After...>) {
  using T = ElementIn<Piped>;
  const auto& matrices = between.matrices;
  run_first_product<T>(operands.shape, between, matrices[0],
                       hana::at_c<Before>(pipeline.stages)...);
  (run_stage<T, (FirstMask < Begin + Alone && Piped::kinds[Begin + Alone] == StageKind::score)>(
       hana::at_c<Begin + Alone>(pipeline.stages), matrices[Alone % 2], matrices[1 - Alone % 2]),
   ...);
  run_second_product<T, FirstStage<Piped>::head_dim_limit>(
      matrices[(End - Begin) % 2], operands.out, hana::at_c<End + After>(pipeline.stages)...);
}

/// Writes what `run(pipeline, operands.out)` does, but for rounding. The pipeline goes from
/// `operands` to Values, and its source has no setting but the head width. Each part is compiled
/// once for all the pipelines that have it.
template <class... Stages>
void run_unfused(const Pipeline<Stages...>& pipeline, const Operands& operands,
                 const Intermediates& between) {
  constexpr Cuts cuts = cuts_of<Stages...>();
  run_in_parts<cuts.begin, cuts.end, cuts.first_mask>(
      pipeline, operands, between, std::make_index_sequence<cuts.begin>{},
      std::make_index_sequence<cuts.end - cuts.begin>{},
      std::make_index_sequence<sizeof...(Stages) - cuts.end>{});
}

}  // namespace heed::detail::bench
