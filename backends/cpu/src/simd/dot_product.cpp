// Whether to use the machine's dot product. It is twice as fast as FMAs on some processors, and no
// faster on others, so it is timed.

#include "cpu/src/simd/dot_product.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>

#include "cpu/src/simd/tile_ops.hpp"
#include "heed/dsl/error.hpp"
#include "heed/instruction_set.hpp"

namespace heed::detail::cpu {
namespace {

bool is_clearly_faster(const DotProduct<float>& native) {
  // Far from both of those ratios, so that noise does not change the choice between two runs.
  constexpr double least_gain = 1.4;
  constexpr int rounds = 64;
  constexpr std::int64_t side = 64;  // keys and features
  const TileOps<float>& ops = tile_ops<float>();
  if (native.lanes != ops.lanes) return false;

  struct alignas(cache_line) Zeros {
    float operand[side * side];
    float scores[side * max_block_rows];
    Pair pairs[side * side];
  };
  const auto zeros = std::make_unique<Zeros>();
  Prefetcher idle;
  using Clock = std::chrono::steady_clock;
  auto in_float = Clock::duration::max();
  auto in_pairs = Clock::duration::max();
  for (int round = 0; round < rounds; ++round) {
    const auto start = Clock::now();
    ops.score({zeros->operand, side}, side, side, zeros->operand, ops.block_rows, zeros->scores,
              idle);
    const auto middle = Clock::now();
    native.multiply({zeros->pairs,
                     side / 2,
                     1,
                     {zeros->pairs, ops.pitch},
                     side / 2,
                     {zeros->scores, ops.pitch},
                     side,
                     ops.block_rows},
                    idle);
    in_pairs = std::min(in_pairs, Clock::now() - middle);
    in_float = std::min(in_float, middle - start);
  }
  return in_float > least_gain * in_pairs;
}

}  // namespace

const DotProduct<float>* choose_dot_product(const DotProduct<float>* native, const char* setting) {
  const std::string wanted = setting != nullptr ? setting : "";
  if (wanted.empty()) return native != nullptr && is_clearly_faster(*native) ? native : nullptr;
  if (wanted == "float") return nullptr;
  if (wanted == "native") return native;
  throw Error("heed: HEED_CPU_BFLOAT16 is \"" + wanted + "\", expected \"float\" or \"native\"");
}

const DotProduct<float>*& chosen_dot_product() {
  static const DotProduct<float>* chosen =
      choose_dot_product(native_dot_product(), std::getenv("HEED_CPU_BFLOAT16"));
  return chosen;
}

}  // namespace heed::detail::cpu

const char* heed::cpu_bfloat16_instruction() {
  using namespace detail::cpu;
  const DotProduct<float>* const chosen = chosen_dot_product();
  return chosen != nullptr && chosen->lanes == tile_ops<float>().lanes ? chosen->instruction
                                                                       : nullptr;
}
