#pragma once

// The half of `draw` that is compiled in the user's file.

#include <boost/hana/fold_left.hpp>
#include <boost/hana/for_each.hpp>
#include <cstdint>
#include <string>
#include <vector>

#include "heed/detail/reference/draw/render.hpp"
#include "heed/detail/reference/tiles/tiled_mask.hpp"
#include "heed/dsl/stages/scores.hpp"

namespace heed::detail {

template <class BackEnd, class Piped>
std::string render_on(const BackEnd& back_end, const Piped& pipeline, const DrawOptions& options,
                      PictureFormat format) {
  return with_tiled_mask<true>(
      back_end, pipeline, [&]<class Fused>(const TiledMask& tiled_mask, const Fused& fused) {
        const auto bias = [&](const Region& sequence, std::int64_t query,
                              std::int64_t key) -> double {
          return value_of(fused.score, sequence.point<typename Fused::Real>(query, key));
        };
        return render(tiled_mask, Fused::changes_scores ? BiasAt(bias) : BiasAt(), options, format);
      });
}

/// A pipeline of a variant's score and mask stages on operands of zeros, for drawing stages that
/// come without Scores.
template <class Space, class Stages>
auto with_dummy_operands(const Space& space, const Stages& variant, const DrawOptions& options) {
  std::vector<const TableInfo*> tables;
  hana::for_each(variant.stages, [&]<class S>([[maybe_unused]] const S& stage) {
    if constexpr (S::kind < StageKind::normaliser) {
      for_each_op(stage.tree, [&]<class Op>([[maybe_unused]] const Op& op) {
        if constexpr (is_lookup<Op>) tables.push_back(&op.info);
      });
    }
  });
  const DummyShape shape = dummy_shape(tables, options);
  const auto zeros = [&](std::int64_t rows) {
    return Tensor<float, typename Space::memory_space>(
        Kokkos::view_alloc(space, "heed::draw"), shape.batches, shape.heads, rows, shape.head_dim);
  };
  return hana::fold_left(variant.stages,
                         pipeline_of(Scores(zeros(shape.queries), zeros(shape.keys))),
                         []<class S>(const auto& before, [[maybe_unused]] const S& stage) {
                           if constexpr (S::kind < StageKind::normaliser) {
                             return before | stage;
                           } else {
                             return before;
                           }
                         });
}

template <class Space, class Argument>
std::string picture_of([[maybe_unused]] const Space& space,
                       [[maybe_unused]] const Argument& argument,
                       [[maybe_unused]] DrawOptions options,
                       [[maybe_unused]] PictureFormat format) {
  if constexpr (!Pipeable<Argument>) {
    static_assert(never<Argument>,
                  "heed: draw and to_svg take a pipeline, or stages such as CausalMask(); wrap an "
                  "expression in Mask(...) or Bias(...).");
  } else if constexpr (!PipelineOf<Argument>::refused &&
                       PipelineOf<Argument>::first != StageKind::source) {
    const auto pipeline = with_dummy_operands(space, pipeline_of(argument), options);
    options.tokens = 0;
    return picture_of(space, pipeline, options, format);
  } else if constexpr (is_runnable<Space, Argument>()) {
    return render_on(BackEndOf<Space>{space}, pipeline_of(argument), options, format);
  }
  return {};
}

}  // namespace heed::detail
