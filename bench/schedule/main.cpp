// heed-schedule: a model of how well the CPU's tasks fill many threads (docs/cpu.md). Its argument
// is the floats in a vector: 16 for AVX-512, which is the default, 8 for AVX2 or 4 for NEON.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

#include "passes.hpp"

namespace schedule {
namespace {

std::vector<Workload> workloads() {
  const auto all = [](std::int64_t) { return Range{0, highest<std::int32_t>}; };
  const auto causal = [](std::int64_t query) { return Range{0, query + 1}; };
  const auto window = [](std::int64_t query) { return Range{query - 511, query + 1}; };
  const auto documents = [](std::int64_t query) {
    constexpr std::array starts{0, 700, 790, 2090, 2340, 2371, 3371};
    return Range{*(std::ranges::upper_bound(starts, query) - 1), query + 1};
  };
  return {{"dense, relative", {1, 8, 8, 2048, 2048, 64}, all},
          {"causal", {1, 8, 8, 2048, 2048, 128}, causal},
          {"alibi", {1, 8, 8, 4096, 4096, 64}, causal},
          {"softcap", {1, 8, 4, 2048, 2048, 128}, causal},
          {"window", {1, 8, 8, 8192, 8192, 64}, window},
          {"documents", {1, 8, 8, 4096, 4096, 64}, documents},
          {"short", {16, 12, 12, 128, 128, 64}, all},
          {"decode", {1, 32, 8, 1, 16384, 128}, all},
          {"selected_blocks", {1, 16, 1, 16384, 16384, 128}, causal, 16, 64},
          {"selected_tokens", {1, 32, 1, 8192, 8192, 128}, causal, 1024, 1},
          {"selected_per_head", {1, 8, 8, 8192, 8192, 64}, causal, 4, 256},
          {"dense, one head", {1, 1, 1, 2048, 2048, 64}, all},
          {"causal, one head", {1, 1, 1, 2048, 2048, 128}, causal},
          {"causal, one head of 4096", {1, 1, 1, 4096, 4096, 128}, causal},
          {"causal, one KV head", {1, 8, 1, 2048, 2048, 128}, causal},
          {"decode, one KV head", {1, 4, 1, 1, 16384, 128}, all}};
}

void print(const std::string& name, const char* pass, const auto& outcome_for) {
  std::printf("%-25s %-8s", name.c_str(), pass);
  for (const int threads : {16, 64, 192}) {
    const Outcome outcome = outcome_for(threads);
    std::printf(" | %6lld %7.0f %4.0f%%", static_cast<long long>(outcome.tasks),
                outcome.work / outcome.chain, 100 * outcome.work / (threads * outcome.time));
  }
  std::printf("\n");
}

}  // namespace
}  // namespace schedule

int main(int argc, char** argv) {
  using namespace schedule;
  const std::string lanes = argc > 1 ? argv[1] : "16";
  if (argc > 2 || (lanes != "4" && lanes != "8" && lanes != "16")) {
    std::fputs("usage: heed-schedule [4|8|16]\n", stderr);
    return 2;
  }
  TileOps<float> ops = tile_ops<float>();
  const std::int64_t block_vectors = ops.block_rows / ops.lanes;
  ops.lanes = std::stoi(lanes);
  ops.block_rows = block_vectors * ops.lanes;

  std::puts("For 16, 64 and 192 threads: tasks, work over the longest chain, and efficiency.");
  for (const Workload& workload : workloads()) {
    const Passes passes(workload, ops);
    print(workload.name, "forward", [&](int threads) { return passes.forward(threads); });
    if (!passes.decodes())
      print(workload.name, "backward", [&](int threads) { return passes.backward(threads); });
  }
}
