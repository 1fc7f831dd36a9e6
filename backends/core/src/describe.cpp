#include "heed/detail/core/describe.hpp"

namespace heed::detail {

void apply_setter(Batch& batch, Setter setter, std::int64_t number, const Array& values) {
  const auto named = [&](const char* name) { return PerSequence{name, number, values}; };
  switch (setter) {
    case Setter::offset:
      batch.query_offsets = named("offset");
      break;
    case Setter::query_offset:
      batch.query_offsets = named("query_offset");
      break;
    case Setter::key_offset:
      batch.key_offsets = named("key_offset");
      break;
    case Setter::lengths:
      batch.query_lengths = batch.key_lengths = named("lengths");
      break;
    case Setter::cache_lengths:
      batch.key_lengths = named("cache_lengths");
      break;
    case Setter::key_starts:
      batch.key_starts = named("key_starts");
      break;
    case Setter::key_lengths:
      batch.key_lengths = named("key_lengths");
      break;
    case Setter::ragged:
      batch.query_starts = values;
      break;
    case Setter::query_lengths:
      batch.query_lengths = named("query_lengths");
      break;
    case Setter::head_dim_limit:  // it is the Problem's
      break;
  }
}

void complete_shape(Problem& problem) {
  const Array& source = problem.source();
  const Array& cache = problem.k.is_present() ? problem.k : problem.v;
  const std::int64_t keys =
      problem.q.is_present() ? problem.stored(Side::keys).rows() : problem.scores.extent[3];
  problem.shape = {source.extent[0], source.extent[1],
                   (cache.is_present() ? cache : source).extent[1],
                   RowWindow::whole(source.extent[2]), RowWindow::whole(keys)};

  // Beside a ragged Q, one sequence serves all only with pages or key lengths. Otherwise K is more
  // likely packed as Q is, which is a mistake.
  const std::int64_t batches = problem.batches();
  for (const Side side : {Side::keys, Side::values}) {
    if (!problem.operand(side).is_present() || problem.stored(side).sequences() != 1 || batches < 0)
      continue;
    Storage& storage = problem.storage[static_cast<int>(side)];
    if (storage.pages.is_present()) {
      storage.pages.extent[2] = batches;
      storage.pages.stride[2] = 0;
    } else if (!problem.is_ragged() || problem.key_lengths.setter != nullptr) {
      (side == Side::keys ? problem.k : problem.v).extent[0] = batches;
      if (storage.scales.is_present() && storage.scales.extent[1] == 1)
        storage.scales.extent[1] = batches;
    }
  }
}

}  // namespace heed::detail
