#pragma once

#include "heed/detail/result.hpp"
#include "heed/dsl/stages/scores.hpp"
#include "heed/dsl/stages/softmax.hpp"
#include "heed/dsl/stages/values.hpp"
#include "heed/dsl/variants/alibi_bias.hpp"
#include "heed/dsl/variants/causal_mask.hpp"
#include "heed/run.hpp"

namespace heed {

/// Runs `Scores(q, k) | AlibiBias(slopes) | CausalMask() | Softmax() | Values(v)` into a new Tensor
/// of `q`'s element type and memory space. `slopes` has an entry for each head of `q`. It enqueues
/// and throws as `run` does.
template <detail::ExecutionSpace Space, class Queries, class Keys, class V, class Slopes>
[[nodiscard]] auto alibi_attention([[maybe_unused]] const Space& space, const Queries& q,
                                   const Keys& k, const V& v, const Slopes& slopes) {
  const auto pipeline = Scores(q, k) | AlibiBias(slopes) | CausalMask() | Softmax() | Values(v);
  if constexpr (detail::PipelineOf<decltype(pipeline)>::refused) {
    return Tensor<float>{};
  } else {
    auto out =
        detail::make_result<Queries, typename Queries::non_const_value_type****,
                            Kokkos::LayoutRight>(space, "heed::alibi_attention", q.extent(0),
                                                 q.extent(1), q.extent(2), v.extent(V::rank - 1));
    run(space, pipeline, out);
    return out;
  }
}

/// `alibi_attention` on the default instance of `q`'s execution space.
template <class Queries, class Keys, class V, class Slopes>
[[nodiscard]] auto alibi_attention(const Queries& q, const Keys& k, const V& v,
                                   const Slopes& slopes) {
  return alibi_attention(detail::default_instance<Queries>(), q, k, v, slopes);
}

}  // namespace heed
