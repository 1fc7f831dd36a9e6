#include <array>
#include <cstddef>
#include <numeric>
#include <string>

#include "fixed.hpp"

namespace bench {
namespace {

using namespace heed;
using namespace heed::placeholders;

/// A CPU computes in float whatever the operands, so there a 16-bit form is held against float.
template <class T, int... Ws, class Variant>
void add_16_bit(Rows& rows, const std::string& name, const Shape& shape, const Variant& variant) {
  if constexpr (on_gpu) {
    add_in_full<T, Ws...>(rows, name, shape, variant);
  } else {
    add(rows, name,
        [=] { return against(attention<T>(shape, variant), attention<float>(shape, variant)); });
  }
}

/// A workload of the given width, its 16-bit forms, and the shapes around it.
template <int Width, class Variant>
void add_family(Rows& rows, const std::string& name, const Shape& shape, const Variant& variant) {
  add_in_full<float, Width>(rows, name + "/float", shape, variant);
  add_16_bit<float16, Width>(rows, name + "/float16", shape, variant);
  add_16_bit<bfloat16, Width>(rows, name + "/bfloat16", shape, variant);
  const auto add_neighbour = [&](const char* change, void (*apply)(Shape&)) {
    Shape neighbour = shape;
    apply(neighbour);
    add_in_full<Usual, Width, 128>(rows, name + "/" + change, neighbour, variant);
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
  const Shape alibi_shape{batch_unit, 8, 8, 4096, 4096, 64};

  add_family<64>(rows, "dense", {batch_unit, 8, 8, 2048, 2048, 64}, Softmax());
  add_family<128>(rows, "causal", {batch_unit, 8, 8, 2048, 2048, 128}, causal);
  add_family<64>(rows, "alibi", alibi_shape, alibi);
  add_family<64>(rows, "relative", {batch_unit, 8, 8, 2048, 2048, 64},
                 RelativeBias(table, 128) | Softmax());
  add_family<64>(rows, "short", {16 * batch_unit, 12, 12, 128, 128, 64}, Softmax());
  add_in_full<Usual, 64>(rows, "dense/one_head", {batch_unit, 1, 1, 2048, 2048, 64}, Softmax());
  add_in_full<Usual, 128>(rows, "causal/one_head", {batch_unit, 1, 1, 2048, 2048, 128}, causal);
  add_in_full<Usual, 128>(rows, in_usual_type("softcap"), {batch_unit, 8, 4, 2048, 2048, 128},
                          SoftCap(50) | causal);
  add_in_full<Usual, 64>(rows, in_usual_type("window"), {batch_unit, 8, 8, 8192, 8192, 64},
                         SlidingWindow(512) | causal);
  add_in_full<Usual, 64>(rows, in_usual_type("documents"), {batch_unit, 8, 8, 4096, 4096, 64},
                         DocumentMask(packed_ids()) | causal);

  add(rows, "alibi/by_hand", [=] {
    const auto by_hand =
        Modify(score + lookup(slopes, head) * (k_pos - q_pos)) | Mask(q_pos >= k_pos) | Softmax();
    return against(attention<Usual, 64>(alibi_shape, by_hand),
                   attention<Usual, 64>(alibi_shape, alibi));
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
    insist_on(verdict_on(pipeline, detail::array_of(out)));
    return against([=] { run(pipeline, out); }, [=] { Kokkos::deep_copy(out, scores); });
  });
}

}  // namespace

void add_workloads(Rows& rows) {
  add_attention(rows);
  add_relative_position(rows, "float", 4096);
  add_relative_position(rows, "odd_length", 4093);
}

}  // namespace bench
