#pragma once

// Where the matrix instructions keep their operands, from the vendors' manuals. The kernel's MMA
// traits share nothing with this file. A is m by k, B is n by k, and C is m by n.

namespace heed::test::emulator {

struct Cell {
  int row;
  int column;

  bool operator==(const Cell&) const = default;
};

/// mma.sync.m16n8k16
struct NvidiaMma {
  static constexpr int lanes = 32;
  static constexpr int n = 8;
  static constexpr int a_values = 8;
  static constexpr int b_values = 4;

  static constexpr Cell a(int l, int v) {
    return {l / 4 + 8 * (v / 2 % 2), 2 * (l % 4) + v % 2 + 8 * (v / 4)};
  }
  static constexpr Cell b(int l, int v) { return {l / 4, 2 * (l % 4) + v % 2 + 8 * (v / 2)}; }
  static constexpr Cell c(int l, int v) { return {l / 4 + 8 * (v / 2), 2 * (l % 4) + v % 2}; }
};

/// wgmma.m64nNk16, whose four warps each have 16 rows of A and C as for mma.sync. This is the
/// address of B's entry (n, k) under the 128-byte swizzle, for a descriptor's three fields.
constexpr int wgmma_source(int start, int leading, int stride, bool transposed, int n, int k) {
  const int plain = transposed
                        ? start + n / 64 * leading + n % 64 * 2 + k / 8 * stride + k % 8 * 128
                        : start + n / 8 * stride + n % 8 * 128 + k * 2;
  return plain ^ (plain >> 7 & 7) << 4;
}

/// v_mfma_f32_16x16x16
struct AmdMfma {
  static constexpr int lanes = 64;
  static constexpr int n = 16;
  static constexpr int a_values = 4;
  static constexpr int b_values = 4;

  static constexpr Cell a(int l, int v) { return {l % 16, 4 * (l / 16) + v}; }
  static constexpr Cell b(int l, int v) { return a(l, v); }
  static constexpr Cell c(int l, int v) { return {4 * (l / 16) + v, l % 16}; }
};

/// ldmatrix.m8n8.x4: value v of lane l is entry `column` of the row whose address lane `row` gave.
constexpr Cell ldmatrix_source(int l, int v, bool transposed) {
  const int across = 2 * (l % 4) + v % 2;
  return transposed ? Cell{8 * (v / 2) + across, l / 4} : Cell{8 * (v / 2) + l / 4, across};
}

}  // namespace heed::test::emulator
