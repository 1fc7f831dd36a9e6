#pragma once

// The PTX behind HopperForm.

#include <concepts>
#include <cstdint>

#include "heed/gpu/machines/cuda.hpp"

#if defined(KOKKOS_ENABLE_CUDA) && defined(HEED_CUDA_SM90A)
namespace heed::detail::gpu {

class HopperMachine : public CudaMachine {
 public:
  using CudaMachine::CudaMachine;

  /// 0, from a register that the compiler must read anew each time.
  HEED_DETAIL_KERNEL static std::uint32_t unknown_zero() {
    std::uint32_t multiprocessor = 0;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
    return multiprocessor >> 16;
  }

  /// Adds 1 to a counter in device memory, and returns what it was.
  HEED_DETAIL_KERNEL static std::int64_t count(unsigned long long* counter) {
    return static_cast<std::int64_t>(atomicAdd(counter, 1));
  }

  template <int Kept>
  HEED_DETAIL_KERNEL static void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(Kept));
  }
  template <int Total>
  HEED_DETAIL_KERNEL static void take_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(Total));
  }

  // A signal is an mbarrier.

  HEED_DETAIL_KERNEL void make_signal(Address signal, int arrivals) const {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" : : "r"(shared(signal)), "r"(arrivals) : "memory");
  }

  HEED_DETAIL_KERNEL void arrive_after_copies(Address signal) const {
    asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" : : "r"(shared(signal)) : "memory");
    arrive(signal);
  }

  HEED_DETAIL_KERNEL void arrive_as_warp(Address signal) const {
    __syncwarp();
    if (lane() == 0) arrive(signal);
  }

  /// Returns once the latest phase of this parity is complete.
  HEED_DETAIL_KERNEL void await_signal(Address signal, int parity) const {
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
                 : : "r"(shared(signal)), "r"(parity) : "memory");
  }

#if X_TURNS
  HEED_DETAIL_KERNEL void take_turn() const { asm volatile("bar.sync %0, 256;" : : "r"(8 + warp() / 4)); }
  HEED_DETAIL_KERNEL void pass_turn() const { asm volatile("bar.arrive %0, 256;" : : "r"(8 + (warp() / 4 + 1) % (X_WARPS / 4))); }
#endif

  HEED_DETAIL_KERNEL static void supplier_barrier() { asm volatile("barrier.sync 15, 128;" ::: "memory"); }

  HEED_DETAIL_KERNEL bool any_in_warpgroup(bool condition) const {
    int any = condition ? 1 : 0;
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %0, 0; bar.red.or.pred p, %1, 128, p; selp.b32 %0, 1, 0, p; }"
        : "+r"(any) : "r"(1 + warp() / 4));
    return CudaMachine::any(any != 0);
  }

  /// wgmma reads scratch by another path than the one that wrote it.
  HEED_DETAIL_KERNEL static void show_scratch_to_products() {
    
#if !X_NOFENCE
asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  }

  HEED_DETAIL_KERNEL std::uint32_t scratch_address(Address address) const { return shared(address); }

  template <int Rows, int Columns>
  HEED_DETAIL_KERNEL static void begin_products(float (&sums)[Rows][Columns]) {
    pin(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  }

  template <class T, bool Transposed, int N>
  HEED_DETAIL_KERNEL static void wgmma(const std::uint32_t (&a)[4], std::uint64_t b, bool adds, float* upper, float* lower) {
    if constexpr (N == 64 && std::same_as<T, float16>) asm volatile("{ .reg .pred p; setp.ne.b32 p, %37, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, p, 1, 1, %38; }" : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1]), "+f"(upper[2]), "+f"(upper[3]), "+f"(lower[2]), "+f"(lower[3]), "+f"(upper[4]), "+f"(upper[5]), "+f"(lower[4]), "+f"(lower[5]), "+f"(upper[6]), "+f"(upper[7]), "+f"(lower[6]), "+f"(lower[7]), "+f"(upper[8]), "+f"(upper[9]), "+f"(lower[8]), "+f"(lower[9]), "+f"(upper[10]), "+f"(upper[11]), "+f"(lower[10]), "+f"(lower[11]), "+f"(upper[12]), "+f"(upper[13]), "+f"(lower[12]), "+f"(lower[13]), "+f"(upper[14]), "+f"(upper[15]), "+f"(lower[14]), "+f"(lower[15]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}), "n"(int{Transposed}));
    if constexpr (N == 64 && std::same_as<T, bfloat16>) asm volatile("{ .reg .pred p; setp.ne.b32 p, %37, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, p, 1, 1, %38; }" : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1]), "+f"(upper[2]), "+f"(upper[3]), "+f"(lower[2]), "+f"(lower[3]), "+f"(upper[4]), "+f"(upper[5]), "+f"(lower[4]), "+f"(lower[5]), "+f"(upper[6]), "+f"(upper[7]), "+f"(lower[6]), "+f"(lower[7]), "+f"(upper[8]), "+f"(upper[9]), "+f"(lower[8]), "+f"(lower[9]), "+f"(upper[10]), "+f"(upper[11]), "+f"(lower[10]), "+f"(lower[11]), "+f"(upper[12]), "+f"(upper[13]), "+f"(lower[12]), "+f"(lower[13]), "+f"(upper[14]), "+f"(upper[15]), "+f"(lower[14]), "+f"(lower[15]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}), "n"(int{Transposed}));
    if constexpr (N == 96 && std::same_as<T, float16>) asm volatile("{ .reg .pred p; setp.ne.b32 p, %53, 0; wgmma.mma_async.sync.aligned.m64n96k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47}, {%48, %49, %50, %51}, %52, p, 1, 1, %54; }" : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1]), "+f"(upper[2]), "+f"(upper[3]), "+f"(lower[2]), "+f"(lower[3]), "+f"(upper[4]), "+f"(upper[5]), "+f"(lower[4]), "+f"(lower[5]), "+f"(upper[6]), "+f"(upper[7]), "+f"(lower[6]), "+f"(lower[7]), "+f"(upper[8]), "+f"(upper[9]), "+f"(lower[8]), "+f"(lower[9]), "+f"(upper[10]), "+f"(upper[11]), "+f"(lower[10]), "+f"(lower[11]), "+f"(upper[12]), "+f"(upper[13]), "+f"(lower[12]), "+f"(lower[13]), "+f"(upper[14]), "+f"(upper[15]), "+f"(lower[14]), "+f"(lower[15]), "+f"(upper[16]), "+f"(upper[17]), "+f"(lower[16]), "+f"(lower[17]), "+f"(upper[18]), "+f"(upper[19]), "+f"(lower[18]), "+f"(lower[19]), "+f"(upper[20]), "+f"(upper[21]), "+f"(lower[20]), "+f"(lower[21]), "+f"(upper[22]), "+f"(upper[23]), "+f"(lower[22]), "+f"(lower[23]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}), "n"(int{Transposed}));
    if constexpr (N == 96 && std::same_as<T, bfloat16>) asm volatile("{ .reg .pred p; setp.ne.b32 p, %53, 0; wgmma.mma_async.sync.aligned.m64n96k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47}, {%48, %49, %50, %51}, %52, p, 1, 1, %54; }" : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1]), "+f"(upper[2]), "+f"(upper[3]), "+f"(lower[2]), "+f"(lower[3]), "+f"(upper[4]), "+f"(upper[5]), "+f"(lower[4]), "+f"(lower[5]), "+f"(upper[6]), "+f"(upper[7]), "+f"(lower[6]), "+f"(lower[7]), "+f"(upper[8]), "+f"(upper[9]), "+f"(lower[8]), "+f"(lower[9]), "+f"(upper[10]), "+f"(upper[11]), "+f"(lower[10]), "+f"(lower[11]), "+f"(upper[12]), "+f"(upper[13]), "+f"(lower[12]), "+f"(lower[13]), "+f"(upper[14]), "+f"(upper[15]), "+f"(lower[14]), "+f"(lower[15]), "+f"(upper[16]), "+f"(upper[17]), "+f"(lower[16]), "+f"(lower[17]), "+f"(upper[18]), "+f"(upper[19]), "+f"(lower[18]), "+f"(lower[19]), "+f"(upper[20]), "+f"(upper[21]), "+f"(lower[20]), "+f"(lower[21]), "+f"(upper[22]), "+f"(upper[23]), "+f"(lower[22]), "+f"(lower[23]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}), "n"(int{Transposed}));
    if constexpr (N == 128 && std::same_as<T, float16>) asm volatile("{ .reg .pred p; setp.ne.b32 p, %69, 0; wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, {%64, %65, %66, %67}, %68, p, 1, 1, %70; }" : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1]), "+f"(upper[2]), "+f"(upper[3]), "+f"(lower[2]), "+f"(lower[3]), "+f"(upper[4]), "+f"(upper[5]), "+f"(lower[4]), "+f"(lower[5]), "+f"(upper[6]), "+f"(upper[7]), "+f"(lower[6]), "+f"(lower[7]), "+f"(upper[8]), "+f"(upper[9]), "+f"(lower[8]), "+f"(lower[9]), "+f"(upper[10]), "+f"(upper[11]), "+f"(lower[10]), "+f"(lower[11]), "+f"(upper[12]), "+f"(upper[13]), "+f"(lower[12]), "+f"(lower[13]), "+f"(upper[14]), "+f"(upper[15]), "+f"(lower[14]), "+f"(lower[15]), "+f"(upper[16]), "+f"(upper[17]), "+f"(lower[16]), "+f"(lower[17]), "+f"(upper[18]), "+f"(upper[19]), "+f"(lower[18]), "+f"(lower[19]), "+f"(upper[20]), "+f"(upper[21]), "+f"(lower[20]), "+f"(lower[21]), "+f"(upper[22]), "+f"(upper[23]), "+f"(lower[22]), "+f"(lower[23]), "+f"(upper[24]), "+f"(upper[25]), "+f"(lower[24]), "+f"(lower[25]), "+f"(upper[26]), "+f"(upper[27]), "+f"(lower[26]), "+f"(lower[27]), "+f"(upper[28]), "+f"(upper[29]), "+f"(lower[28]), "+f"(lower[29]), "+f"(upper[30]), "+f"(upper[31]), "+f"(lower[30]), "+f"(lower[31]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}), "n"(int{Transposed}));
    if constexpr (N == 128 && std::same_as<T, bfloat16>) asm volatile("{ .reg .pred p; setp.ne.b32 p, %69, 0; wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, {%64, %65, %66, %67}, %68, p, 1, 1, %70; }" : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1]), "+f"(upper[2]), "+f"(upper[3]), "+f"(lower[2]), "+f"(lower[3]), "+f"(upper[4]), "+f"(upper[5]), "+f"(lower[4]), "+f"(lower[5]), "+f"(upper[6]), "+f"(upper[7]), "+f"(lower[6]), "+f"(lower[7]), "+f"(upper[8]), "+f"(upper[9]), "+f"(lower[8]), "+f"(lower[9]), "+f"(upper[10]), "+f"(upper[11]), "+f"(lower[10]), "+f"(lower[11]), "+f"(upper[12]), "+f"(upper[13]), "+f"(lower[12]), "+f"(lower[13]), "+f"(upper[14]), "+f"(upper[15]), "+f"(lower[14]), "+f"(lower[15]), "+f"(upper[16]), "+f"(upper[17]), "+f"(lower[16]), "+f"(lower[17]), "+f"(upper[18]), "+f"(upper[19]), "+f"(lower[18]), "+f"(lower[19]), "+f"(upper[20]), "+f"(upper[21]), "+f"(lower[20]), "+f"(lower[21]), "+f"(upper[22]), "+f"(upper[23]), "+f"(lower[22]), "+f"(lower[23]), "+f"(upper[24]), "+f"(upper[25]), "+f"(lower[24]), "+f"(lower[25]), "+f"(upper[26]), "+f"(upper[27]), "+f"(lower[26]), "+f"(lower[27]), "+f"(upper[28]), "+f"(upper[29]), "+f"(lower[28]), "+f"(lower[29]), "+f"(upper[30]), "+f"(upper[31]), "+f"(lower[30]), "+f"(lower[31]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}), "n"(int{Transposed}));
  }

  HEED_DETAIL_KERNEL static void commit_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  template <int Rows, int Columns>
  HEED_DETAIL_KERNEL static void await_products(float (&sums)[Rows][Columns]) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(sums);
  }

 private:
  HEED_DETAIL_KERNEL void arrive(Address signal) const {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" : : "r"(shared(signal)) : "memory");
  }

  /// The compiler moves no use of these across this point.
  template <int Rows, int Columns>
  HEED_DETAIL_KERNEL static void pin(float (&sums)[Rows][Columns]) {
    HEED_DETAIL_UNROLL
    for (int n = 0; n < Rows * Columns; ++n) asm volatile("" : "+f"(sums[n / Columns][n % Columns])::"memory");
  }
};

}  // namespace heed::detail::gpu
#endif
