#pragma once

// The architecture of NVIDIA's sm_90a: the PTX that Sm90Mma and its pipeline use.

#include <concepts>
#include <cstdint>

#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/sm80/arch.hpp"

#if defined(KOKKOS_ENABLE_CUDA) && defined(HEED_CUDA_SM90A)

#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#error "HEED_CUDA_SM90A is defined, but this file is not compiled for sm_90a."
#endif

// An asm statement must spell out each of its registers. The sums come first, 16 at a time.
#define HEED_DETAIL_SUMS_4(n) \
  "+f"(upper[n]), "+f"(upper[(n) + 1]), "+f"(lower[n]), "+f"(lower[(n) + 1])
#define HEED_DETAIL_SUMS_16(n)                                                     \
  HEED_DETAIL_SUMS_4(n), HEED_DETAIL_SUMS_4((n) + 2), HEED_DETAIL_SUMS_4((n) + 4), \
      HEED_DETAIL_SUMS_4((n) + 6)
#define HEED_DETAIL_SUMS_32 HEED_DETAIL_SUMS_16(0), HEED_DETAIL_SUMS_16(8)
#define HEED_DETAIL_NAMES_32                                               \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define HEED_DETAIL_NAMES_48 \
  HEED_DETAIL_NAMES_32       \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define HEED_DETAIL_NAMES_64 \
  HEED_DETAIL_NAMES_48       \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"

#define HEED_DETAIL_WGMMA_OF(n, type, names, factors, adding, transposing, ...)                  \
  if constexpr (N == n) {                                                                        \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, " adding                                        \
                 ", 0; wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" names \
                 "}, " factors ", p, 1, 1, " transposing "; }"                                   \
                 : __VA_ARGS__                                                                   \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}),           \
                   "n"(int{Transposed}));                                                        \
  }
#define HEED_DETAIL_WGMMA(type)                                                                    \
  HEED_DETAIL_WGMMA_OF(64, type, HEED_DETAIL_NAMES_32, "{%32, %33, %34, %35}, %36", "%37", "%38",  \
                       HEED_DETAIL_SUMS_32)                                                        \
  HEED_DETAIL_WGMMA_OF(96, type, HEED_DETAIL_NAMES_48, "{%48, %49, %50, %51}, %52", "%53", "%54",  \
                       HEED_DETAIL_SUMS_32, HEED_DETAIL_SUMS_16(16))                               \
  HEED_DETAIL_WGMMA_OF(128, type, HEED_DETAIL_NAMES_64, "{%64, %65, %66, %67}, %68", "%69", "%70", \
                       HEED_DETAIL_SUMS_32, HEED_DETAIL_SUMS_16(16), HEED_DETAIL_SUMS_16(24))

namespace heed::detail::gpu {

class Sm90Arch : public Sm80Arch {
 public:
  using Sm80Arch::Sm80Arch;

  /// Returns 0 in a way that the compiler can neither fold nor hoist: from the high bits of %smid.
  HEED_DETAIL_KERNEL static std::uint32_t opaque_zero() {
    std::uint32_t multiprocessor = 0;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
    return multiprocessor >> 16;
  }

  /// Adds 1 to a counter in device memory, and returns what it was.
  HEED_DETAIL_KERNEL static std::int64_t fetch_increment(unsigned long long* counter) {
    return static_cast<std::int64_t>(atomicAdd(counter, 1));
  }

  template <int Kept>
  HEED_DETAIL_KERNEL static void setmaxnreg_dec() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(Kept));
  }
  template <int Total>
  HEED_DETAIL_KERNEL static void setmaxnreg_inc() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(Total));
  }

  // An mbarrier is named by its address in scratch.

  HEED_DETAIL_KERNEL void mbarrier_init(Address mbarrier, int arrivals) const {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;"
                 :
                 : "r"(shared(mbarrier)), "r"(arrivals)
                 : "memory");
  }

  HEED_DETAIL_KERNEL void mbarrier_arrive_after_copies(Address mbarrier) const {
    asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" : : "r"(shared(mbarrier)) : "memory");
    arrive(mbarrier);
  }

  HEED_DETAIL_KERNEL void mbarrier_arrive_as_warp(Address mbarrier) const {
    __syncwarp();
    if (lane() == 0) arrive(mbarrier);
  }

  /// Returns once the latest phase of this parity is complete.
  HEED_DETAIL_KERNEL void mbarrier_wait(Address mbarrier, int parity) const {
    asm volatile(
        "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
        :
        : "r"(shared(mbarrier)), "r"(parity)
        : "memory");
  }

  /// Named barrier 15, for the producer's 128 threads. Barrier 0 is the team's, and those from 1 up
  /// are
  /// the consumer warpgroups'.
  HEED_DETAIL_KERNEL static void producer_barrier() {
    asm volatile("barrier.sync 15, 128;" ::: "memory");
  }

  HEED_DETAIL_KERNEL bool any_in_warpgroup(bool condition) const {
    int any = condition ? 1 : 0;
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %0, 0; bar.red.or.pred p, %1, 128, p; selp.b32 %0, 1, 0, "
        "p; }"
        : "+r"(any)
        : "r"(1 + warp() / 4));
    return Sm80Arch::any(any != 0);
  }

  /// wgmma reads scratch through the async proxy, which sees ordinary writes only after this fence.
  HEED_DETAIL_KERNEL static void fence_proxy_async() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  HEED_DETAIL_KERNEL std::uint32_t scratch_address(Address address) const {
    return shared(address);
  }

  template <int Rows, int Columns>
  HEED_DETAIL_KERNEL static void wgmma_fence(float (&sums)[Rows][Columns]) {
    pin(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  }

  /// Starts to multiply `a` by the 16 by N matrix whose descriptor is `b`. `upper` and `lower` are
  /// the lane's two rows of the accumulator, which is overwritten unless `adds`.
  template <class T, bool Transposed, int N>
  HEED_DETAIL_KERNEL static void wgmma(const std::uint32_t (&a)[4], std::uint64_t b, bool adds,
                                       float* upper, float* lower) {
    static_assert(MatrixCoreElement<T>);
    if constexpr (std::same_as<T, float16>) {
      HEED_DETAIL_WGMMA("f16")
    } else {
      HEED_DETAIL_WGMMA("bf16")
    }
  }

  HEED_DETAIL_KERNEL static void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  template <int Rows, int Columns>
  HEED_DETAIL_KERNEL static void wgmma_wait(float (&sums)[Rows][Columns]) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(sums);
  }

 private:
  HEED_DETAIL_KERNEL void arrive(Address mbarrier) const {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" : : "r"(shared(mbarrier)) : "memory");
  }

  /// Stops the compiler from moving any use of the accumulator across this point.
  template <int Rows, int Columns>
  HEED_DETAIL_KERNEL static void pin(float (&sums)[Rows][Columns]) {
    HEED_DETAIL_UNROLL
    for (int n = 0; n < Rows * Columns; ++n)
      asm volatile("" : "+f"(sums[n / Columns][n % Columns])::"memory");
  }
};

}  // namespace heed::detail::gpu
#endif
