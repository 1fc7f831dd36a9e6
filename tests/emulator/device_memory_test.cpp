// A workspace in memory that is not the host's, and Views of another library's 16-bit type.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <heed/heed.hpp>
#include <map>
#include <new>
#include <utility>
#include <vector>

namespace heed::test {

/// Stands for a device's memory space, and knows which of its blocks are live.
struct CountedMemory {
  static const char* name() { return "counted"; }

  static void* allocate(const auto&, const char*, std::size_t bytes) {
    if (bytes > most) throw std::bad_alloc();
    std::vector<char> block(bytes);
    void* const data = block.data();
    live[data] = std::move(block);
    return data;
  }
  static void deallocate(const char*, void* data, std::size_t) { live.erase(data); }

  static constexpr std::size_t most = 1 << 20;
  static inline std::map<void*, std::vector<char>> live;
};

struct CountedSpace : Kokkos::DefaultHostExecutionSpace {
  using memory_space = CountedMemory;
};

}  // namespace heed::test

/// As Kokkos's half_t is where it has two bytes: the bits of float16, in another type.
struct ForeignHalf {
  std::uint16_t bits;
};

template <>
struct Kokkos::Tools::Experimental::DeviceTypeTraits<heed::test::CountedSpace>
    : DeviceTypeTraits<Kokkos::DefaultHostExecutionSpace> {};

template <>
struct heed::detail::ReadAs<ForeignHalf> {
  using type = float16;
};

namespace heed::test {
namespace {

template <class Space = CountedSpace>
char* block_of(Workspace& workspace, std::int64_t bytes) {
  return detail::WorkspaceLease(&workspace).take<char>(Space(), bytes);
}

TEST(DeviceWorkspace, KeepsEveryBlockThatAGraphMayHaveCaptured) {
  {
    Workspace workspace;
    for (std::int64_t bytes = 100; bytes < 100'000; bytes += 100) {
      char* const captured = block_of(workspace, bytes);
      block_of(workspace, bytes + 100);
      ASSERT_TRUE(CountedMemory::live.contains(captured));
      ASSERT_LT(workspace.bytes(), 4 * (bytes + 100));
    }
    EXPECT_EQ(CountedMemory::live.size(), 11U);
  }
  EXPECT_THAT(CountedMemory::live, testing::IsEmpty());
}

TEST(DeviceWorkspace, ServesAfterAnAllocationHasFailed) {
  Workspace workspace;
  char* const first = block_of(workspace, 100);
  EXPECT_THROW(block_of(workspace, 1 << 21), std::bad_alloc);
  EXPECT_EQ(block_of(workspace, 100), first);
  EXPECT_EQ(workspace.bytes(), 100U);
}

TEST(DeviceWorkspace, DoesNotGrowByTakingTurnsWithTheHost) {
  Workspace workspace;
  for (const std::int64_t on_host : {100, 100, 1000, 1000}) {
    block_of(workspace, 50);
    block_of<Kokkos::DefaultHostExecutionSpace>(workspace, on_host);
    EXPECT_EQ(workspace.bytes(), 50 + on_host);
  }
}

TEST(ForeignHalf, IsReadAndWrittenAsFloat16) {
  constexpr std::uint16_t one = 0x3c00;
  constexpr std::uint16_t two = 0x4000;
  constexpr std::uint16_t three = 0x4200;
  const Kokkos::View<ForeignHalf**, Kokkos::HostSpace> scores("scores", 1, 2);
  const Kokkos::View<ForeignHalf*, Kokkos::HostSpace> table("table", 3);
  scores(0, 0).bits = table(1).bits = two;
  scores(0, 1).bits = one;
  const auto out = relative_position_attention(scores, table, 1);
  EXPECT_EQ(out(0, 0).bits, two);
  EXPECT_EQ(out(0, 1).bits, three);
}

}  // namespace
}  // namespace heed::test
