// Copies and converts between operands, of any element type and strides, and rows in scratch.

#if defined(HEED_CPU_TRANSFER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEED_CPU_TRANSFER_INL
#undef HEED_CPU_TRANSFER_INL
#else
#define HEED_CPU_TRANSFER_INL
#endif

#include <hwy/highway.h>

#include <concepts>
#include <cstdint>

#include "cpu/src/simd/panel-inl.hpp"
#include "cpu/src/simd/widen-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

template <class Real, class T>
HWY_INLINE void store_vector(Vector<Real> x, T* to) {
  if constexpr (std::same_as<T, float16>) {
    const hn::Rebind<hwy::float16_t, Tag<Real>> narrow;
    hn::StoreU(hn::DemoteTo(narrow, x), narrow, reinterpret_cast<hwy::float16_t*>(to));
  } else if constexpr (std::same_as<T, bfloat16>) {
    // Highway's own conversion truncates. This one rounds to nearest, ties to even.
    constexpr std::uint32_t quiet_nan_bit = 0x400000;  // keeps a truncated NaN a NaN
    constexpr std::uint32_t just_under_half_ulp = 0x7fff;
    const hn::RebindToUnsigned<Tag<Real>> wide;
    const hn::Rebind<std::uint16_t, Tag<Real>> narrow;
    const auto bits = hn::BitCast(wide, x);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(wide, 1));
    const auto rounded = hn::IfThenElse(
        hn::RebindMask(wide, hn::IsNaN(x)), hn::Or(bits, hn::Set(wide, quiet_nan_bit)),
        hn::Add(hn::Add(bits, odd), hn::Set(wide, just_under_half_ulp)));
    const auto upper = hn::BitCast(hn::RebindToSigned<Tag<Real>>{}, hn::ShiftRight<16>(rounded));
    hn::StoreU(hn::DemoteTo(narrow, upper), narrow, reinterpret_cast<std::uint16_t*>(to));
  } else {
    hn::StoreU(x, Tag<Real>{}, to);
  }
}

enum class Direction { load, store };

template <Direction Way, class T, class Real>
HWY_INLINE void move_entry(T& entry, Real& buffered) {
  if constexpr (Way == Direction::load) {
    buffered = static_cast<Real>(entry);  // NOLINT(bugprone-signed-char-misuse): a number
  } else {
    entry = static_cast<T>(buffered);
  }
}

template <Direction Way, class T, class Real>
void move_matrix(const Matrix matrix, Rows<Real> buffer) {
  T* const entries = static_cast<T*>(matrix.data);
  std::int64_t done = 0;  // columns
  if constexpr (converts_in_vectors<Real, T>) {
    if (matrix.column_stride == 1) done = matrix.columns / lanes<Real> * lanes<Real>;
    for (std::int64_t row = 0; done > 0 && row < matrix.rows; ++row) {
      T* const line = entries + row * matrix.row_stride;
#pragma GCC unroll 4
      for (std::int64_t column = 0; column < done; column += lanes<Real>) {
        if constexpr (Way == Direction::load) {
          hn::Store(load_vector<Real>(line + column), Tag<Real>{}, buffer[row] + column);
        } else {
          store_vector<Real>(hn::Load(Tag<Real>{}, buffer[row] + column), line + column);
        }
      }
    }
  }
  // The rest goes one entry at a time, along the operand's shorter stride.
  if (matrix.row_stride < matrix.column_stride || done > 0) {
    for (std::int64_t column = done; column < matrix.columns; ++column) {
      for (std::int64_t row = 0; row < matrix.rows; ++row) {
        move_entry<Way>(entries[row * matrix.row_stride + column * matrix.column_stride],
                        buffer[row][column]);
      }
    }
  } else {
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      for (std::int64_t column = 0; column < matrix.columns; ++column) {
        move_entry<Way>(entries[row * matrix.row_stride + column * matrix.column_stride],
                        buffer[row][column]);
      }
    }
  }
}

template <Direction Way, class Real>
void move_any_matrix(const Matrix& matrix, Rows<Real> buffer) {
  using Types = std::conditional_t<Way == Direction::load, CacheTypes, FloatingTypes>;
  visit_element(Types{}, matrix.element, [&]<class T>(std::type_identity<T>) HWY_ATTR {
    if constexpr (sizeof(T) <= sizeof(Real)) {
      move_matrix<Way, T>(matrix, buffer);
    } else {
      abort_on_element(matrix.element);  // the checks keep doubles from a float kernel
    }
  });
}

template <class Real>
void load(const Matrix& from, Rows<Real> to) {
  move_any_matrix<Direction::load>(from, to);
}

template <class Real>
void store(Rows<Real> from, const Matrix& to) {
  move_any_matrix<Direction::store>(to, from);
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
