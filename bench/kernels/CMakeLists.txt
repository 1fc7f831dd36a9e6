# The kernels that scripts/gpu-check times. Only it builds them.

# Adds the target heed_bench_`name`, for `variant` of variants.hpp. The rest is heed_add_kernel's.
function(heed_add_bench_kernel name variant)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
  file(CONFIGURE OUTPUT "${source}" @ONLY
       CONTENT "#include \"variants.hpp\"\nconstexpr auto variant = bench::@variant@;\n")
  heed_add_kernel(heed_bench_${name} SOURCE "${source}" ${ARGN})
  target_include_directories(heed_bench_${name} PRIVATE .)
endfunction()

heed_add_bench_kernel(dense dense TYPES bfloat16 HEAD_DIMS 64 128 256 BACKWARD)
heed_add_bench_kernel(causal causal TYPES bfloat16 HEAD_DIMS 64 128 256 BACKWARD)
heed_add_bench_kernel(causal_float causal TYPES float HEAD_DIMS 64 BACKWARD)
heed_add_bench_kernel(latent dense TYPES bfloat16 HEAD_DIMS 512 576)
foreach(variant alibi softcap window documents selected)
  heed_add_bench_kernel(${variant} ${variant} TYPES bfloat16 HEAD_DIMS 128 BACKWARD)
endforeach()
foreach(variant relative dense_bias)
  heed_add_bench_kernel(${variant} ${variant} TYPES bfloat16 HEAD_DIMS 64 BACKWARD)
endforeach()

# What scripts/gpu-check must know of this build.
file(CONFIGURE OUTPUT toolchain.txt @ONLY CONTENT [[
devices=@Kokkos_DEVICES@
architectures=@Kokkos_ARCH@
kokkos=@Kokkos_VERSION@
compiler=@CMAKE_CXX_COMPILER_ID@ @CMAKE_CXX_COMPILER_VERSION@
build_type=@CMAKE_BUILD_TYPE@
strip=@CMAKE_STRIP@
]])
