#include "support/dot_product.hpp"

#include <atomic>
#include <bit>
#include <cmath>
#include <cstddef>
#include <limits>
#include <utility>

#include "cpu/src/simd/pair_product.hpp"
#include "cpu/src/simd/tile_ops.hpp"

namespace heed::test {
namespace {

namespace cpu = detail::cpu;

/// VDPBF16PS, as Intel's manual describes it: the high halves first, each product fused with its
/// addition and rounded to nearest, with subnormal operands and results flushed to zero.
template <std::size_t Lanes>
struct ModelledInstruction {
  template <class T>
  struct Vector {
    friend Vector operator+(Vector x, auto y) {
      for (T& lane : x.lanes) lane += static_cast<T>(y);
      return x;
    }
    friend Vector operator*(Vector x, T y) {
      for (T& lane : x.lanes) lane *= y;
      return x;
    }

    T lanes[Lanes];
  };
  using Floats = Vector<float>;
  using Pairs = Vector<std::uint32_t>;

  static float flushed(float x) {
    return std::abs(x) < std::numeric_limits<float>::min() ? std::copysign(0.F, x) : x;
  }

  [[gnu::noinline]] static Floats dot(const Floats& sums, const Pairs& a, const Pairs& b) {
    Floats result = sums;
    for (const int shift : {0, 16}) {
      const auto half = [shift](std::uint32_t pair) -> double {
        return flushed(std::bit_cast<float>(pair << shift & 0xffff0000));
      };
      for (std::size_t n = 0; n < Lanes; ++n) {
        result.lanes[n] = flushed(
            static_cast<float>(flushed(result.lanes[n]) + half(a.lanes[n]) * half(b.lanes[n])));
      }
    }
    return result;
  }

  [[gnu::noinline]] static Floats fma(const Floats& a, const Floats& b, Floats c) {
    for (std::size_t n = 0; n < Lanes; ++n)
      c.lanes[n] = std::fma(a.lanes[n], b.lanes[n], c.lanes[n]);
    return c;
  }
};

template <std::size_t Lanes>
constexpr cpu::DotProduct<float> model{"a model of VDPBF16PS", Lanes,
                                       cpu::PairKernel<ModelledInstruction<Lanes>>::multiply};

std::atomic<std::int64_t> multiplications;

void count_and_multiply(const cpu::PairProduct<float>& product, cpu::Prefetcher& prefetcher) {
  multiplications += 2 * product.terms * product.rows * product.columns;
  any_dot_product(cpu::chosen_dot_product()->lanes).multiply(product, prefetcher);
}

}  // namespace

const cpu::DotProduct<float>& any_dot_product(std::int64_t lanes) {
  static const cpu::DotProduct<float>* const native = cpu::native_dot_product();
  if (native != nullptr && native->lanes == lanes) return *native;
  return lanes == 16 ? model<16> : lanes == 8 ? model<8> : model<4>;
}

WithDotProduct::WithDotProduct()
    : counting_(any_dot_product(cpu::tile_ops<float>().lanes)),
      before_(std::exchange(cpu::chosen_dot_product(), &counting_)) {
  counting_.multiply = count_and_multiply;
}

WithDotProduct::~WithDotProduct() { cpu::chosen_dot_product() = before_; }

std::int64_t WithDotProduct::take_count() { return multiplications.exchange(0); }

}  // namespace heed::test
