// One kernel of each kind, whose registers and matrix instructions scripts/gpu-compile counts.

#include <heed/heed.hpp>

using namespace heed;

using Reals = Kokkos::View<float*>;
using Ids = Kokkos::View<int*>;

// A compiler that missed this would still give right results, but slowly.
using Alibi =
    decltype(detail::fuse<float>(Scores(Tensor<float>(), Tensor<float>()) | AlibiBias(Reals())));
static_assert(detail::gpu::rows_wanted<Alibi::score_type> == 1);

template <int Width, class T>
void alibi(const Tensor<T>& x, const Reals& slopes, const Tensor<T>& out) {
  const auto scores = Scores(x, x).template max_head_width<Width>();
  run(scores | AlibiBias(slopes) | CausalMask() | Softmax() | Values(x), out);
}

template <int Width, class T>
void documents(const Tensor<T>& x, const Reals& table, const Ids& ids, const Tensor<T>& out) {
  const auto scores = Scores(x, x).template max_head_width<Width>();
  run(scores | SoftCap(30) | RelativeBias(table, 128) | DocumentMask(ids) | Softmax() | Values(x),
      out);
}

template <int Width, class T>
void rotary(const Tensor<T>& x, const Reals& sinks, const Tensor<T>& out) {
  const auto rope = Rope(Pairs::halves);
  const auto scores = Scores(x | rope, x | rope).template max_head_width<Width>();
  run(scores | CausalMask() | Softmax().sinks(sinks) | Values(x), out);
}

template <int Width, class T>
void sigmoid(const Tensor<T>& x, const Tensor<T>& out) {
  const auto scores = Scores(x, x).template max_head_width<Width>();
  run(scores | CausalMask() | Sigmoid(-8) | Dropout(0.1, 1) | Values(x), out);
}

void attend(const Tensor<float16>& half, const Tensor<bfloat16>& brain,
            [[maybe_unused]] const Tensor<float>& single, const Reals& reals,
            [[maybe_unused]] const Ids& ids) {
  alibi<64>(half, reals, half);
  alibi<128>(brain, reals, brain);
#if !defined(HEED_TARGET_sm_90) && !defined(HEED_TARGET_gfx942)  // the forms of sm_80 and gfx90a
#if !defined(HEED_TARGET_sm_90a)
  alibi<256>(half, reals, half);
  alibi<64>(single, reals, single);
#endif
  documents<64>(brain, reals, ids, brain);
  documents<128>(half, reals, ids, half);
  rotary<128>(brain, reals, brain);
  sigmoid<64>(half, half);
#endif
}
