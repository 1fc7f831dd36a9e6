#include "heed/detail/benchmark/operands.hpp"

#include <Kokkos_Random.hpp>
#include <cstddef>
#include <exception>

#include "heed/dsl/error.hpp"

namespace heed::detail::bench {
namespace {

/// Fills a flat array in chunks, each from a generator of its own, so that the numbers do not
/// depend on the threads.
struct FillNormal {
  KOKKOS_FUNCTION void operator()(std::int64_t chunk) const {
    // Neighbouring seeds would give neighbouring numbers, so each is spread over all the bits.
    const std::uint64_t state = ((seed << 40) + static_cast<std::uint64_t>(chunk) + 1) * golden;
    Kokkos::Random_XorShift64<Space> engine((state ^ (state >> 32)) * golden);
    for (std::int64_t n = chunk * chunk_length; n < size && n < (chunk + 1) * chunk_length; ++n)
      line.set_real(0, 0, 0, n, engine.normal());
  }

  static constexpr std::int64_t chunk_length = 256;
  static constexpr std::uint64_t golden =
      0x9E3779B97F4A7C15;  // 2^64 / phi, as in Fibonacci hashing
  Array line;
  std::int64_t size;
  std::uint64_t seed;
};

std::uint8_t size_of(Element element) { return info_of(element).size; }

double bytes_of(Element element, const std::int64_t (&extent)[4]) {
  double bytes = size_of(element);
  for (const std::int64_t n : extent) bytes *= static_cast<double>(n);
  return bytes;
}

std::shared_ptr<void> allocate(double bytes) {
  using Memory = Space::memory_space;
  try {
    // Below 2^53 the count is exact in a double.
    if (bytes < 0x1p53) {
      return {Kokkos::kokkos_malloc<Memory>("heed::benchmark", static_cast<std::size_t>(bytes)),
              [](void* data) { Kokkos::kokkos_free<Memory>(data); }};
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the message below is clearer
  }
  fail("benchmark", {"cannot allocate ", bytes / 0x1p30, " GiB"});
}

}  // namespace

void randomise(const Array& array, std::uint64_t seed) {
  FillNormal fill{array, array.size(), seed};
  fill.line.stride[3] = 1;
  using Policy = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::int64_t>>;
  Kokkos::parallel_for("heed::randomise", Policy(0, fill.size / FillNormal::chunk_length + 1),
                       fill);
  Kokkos::fence();
}

Buffer::Buffer(Element element, const std::int64_t (&extent)[4], bool token_major)
    : memory_(allocate(bytes_of(element, extent))) {
  const auto [batches, heads, tokens, head_dim] = extent;
  array_ = {memory_.get(),
            {batches, heads, tokens, head_dim},
            {heads * tokens * head_dim, token_major ? head_dim : tokens * head_dim,
             token_major ? heads * head_dim : head_dim, 1},
            element,
            size_of(element),
            4};
}

Kokkos::LayoutStride Buffer::layout() const {
  Kokkos::LayoutStride strided;
  for (int axis = 0; axis < 4; ++axis) {
    strided.dimension[axis] = static_cast<std::size_t>(array_.extent[axis]);
    strided.stride[axis] = static_cast<std::size_t>(array_.stride[axis]);
  }
  return strided;
}

Operands::Operands(Element element, const Shape& its_shape)
    : shape(its_shape),
      q(element, {shape.batches, shape.heads, shape.queries, shape.width}, shape.token_major),
      k(element, {shape.batches, shape.kv_heads, shape.keys, shape.width}, shape.token_major),
      v(element, k.array().extent, shape.token_major),
      out(element, q.array().extent, shape.token_major) {
  randomise(q.array(), 1);
  randomise(k.array(), 2);
  randomise(v.array(), 3);
  // All bits set is NaN, so an earlier row's result, left in this memory, cannot pass for this
  // one's.
  const Array& result = out.array();
  const Kokkos::View<std::uint8_t*, Space, Kokkos::MemoryUnmanaged> bytes(
      static_cast<std::uint8_t*>(result.data), result.size() * result.element_size);
  Kokkos::deep_copy(bytes, std::uint8_t{0xff});
}

Intermediates::Intermediates(const Operands& operands)
    : q(operands.q.array().element, operands.q.array().extent),
      k(operands.k.array().element, operands.k.array().extent) {
  const Shape& shape = operands.shape;
  for (Buffer& matrix : matrices)
    matrix = Buffer(q.array().element, {shape.batches, shape.heads, shape.queries, shape.keys});
}

double Intermediates::matrix_bytes(const Operands& operands) {
  const Shape& shape = operands.shape;
  return 2 * bytes_of(operands.q.array().element,
                      {shape.batches, shape.heads, shape.queries, shape.keys});
}

}  // namespace heed::detail::bench
