// The decode rows of heed-bench.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <random>
#include <string>

#include "fixed.hpp"

namespace bench {
namespace {

using namespace heed;

constexpr Shape decode_shape{default_batch, 32, 8, 1, 16384, 128};

/// Plain attention of the operands' Q on the caches `k` and `v`.
template <int HeadDim, class T = DefaultElement>
std::shared_ptr<const Subject> on_caches(const Operands& operands, const auto& k, const auto& v) {
  const auto pipeline =
      Scores(operands.q.view<T>(), k).template max_head_width<HeadDim>() | Softmax() | Values(v);
  return std::make_shared<PipedSubject<T, decltype(pipeline)>>(operands, pipeline);
}

std::shared_ptr<const Subject> plain(const Operands& operands) {
  return on_caches<128>(operands, operands.k.view<DefaultElement>(),
                        operands.v.view<DefaultElement>());
}

Operands default_operands(const Shape& shape) {
  return {detail::element_of<DefaultElement>, shape};
}

/// The operands' K and V, appended to the empty caches that `make()` gives.
std::shared_ptr<const Subject> stored_in(const Operands& operands, const auto& make) {
  const Kokkos::View<int*> lengths("lengths", operands.shape.batches);
  Kokkos::deep_copy(lengths, static_cast<int>(operands.shape.keys));
  const auto k = make();
  const auto v = make();
  append(operands.k.view<DefaultElement>(), operands.v.view<DefaultElement>(), k, v, lengths);
  return on_caches<128>(operands, k, v);
}

template <class T>
Tensor<T> whole_cache() {
  return Tensor<T>("cache", decode_shape.batches, decode_shape.kv_heads, decode_shape.keys,
                   decode_shape.width);
}

template <class Entry>
auto with_row_scales() {
  return Quantized(whole_cache<Entry>(),
                   Kokkos::View<float***, Kokkos::LayoutRight>(
                       "scales", decode_shape.batches, decode_shape.kv_heads, decode_shape.keys));
}

/// Adds a row that times a way to store the cache, with a plain cache as the baseline.
void add_storage(Rows& rows, const std::string& name, const auto& make) {
  add(rows, "decode/" + name, [=] {
    const Operands operands = default_operands(decode_shape);
    return against(stored_in(operands, make), plain(operands));
  });
}

template <class T>
void add_float16_storage([[maybe_unused]] Rows& rows) {
  if constexpr (sizeof(T) > 2) add_storage(rows, "float16", whole_cache<float16>);
}

/// Q and the output are in bfloat16 too.
void add_bfloat16(Rows& rows) {
  add(rows, in_type<bfloat16>("decode"), [] {
    return as_reads(attention<bfloat16, 128>(decode_shape, Softmax()),
                    has_float_baseline<bfloat16> ? plain(default_operands(decode_shape)) : nullptr);
  });
}

/// Pages of 16 tokens, in a random order.
auto shuffled_pages() {
  constexpr std::int64_t page = 16;
  const Kokkos::View<int**, Kokkos::HostSpace> table("pages", decode_shape.batches,
                                                     decode_shape.keys / page);
  std::iota(table.data(), table.data() + table.size(), 0);
  std::shuffle(table.data(), table.data() + table.size(),
               std::mt19937(1));  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  return Paged(
      Tensor<DefaultElement>("pool", table.size(), decode_shape.kv_heads, page, decode_shape.width),
      Kokkos::create_mirror_view_and_copy(Space::memory_space(), table));
}

void add_shape(Rows& rows, const std::string& name, const Shape& shape) {
  add(rows, name, [=] { return as_reads(plain(default_operands(shape))); });
}

/// A step of 16 items on one cache, with a cache for each item as the baseline.
void add_shared_prefix(Rows& rows) {
  add(rows, "decode/shared_prefix", [] {
    Shape shape = decode_shape;
    shape.batches = 16;
    const Operands copies = default_operands(shape);
    const auto first_item = [](const Buffer& cache) {
      auto layout = cache.view<DefaultElement>().layout();
      layout.dimension[0] = 1;
      return Strided<DefaultElement>(cache.view<DefaultElement>().data(), layout);
    };
    return against(on_caches<128>(copies, first_item(copies.k), first_item(copies.v)),
                   plain(copies));
  });
}

/// Latent attention: one head of K, whose first features are also V.
void add_latent(Rows& rows) {
  rows.push_back({"decode/latent", [](const Options& options) {
                    constexpr Shape shape{default_batch, 128, 1, 1, 16384, 576};
                    constexpr std::int64_t value_head_dim = 512;
                    Operands operands = default_operands(shape);
                    operands.out = Buffer(detail::element_of<DefaultElement>,
                                          {shape.batches, shape.heads, 1, value_head_dim});
                    const auto k = operands.k.view<DefaultElement>();
                    const auto v =
                        Kokkos::subview(k, Kokkos::ALL, Kokkos::ALL, Kokkos::ALL,
                                        std::pair<std::int64_t, std::int64_t>(0, value_head_dim));
                    const double flops = 2.0 * shape.batches * shape.heads * shape.keys *
                                         (shape.width + value_head_dim);
                    return as_flops(on_caches<shape.width>(operands, k, v), flops, options);
                  }});
}

}  // namespace

void add_generation(Rows& rows) {
  add_shape(rows, in_type<DefaultElement>("decode"), decode_shape);
  add_bfloat16(rows);
  add_shape(rows, "decode/one_head",
            {1, 1, 1, 1, decode_shape.kv_heads * decode_shape.keys, decode_shape.width});
  add_shape(rows, "decode/64_keys", {1, 8, 8, 1, 64, 64});
  for (const std::int64_t queries : {2, 4, 8, 16, 32, 64, 65}) {
    Shape shape = decode_shape;
    shape.queries = queries;
    add_shape(rows, "decode/queries:" + std::to_string(queries), shape);
  }
  add_float16_storage<DefaultElement>(rows);
  add_storage(rows, "int8", with_row_scales<std::int8_t>);
  add_storage(rows, "fp8", with_row_scales<float8_e4m3>);
  add_storage(rows, "fp8_one_scale", [] { return Quantized(whole_cache<float8_e4m3>(), 0x1p-6); });
  add_storage(rows, "paged", shuffled_pages);
  add_shared_prefix(rows);
  add_latent(rows);
}

}  // namespace bench
