# The oldest version of each dependency, by its CMake package name. scripts/setup reads them too.
set(HEED_MINIMUM_Kokkos 4.5)
set(HEED_MINIMUM_Boost 1.74)
set(HEED_MINIMUM_hwy 1.0.3)
# DLPack's package says 0.1 for any release up to 0.6, the oldest that serves.
set(HEED_MINIMUM_dlpack "")
set(HEED_MINIMUM_GTest 1.12)
set(HEED_MINIMUM_benchmark 1.7)
