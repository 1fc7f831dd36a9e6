#pragma once

// Normal random operands, and a pipeline on them as a call to time.

#include <Kokkos_Random.hpp>
#include <cstddef>
#include <functional>
#include <heed/heed.hpp>
#include <string>
#include <type_traits>

#include "measure.hpp"

namespace bench {

/// The element type of a workload that is timed in only one.
using Usual = std::conditional_t<on_gpu, heed::float16, float>;

/// The batch of a workload, in units of this: a GPU needs more work to fill it.
inline constexpr std::size_t batch_unit = on_gpu ? 16 : 1;

struct Shape {
  std::size_t batches;
  std::size_t heads;
  std::size_t kv_heads;
  std::size_t queries;
  std::size_t keys;
  std::size_t width;
  bool token_major = false;  ///< stored as (batch, token, head, feature), as a projection leaves it
};

template <class T>
struct DrawNormal {
  KOKKOS_FUNCTION void operator()(std::size_t run) const {
    auto engine = pool.get_state();
    for (std::size_t n = run * run_length; n < size && n < (run + 1) * run_length; ++n)
      data[n] = static_cast<T>(static_cast<float>(engine.normal()));
    pool.free_state(engine);
  }

  static constexpr std::size_t run_length = 256;
  Kokkos::Random_XorShift64_Pool<Space> pool;
  T* data;
  std::size_t size;
};

template <class View>
View randomised(const View& view) {
  using Draw = DrawNormal<typename View::value_type>;
  const Draw draw{{std::hash<std::string>{}(view.label())}, view.data(), view.span()};
  Kokkos::parallel_for("bench::randomise", draw.size / Draw::run_length + 1, draw);
  Kokkos::fence();
  return view;
}

template <class T>
auto random_tensor(const std::string& label, const Shape& shape, std::size_t heads,
                   std::size_t tokens) {
  const std::size_t width = shape.width;
  const Kokkos::LayoutStride layout(shape.batches, heads * tokens * width,              //
                                    heads, shape.token_major ? width : tokens * width,  //
                                    tokens, shape.token_major ? heads * width : width,  //
                                    width, 1);
  return randomised(Kokkos::View<T****, Kokkos::LayoutStride>(label, layout));
}

/// Attention with the stages of `variant`, which ends in a normaliser.
template <class T, class Variant, class... Stages>
Call attention(const Shape& shape, const Variant& variant, const Stages&... on_q_and_k) {
  const auto q = random_tensor<T>("q", shape, shape.heads, shape.queries);
  const auto k = random_tensor<T>("k", shape, shape.kv_heads, shape.keys);
  const auto v = random_tensor<T>("v", shape, shape.kv_heads, shape.keys);
  const auto out = random_tensor<T>("out", shape, shape.heads, shape.queries);
  return [=] {
    heed::run(
        heed::Scores((q | ... | on_q_and_k), (k | ... | on_q_and_k)) | variant | heed::Values(v),
        out);
  };
}

}  // namespace bench
