// Compiled by scripts/gpu-compile. It is not run.

#include <cmath>
#include <cstdint>
#include <heed/heed.hpp>

using namespace heed;
using namespace heed::placeholders;

struct Mish {
  template <class T>
  KOKKOS_FUNCTION static T value(T x) {
    return x * math::tanh(math::softplus(x));
  }
};

/// Every operation, and with the next, every built-in stage. The widest kernel has the fewest pairs
/// to unroll.
template <class Space, class T>
void attend(const Space& space, const Tensor<T, Space>& x, const Tensor<T, Space>& out,
            const Kokkos::View<float***, Space>& lse, const Kokkos::View<float**, Space>& table,
            const Kokkos::View<std::int64_t*, Space>& ids) {
  const auto distance = cast<float>(abs(q_pos - k_pos));
  const auto mine =
      Modify(where(score > 0, sqrt(score), call(Mish{}, score) % 2)) |
      Bias(sin(distance) * cos(distance) - log(1 + exp(-distance)) + sigmoid(floor(distance / 3))) |
      Bias(lookup(table, kv_head, clamp(cast<int>(score), 0, 3)) * min(batch, max(head, 1))) |
      Bias(pow(exp2(-head), log2(head + 2)) + log1p(erf(head)) * softplus(lookup(table, 0, 0))) |
      Mask(((q_pos >> 6 ^ k_pos >> 6) & ~head) < (1 << batch | 1)) |
      Mask(!(q_index / 8 != k_index / 8) || cast<std::int64_t>(k_pos) % 4 >= 3);
  run(space,
      Scores(x, x).template max_head_width<512>().scale(0.5).lengths(ids) | SoftCap(30) |
          RelativeBias(table, 4) | AlibiBias(alibi_slopes<float, Space>(8)) | mine |
          DocumentMask(ids) | (CausalMask() || SlidingWindow(16)) | Softmax().lse(lse) | Values(x),
      out);
}

template <class T>
void attend_otherwise(const Tensor<T>& x, const Tensor<T>& out, const Kokkos::View<float***>& lse,
                      const Kokkos::View<T**>& table, const Kokkos::View<float*>& reals,
                      const Kokkos::View<int**>& marks) {
  const auto rope = Rope(Pairs::adjacent);
  run(Scores(x | AddPositions(table) | rope.tables(table, table).positions(marks),
             x | rope.frequencies(reals))
              .template max_head_width<512>() |
          BucketedBias(table) | RelativeKeys(table, 4) | DenseBias(table) |
          (DilatedWindow(8, 2) || ChunkMask(4) || PrefixMask(2) || NeighborhoodMask(8, 8, 3) ||
           DenseMask(marks) || BlockMask(marks, 4)) |
          Relu() | RelativeValues(table, 4) | Values(x | rope),
      out);
  run((x | rope).offset(3), out);
  append(x | rope, Paged(out, marks), Kokkos::subview(marks, 0, Kokkos::ALL));
  merge(x, lse, out, lse, out, lse);
}

/// The passes that come before and after the backward kernels.
void train(const Tensor<float>& x, const Kokkos::View<float***>& lse,
           const Kokkos::View<float**>& table, const Kokkos::View<float*>& sinks) {
  const auto learned = with_grad(table, table);
  backward(Scores(with_grad(x, x) | AddPositions(learned) | RmsNorm(learned, 1e-6) |
                      Rope(Pairs::halves).tables(lse, lse),
                  x)
                   .max_head_width<512>() |
               RelativeKeys(learned, 4) | SoftCap(30) |
               Softmax().sinks(with_grad(sinks, sinks)).lse(lse) | Dropout(0.1, 1) |
               RelativeValues(learned, 4) | Values(x),
           x, x);
}

/// The kernels that sort, invert and gather lists of keys.
void select(const Tensor<float>& x, const Kokkos::View<float***>& lse, const Tensor<int>& indices) {
  const auto pipeline = Scores(x, with_grad(x, x)).max_head_width<512>() |
                        (SelectedKeys(indices, 64) || SlidingWindow(8)) | Softmax().lse(lse) |
                        Values(x);
  run(pipeline, x);
  backward(pipeline, x, x);
}

using Half = Kokkos::Experimental::half_t;
template void attend_otherwise(const Tensor<Half>&, const Tensor<Half>&,
                               const Kokkos::View<float***>&, const Kokkos::View<Half**>&,
                               const Kokkos::View<float*>&, const Kokkos::View<int**>&);

template <class Space>
struct Uses {
  static void fused() { attend<Space, bfloat16>({}, {}, {}, {}, {}, {}); }

  static auto alibi(const Kokkos::View<float*** [512], Space>& x) {
    return alibi_attention(x, x, x, alibi_slopes<float, Space>(8));
  }

  static auto relative(const Kokkos::View<double**, Space>& scores,
                       const Kokkos::View<double*, Space>& table) {
    return relative_position_attention(scores, table, 4);
  }
};

template struct Uses<Kokkos::DefaultExecutionSpace>;
#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)
template struct Uses<Kokkos::DefaultHostExecutionSpace>;
#endif

/// Bounds are device code too.
void classify(const Kokkos::View<int*>& ids, const Kokkos::View<detail::Coverage*>& found) {
  const auto pipeline = CausalMask() | DocumentMask(ids) |
                        Mask(tanh(q_pos / 3 % 7 * 0.5) < sin(k_pos)) |
                        Mask(pow(q_pos, log1p(k_pos)) < (cast<std::int64_t>(q_pos) << k_pos));
  const auto mask = detail::fuse<float>(pipeline).mask;
  Kokkos::parallel_for(
      "classify", 1, KOKKOS_LAMBDA(int i) {
        found(i) = detail::coverage_of<float>(mask, {{0, 1}, {0, 1}, {0, 8}, {0, i + 1}});
      });
}
