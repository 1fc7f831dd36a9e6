#pragma once

#include <vector>

#include "heed/detail/benchmark/rows.hpp"

namespace heed::detail::bench {

/// A row for each combination, type and shape, named as in
/// `sweep/bias:alibi/mask:causal/float/B:1/H:8/T:2048/D:64`. The rows refer to the family. Throws
/// Error for a name that would make a row's name ambiguous, and for a type or head dim that was not
/// compiled.
std::vector<Row> rows_of(const Family& family, const Options& options);

}  // namespace heed::detail::bench
