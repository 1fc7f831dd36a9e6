// What scripts/lint precompiles. It must include nothing of Heed's.

#include <Kokkos_Core.hpp>
#include <boost/hana/tuple.hpp>
