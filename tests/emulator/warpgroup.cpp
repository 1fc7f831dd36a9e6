#include "emulator/warpgroup.hpp"

#include <functional>
#include <iterator>
#include <limits>
#include <span>
#include <utility>

#include "emulator/hardware.hpp"

namespace heed::test::emulator {

void WarpgroupArch::mbarrier_init(Address mbarrier, int arrivals) {
  memory().chunk(mbarrier / 16 * 16);
  memory().mbarrier(mbarrier) = {arrivals, arrivals, 0, {}};
}

void WarpgroupArch::arrive(Address address) {
  Memory::Mbarrier& mbarrier = memory().mbarrier(address);
  if (mbarrier.arrivals == 0) throw Fault("an mbarrier is used before it is initialised");
  if (--mbarrier.missing > 0) return;
  mbarrier.missing = mbarrier.arrivals;
  ++mbarrier.phase;
}

void WarpgroupArch::mbarrier_arrive_after_copies(Address mbarrier) {
  std::ranges::move(copies(), std::back_inserter(memory().mbarrier(mbarrier).copies));
  copies().clear();
  arrive(mbarrier);
}

void WarpgroupArch::mbarrier_arrive_as_warp(Address mbarrier) {
  any(false);
  if (lane() == 0) arrive(mbarrier);
}

void WarpgroupArch::mbarrier_wait(Address mbarrier, int parity) {
  Memory::Mbarrier& awaited = memory().mbarrier(mbarrier);
  team().await([&] { return awaited.phase % 2 != parity; });
  land(awaited.copies);
}

bool WarpgroupArch::any_in_warpgroup(bool condition) {
  const auto vote = [](std::span<void* const> lanes) {
    const bool any =
        std::ranges::any_of(lanes, [](void* lane) { return *static_cast<bool*>(lane); });
    for (void* const lane : lanes) *static_cast<bool*>(lane) = any;
  };
  team().meet_group(vote, &condition);
  return condition;
}

void WarpgroupArch::issue(const Product& product) {
  const auto is_fenced = [&](const void* row) {
    return std::less_equal<const void*>()(fenced_.data(), row) &&
           std::less<const void*>()(row, fenced_.data() + fenced_.size());
  };
  // Products on the same sums may follow each other with no fence.
  const bool follows = !products_.empty() && products_.back().sums == product.sums;
  if (!follows && !(std::ranges::all_of(product.sums, is_fenced) &&
                    std::ranges::equal(fenced_, fenced_contents_)))
    throw Fault("no wgmma fence since the last access to a product's sums");
  products_.push_back(product);
}

void WarpgroupArch::wgmma_commit() {
  committed_ = products_.size();
  for (const Product& product : products_) {
    for (float* const row : product.sums) {
      if (std::ranges::find(hidden_, row, &Hidden::place) != hidden_.end()) continue;
      for (float& sum : std::span(row, product.columns / 4))
        hidden_.push_back({&sum, std::exchange(sum, std::numeric_limits<float>::quiet_NaN())});
    }
  }
}

void WarpgroupArch::await() {
  if (committed_ != products_.size()) throw Fault("a wait for products that are not committed");
  for (const Hidden& sum : hidden_) *sum.place = sum.value;
  hidden_.clear();
  const auto multiply_all = [](std::span<void* const> lanes) {
    const auto& first = static_cast<WarpgroupArch*>(lanes[0])->products_;
    for (void* const lane : lanes) {
      if (!std::ranges::equal(static_cast<WarpgroupArch*>(lane)->products_, first, {},
                              &Product::descriptor, &Product::descriptor))
        throw Fault("a warpgroup's lanes ask for different products");
    }
    for (std::size_t n = 0; n < first.size(); ++n)
      (first[n].brain ? multiply<bfloat16> : multiply<float16>)(lanes, n);
  };
  team().meet_group(multiply_all, this);
  products_.clear();
  committed_ = 0;
  fenced_ = {};
}

template <class T>
void WarpgroupArch::multiply(std::span<void* const> lanes, std::size_t index) {
  const auto arch = [&](int lane) { return static_cast<WarpgroupArch*>(lanes[lane]); };
  const Product& asked = arch(0)->products_[index];
  const auto field = [&](int bit) {
    return static_cast<int>(asked.descriptor >> bit & 0x3fff) * 16;
  };
  if (asked.descriptor >> 62 != 1) throw Fault("only the 128-byte swizzle is emulated");

  const Memory& memory = arch(0)->memory();
  std::uint64_t proxy_fence = asked.proxy_fence;
  for (int lane = 1; lane < std::ssize(lanes); ++lane)
    proxy_fence = std::min(proxy_fence, arch(lane)->products_[index].proxy_fence);

  float b[16][128];
  for (int k = 0; k < 16; ++k) {
    for (int n = 0; n < asked.columns; ++n) {
      const int at = wgmma_source(field(0), field(16), field(32), asked.transposed, n, k);
      T entry;
      std::memcpy(&entry, memory.chunk(at / 16 * 16) + at % 16, sizeof entry);
      if (memory.written_at(at) > proxy_fence)
        throw Fault("no proxy fence since the last write to a product's tile");
      b[k][n] = widened(entry);
    }
  }
  for (int first = 0; first < std::ssize(lanes); first += NvidiaMma::lanes) {
    float c[16][128] = {};
    for (int l = 0; l < NvidiaMma::lanes; ++l) {
      const auto a = std::bit_cast<std::array<T, 8>>(arch(first + l)->products_[index].a);
      for (int v = 0; v < NvidiaMma::a_values; ++v) {
        const auto [m, k] = NvidiaMma::a(l, v);
        const float x = widened(a[v]);
        for (int n = 0; n < asked.columns; ++n) c[m][n] += x * b[k][n];
      }
    }
    for (int l = 0; l < NvidiaMma::lanes; ++l) {
      const Product& mine = arch(first + l)->products_[index];
      for (int v = 0; v < asked.columns / 2; ++v) {
        const auto [m, n] = NvidiaMma::c(l, v % 4);
        float& sum = mine.sums[v / 2 % 2][v / 4 * 2 + v % 2];
        sum = c[m][v / 4 * NvidiaMma::n + n] + (mine.adds ? sum : 0);
      }
    }
  }
}

}  // namespace heed::test::emulator
