// The rows of heed-bench that scripts/compare also gives to other libraries.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <type_traits>

#include "fixed.hpp"
#include "selected.hpp"

namespace bench {
namespace {

using namespace heed;
using namespace heed::placeholders;

template <class T, int HeadDim, class Variant>
void add_in_type(Rows& rows, const std::string& name, const Shape& shape, const Variant& variant) {
  if constexpr (has_float_baseline<T>) {
    const auto prepare = [=](const Options& options) {
      const auto in_float = full_attention<float>(shape, variant);
      const double flops = useful_flops(in_float->counts(), shape);
      return as_flops(attention<T>(shape, variant), flops, options, in_float);
    };
    rows.push_back({in_type<T>(name), prepare});
  } else {
    add_in_full<T, HeadDim>(rows, in_type<T>(name), shape, variant);
  }
}

/// Adds a workload in the types of scripts/compare.
template <int HeadDim, class Variant>
void add_workload(Rows& rows, const std::string& name, const Shape& shape, const Variant& variant) {
  add_in_type<DefaultElement, HeadDim>(rows, name, shape, variant);
  add_in_type<bfloat16, HeadDim>(rows, name, shape, variant);
}

/// Adds a workload in float and in both 16-bit types, and in a few nearby shapes.
template <int HeadDim, class Variant>
void add_family(Rows& rows, const std::string& name, const Shape& shape, const Variant& variant) {
  add_workload<HeadDim>(rows, name, shape, variant);
  add_in_type<std::conditional_t<on_gpu, float, float16>, HeadDim>(rows, name, shape, variant);
  const auto add_neighbour = [&](const char* change, void (*apply)(Shape&)) {
    Shape neighbour = shape;
    apply(neighbour);
    add_in_full<DefaultElement, HeadDim, 128>(rows, name + "/" + change, neighbour, variant);
  };
  add_neighbour("odd_length", [](Shape& s) { s.queries = s.keys -= 3; });
  add_neighbour("width_80", [](Shape& s) { s.width = 80; });
  add_neighbour("width_96", [](Shape& s) { s.width = 96; });
  add_neighbour("token_major", [](Shape& s) { s.token_major = true; });
}

auto packed_ids() {
  constexpr std::array lengths{700, 90, 1300, 250, 31, 1000, 725};
  const Kokkos::View<int*, Kokkos::HostSpace> ends("ends", lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), &ends(1));
  return Kokkos::create_mirror_view_and_copy(Space::memory_space(), document_ids(ends));
}

void add_attention(Rows& rows) {
  const auto slopes = alibi_slopes(8);
  const auto table = randomised(Kokkos::View<float**>("table", 8, 257));
  const auto causal = CausalMask() | Softmax();
  const auto alibi = AlibiBias(slopes) | causal;
  const Shape alibi_shape{default_batch, 8, 8, 4096, 4096, 64};

  add_family<64>(rows, "dense", {default_batch, 8, 8, 2048, 2048, 64}, Softmax());
  add_family<128>(rows, "causal", {default_batch, 8, 8, 2048, 2048, 128}, causal);
  add_family<64>(rows, "alibi", alibi_shape, alibi);
  add_family<64>(rows, "relative", {default_batch, 8, 8, 2048, 2048, 64},
                 RelativeBias(table, 128) | Softmax());
  add_family<64>(rows, "short", {16 * default_batch, 12, 12, 128, 128, 64}, Softmax());
  add_in_full<DefaultElement, 64>(rows, "dense/one_head", {default_batch, 1, 1, 2048, 2048, 64},
                                  Softmax());
  add_in_full<DefaultElement, 128>(rows, "causal/one_head", {default_batch, 1, 1, 2048, 2048, 128},
                                   causal);
  add_workload<128>(rows, "softcap", {default_batch, 8, 4, 2048, 2048, 128}, SoftCap(50) | causal);
  add_workload<64>(rows, "window", {default_batch, 8, 8, 8192, 8192, 64},
                   SlidingWindow(512) | causal);
  add_workload<64>(rows, "documents", {default_batch, 8, 8, 4096, 4096, 64},
                   DocumentMask(packed_ids()) | causal);

  add(rows, "alibi/by_hand", [=] {
    const auto by_hand =
        Modify(score + lookup(slopes, head) * (k_pos - q_pos)) | Mask(q_pos >= k_pos) | Softmax();
    return against(attention<DefaultElement, 64>(alibi_shape, by_hand),
                   attention<DefaultElement, 64>(alibi_shape, alibi));
  });
}

template <int HeadDim>
void add_selected(Rows& rows, const std::string& name, const Shape& shape, int count, int block) {
  const auto prepare = [=](const Options& options) {
    // A query keeps its own block as far as itself, and all of the others.
    double pairs = 0;
    for (std::int64_t query = 0; query < shape.queries; ++query)
      pairs += static_cast<double>(std::min<std::int64_t>(query / block, count - 1) * block +
                                   query % block + 1);
    return as_flops(
        attention<DefaultElement, HeadDim>(shape, selected_keys(shape, count, block) | Softmax()),
        4 * HeadDim * pairs * static_cast<double>(shape.batches * shape.heads), options);
  };
  rows.push_back({in_type<DefaultElement>("selected_" + name), prepare});
}

void add_selected_keys(Rows& rows) {
  add_selected<128>(rows, "blocks", {1, 16, 1, 16384, 16384, 128}, 16, 64);
  add_selected<128>(rows, "tokens", {1, 32, 1, 8192, 8192, 128}, 1024, 1);
  add_selected<64>(rows, "per_head", {1, 8, 8, 8192, 8192, 64}, 4, 256);
  add(rows, "selected_blocks/tenfold_context", [] {
    const auto last_queries = [](std::int64_t keys) {
      const Shape shape{1, 16, 1, 4096, keys, 128};
      return attention<DefaultElement, 128>(shape, selected_keys(shape, 16, 64) | Softmax());
    };
    return against(last_queries(163'840), last_queries(16'384));
  });
}

void add_relative_position(Rows& rows, const std::string& name, std::size_t tokens) {
  add(rows, "relative_position/" + name, [=] {
    const auto scores = randomised(Kokkos::View<float**>("scores", tokens, tokens));
    const auto table = randomised(Kokkos::View<float*>("table", 257));
    const Kokkos::View<float**> out("out", tokens, tokens);
    const auto pipeline = Scores(scores) | RelativeBias(table, 128);
    run(pipeline, out);
    Kokkos::fence();
    throw_if_wrong(verdict_on(pipeline, detail::array_of(out)));
    return against([=] { run(pipeline, out); }, [=] { Kokkos::deep_copy(out, scores); });
  });
}

}  // namespace

void add_workloads(Rows& rows) {
  add_attention(rows);
  add_selected_keys(rows);
  add_relative_position(rows, "float", 4096);
  add_relative_position(rows, "odd_length", 4093);
}

}  // namespace bench
