# Hopper's fastest matrix instruction needs the target sm_90a, for which Kokkos has no option. Its
# nvcc_wrapper refuses a second architecture, so this replaces Kokkos's for whatever links it, and
# tells Heed's headers so. Those stop any file that is then not compiled for sm_90a.
option(HEED_CUDA_SM90A "With a Kokkos for Hopper and nvcc, compile for sm_90a and use wgmma" OFF)

function(heed_target_sm90a)
  get_target_property(core Kokkos::kokkoscore ALIASED_TARGET)
  if(NOT core)
    set(core Kokkos::kokkoscore)
  endif()
  get_target_property(definitions ${core} INTERFACE_COMPILE_DEFINITIONS)
  if("HEED_CUDA_SM90A" IN_LIST definitions)
    return()
  endif()

  get_target_property(options ${core} INTERFACE_COMPILE_OPTIONS)
  # A whole option, which may stand at either end of a generator expression.
  set(for_hopper "(^|[;:])-arch=sm_90([;>]|$)")
  if(options MATCHES "--(cuda-gpu|offload)-arch=sm_")
    set(obstacle "is compiled by Clang, and the wgmma kernel needs nvcc")
  elseif(NOT options MATCHES "${for_hopper}")
    set(obstacle "does not pass -arch=sm_90 to nvcc; build it with Kokkos_ARCH_HOPPER90")
  elseif(options MATCHES "(-relocatable-device-code|-rdc)=true")
    set(obstacle "has relocatable device code, which it links for sm_90; build it without")
  else()
    string(REGEX REPLACE "${for_hopper}" "\\1-gencode=arch=compute_90a,code=sm_90a\\2" options
                         "${options}")
    set_property(TARGET ${core} PROPERTY INTERFACE_COMPILE_OPTIONS "${options}")
    set_property(TARGET ${core} APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS HEED_CUDA_SM90A)
    return()
  endif()
  message(FATAL_ERROR "HEED_CUDA_SM90A is on, but this Kokkos ${obstacle}. "
                      "With HEED_CUDA_SM90A off, Heed uses mma.sync on Hopper.")
endfunction()

if(HEED_CUDA_SM90A AND TARGET Kokkos::kokkoscore)
  heed_target_sm90a()
endif()
