# Hopper's fastest matrix instruction needs the target sm_90a, and Kokkos asks nvcc for sm_90. This
# changes that option for whatever links Kokkos, and tells Heed's headers so.
option(HEED_CUDA_SM90A "With a Kokkos for Hopper, compile for sm_90a and use wgmma" OFF)

function(heed_target_sm90a)
  get_target_property(core Kokkos::kokkoscore ALIASED_TARGET)
  if(NOT core)
    set(core Kokkos::kokkoscore)
  endif()
  get_target_property(options ${core} INTERFACE_COMPILE_OPTIONS)
  # Relocatable code would still be linked for sm_90.
  if(options MATCHES "-arch=sm_90([;>]|$)" AND NOT options MATCHES "relocatable-device-code")
    string(REPLACE "-arch=sm_90" "-gencode=arch=compute_90a,code=sm_90a" options "${options}")
    set_property(TARGET ${core} PROPERTY INTERFACE_COMPILE_OPTIONS "${options}")
    set_property(TARGET ${core} APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS HEED_CUDA_SM90A)
  endif()
endfunction()

if(HEED_CUDA_SM90A AND TARGET Kokkos::kokkoscore)
  heed_target_sm90a()
endif()
