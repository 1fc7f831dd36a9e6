#pragma once

#include <cstdint>

#include "heed/detail/core/device_fault.hpp"
#include "heed/detail/dsl/transforms.hpp"
#include "heed/detail/gpu/checks/settings.hpp"

namespace heed::detail::gpu {

/// The kernel that checks the positions which a transform gives to an operand's rows in use. It has
/// `threads_per_sequence` threads for each sequence.
struct CheckPositions {
  static bool is_needed(const Batch& sequences, const PositionUse& use) {
    return use.positions.is_present() || (use.table != nullptr && sequences.varies_by_sequence());
  }

  CheckPositions(const Batch& batch, Side of, const PositionUse& use, FaultSlot* slot)
      : sequences(batch),
        side(of),
        positions(use.positions),
        least(use.table != nullptr ? 0 : -highest<std::int32_t>),
        most(use.table != nullptr ? use.table_rows - 1 : highest<std::int32_t>),
        culprit(culprit_named(use.stage, use.table != nullptr ? use.table : "the angle")),
        faults(slot) {}

  HEED_DETAIL_FUNCTION void operator()(std::int64_t index) const {
    const std::int64_t thread = index % threads_per_sequence;
    const Region sequence = sequences.sequence(index / threads_per_sequence);
    if (sequence.empty()) return;
    const Tokens tokens = tokens_of(sequence, side);
    if (positions.is_present()) {
      for (std::int64_t row = tokens.rows.begin + thread; row < tokens.rows.end;
           row += threads_per_sequence) {
        if (!expect(tokens.batch, row, positions.integer(row, tokens.batch))) return;
      }
    } else if (thread < 2) {  // positions increase, so only the first and last can be out of range
      const std::int64_t row = thread == 0 ? tokens.rows.end - 1 : tokens.rows.begin;
      expect(tokens.batch, row, position_of(tokens, row));
    }
  }

  HEED_DETAIL_FUNCTION bool expect(std::int64_t batch, std::int64_t row,
                                   std::int64_t position) const {
    if (least <= position && position <= most) return true;
    faults->report({DeviceFault::Cause::position, culprit, batch, position, least, most, row});
    return false;
  }

  Batch sequences;
  Side side;
  Array positions;
  std::int64_t least;
  std::int64_t most;
  Culprit culprit;
  FaultSlot* faults;
};

}  // namespace heed::detail::gpu
