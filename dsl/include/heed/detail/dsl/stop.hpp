#pragma once

namespace heed::detail {

/// Where a pipeline stops, and so what its output takes.
enum class Stop { scores, weights, output };

}  // namespace heed::detail
