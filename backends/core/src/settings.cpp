#include "heed/detail/dsl/stages/settings.hpp"

#include <cmath>

#include "heed/dsl/error.hpp"

namespace heed::detail {

void apply_setter(Problem& problem, Setter setter, std::int64_t number, const Array& values) {
  const auto named = [&](const char* name) { return PerSequence{name, number, values}; };
  switch (setter) {
    case Setter::offset:
      problem.query_offsets = named("offset");
      break;
    case Setter::query_offset:
      problem.query_offsets = named("query_offset");
      break;
    case Setter::key_offset:
      problem.key_offsets = named("key_offset");
      break;
    case Setter::lengths:
      problem.query_lengths = problem.key_lengths = named("lengths");
      break;
    case Setter::cache_lengths:
      problem.key_lengths = named("cache_lengths");
      break;
    case Setter::key_starts:
      problem.key_starts = named("key_starts");
      break;
    case Setter::key_lengths:
      problem.key_lengths = named("key_lengths");
      break;
    case Setter::ragged:
      problem.query_starts = values;
      break;
    case Setter::head_dim_limit:
      problem.head_dim_limit = min(problem.head_dim_limit, number);
      break;
    case Setter::query_lengths:
      problem.query_lengths = named("query_lengths");
      break;
  }
}

double checked_scale(double scale, double largest) {
  if (std::abs(scale) <= largest) return scale;
  fail("Scores",
       {"scale is ", scale, ", expected a number that is finite in the accumulation type"});
}

}  // namespace heed::detail
