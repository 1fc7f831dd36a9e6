// Checks on caches: their shapes, their page tables, and what is appended to them.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "heed/detail/core/append/quantize.hpp"
#include "heed/detail/core/checks/checks.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail {
namespace {

void expect_per_sequence(const char* name, const Array& array, std::int64_t count) {
  if (array.is_present())
    expect_shape("append", name, array, {1, 1, 1, count}, 1, "an entry for each batch item");
}

/// The keys that a sequence gains. One of length 0 is idle, and gains none.
Range new_keys(const AppendJob& job, std::int64_t batch) {
  const std::int64_t length = job.key_lengths.get(batch, 0);
  return {length == 0 ? 0 : length - job.sequence(batch).queries.size(), length};
}

/// That no slot of a pool is written twice, as it would be in a page that sequences still share.
void check_slots_apart(const AppendJob& job) {
  struct Run {
    std::int64_t page;
    Range slots;
    std::int64_t batch;
  };
  const auto& [pool, storage] = job.cache();
  const std::int64_t page_size = pool.extent[2];
  if (!storage.pages.is_present() || page_size == 0 || job.rows.size() == 0) return;
  // The vector is kept between calls, and reserved for the worst case, so that a decode step
  // allocates nothing.
  thread_local std::vector<Run> runs;
  runs.clear();
  runs.reserve(static_cast<std::size_t>(job.query_batches() * job.queries() / page_size +
                                        2 * job.batches()));
  for (std::int64_t batch = 0; batch < job.batches(); ++batch) {
    const Range keys = new_keys(job, batch);
    for (std::int64_t key = keys.begin; key < keys.end; key += runs.back().slots.size()) {
      const std::int64_t slot = key % page_size;
      runs.push_back({storage.pages.integer(key / page_size, batch),
                      {slot, std::min(page_size, slot + keys.end - key)},
                      batch});
    }
  }
  std::ranges::sort(
      runs, {}, [](const Run& run) { return std::tuple(run.page, run.slots.begin, run.batch); });
  const auto clash = std::ranges::adjacent_find(runs, [](const Run& a, const Run& b) {
    return a.page == b.page && a.slots.end > b.slots.begin;
  });
  if (clash == runs.end()) return;
  const auto [first, second] = std::minmax(clash[0].batch, clash[1].batch);
  fail(
      "append",
      {"batch item ", first,
       first == second ? " twice writes" : concatenate({" and batch item ", second, " both write"}),
       " slot ", clash[1].slots.begin, " of page ", clash->page, " of ", job.name(),
       ", expected a slot of its own for each new row; copy a shared page before appending to it"});
}

/// Whether `append` can divide by a number, in float.
bool is_valid_scale(double scale) {
  return std::numeric_limits<float>::denorm_min() <= scale && scale <= largest_finite<float>;
}

void check_scales(const char* name, const OperandRows& operand) {
  const auto& [entries, storage] = operand;
  const std::int64_t heads = entries.extent[1];
  if (storage.has_row_scales()) {
    expect_shape("Quantized", "scales", storage.scales,
                 {1, entries.extent[0], heads, entries.extent[2]}, 3, "one for each row");
  } else if (const std::int64_t count = storage.scales.extent[2]; count != 1 && count != heads) {
    fail("Quantized",
         {name, " has ", count, " scales, expected 1, or one for each of its ", heads, " heads"});
  }
  if (!is_valid_scale(storage.scale)) {
    fail("Quantized", {"the scale of ", name, " is ", storage.scale,
                       ", expected a positive number within the range of float"});
  }
}

/// Throws Error for the first new entry that is not `accepted`.
void expect_entries(const AppendJob& job, const auto& accepted, const auto& expected) {
  for (std::int64_t batch = 0; batch < job.batches(); ++batch) {
    const Range added = new_keys(job, batch).empty() ? Range{} : job.sequence(batch).queries;
    for (std::int64_t head = 0; head < job.heads(); ++head) {
      for (std::int64_t row = added.begin; row < added.end; ++row) {
        for (std::int64_t feature = 0; feature < job.rows.extent[3]; ++feature) {
          const double entry = job.rows.real(batch, head, row, feature);
          if (accepted(entry)) continue;
          fail("append", {job.name(), " has ", entry, " in row ", row, " of head ", head,
                          " for batch item ", batch, ", expected ", expected()});
        }
      }
    }
  }
}

/// That a scale of its type can be found for each new row.
void check_fit_row_scales(const AppendJob& job) {
  const double levels = largest_finite_of(job.entries.element);
  const double most = levels * largest_finite_of(job.storage.scales.element);
  if (largest_finite_of(job.rows.element) <= most) return;
  expect_entries(
      job, [most](double entry) { return !std::isfinite(entry) || std::abs(entry) <= most; },
      [=] {
        return concatenate({"a size up to ", most, ", which is ", levels,
                            " times the largest scale; give the scales a wider type"});
      });
}

void check_fit_fixed_scales(const AppendJob& job) {
  for (std::int64_t head = 0; head < job.heads(); ++head) {
    if (const auto scale = job.cache().scale<double>({}, head); !is_valid_scale(scale)) {
      fail("append", {"the scale of head ", head, " of ", job.name(), " is ", scale,
                      ", expected a positive number within the range of float"});
    }
  }
  if (job.entries.element != element_of<std::int8_t>) return;
  expect_entries(
      job, [](double entry) { return std::isfinite(entry); },
      [] { return std::string("a finite number, as int8 with a fixed scale holds no other"); });
}

void check_new_rows(const AppendJob& job, bool readable) {
  const char* const name = job.name();
  const Array& rows = job.rows;
  const OperandRows cache = job.cache();
  if (job.is_ragged()) {
    expect_shape("append", "starts", job.query_starts, {1, 1, 1, cache.sequences() + 1}, 1,
                 "one for each batch item of the cache, and the end of the last");
  }
  expect_shape("append", name, rows,
               {job.is_ragged() ? 1 : cache.sequences(), cache.entries.extent[1], rows.extent[2],
                cache.entries.extent[3]},
               4, "the batch of its cache, or 1 if ragged, and its heads and width");
  if (rows.extent[3] > max_head_dim) {
    fail("append", {name, " has head width ", rows.extent[3], ", expected at most ", max_head_dim});
  }
  if (std::max(cache.rows(), rows.extent[2]) > highest<std::int32_t>) {
    fail("append", {name, " or its cache has ", std::max(cache.rows(), rows.extent[2]),
                    " rows, expected fewer than 2^31"});
  }
  if (job.batches() == 0 && rows.size() > 0)
    fail("append", {"the cache of ", name, " has no batch item"});
  check_stored("append", name, cache,
               {cache.sequences(), rows.extent[1], cache.rows(), rows.extent[3]}, 4, "");
  expect_per_sequence("cache_lengths", job.key_lengths.values, cache.sequences());
  expect_per_sequence("offset", job.key_offsets.values, cache.sequences());
  if (!readable) return;
  check_starts("append", job);
  for (std::int64_t batch = 0; batch < job.batches(); ++batch) {
    const std::int64_t added = job.sequence(batch).queries.size();
    const std::int64_t length = job.key_lengths.get(batch, 0);
    if (length == 0) continue;
    if (length < added || length > cache.rows()) {
      fail("append",
           {"cache_lengths is ", length, " for batch item ", batch, ", expected from its ", added,
            " new rows up to the capacity of ", cache.rows(), ", or 0 if it is idle"});
    }
    check_pages(name, cache, batch, {length - added, length});
    expect_positions("append", "offset",
                     {batch, {length - added, length}, job.key_offsets.get(batch, 0)});
  }
  check_slots_apart(job);
}

}  // namespace

void check_stored(const char* stage, const char* name, const OperandRows& operand,
                  const std::array<std::int64_t, 4>& extents, int rank, const char* why) {
  const auto& [entries, storage] = operand;
  Array whole = entries;
  whole.extent[0] = operand.sequences();
  whole.extent[2] = operand.rows();
  std::array<std::int64_t, 4> expected = extents;
  const bool is_broadcast =
      (storage.pages.is_present() ? storage.pages.stride[2] : entries.stride[0]) == 0;
  if (is_broadcast && whole.extent[0] == expected[0] && entries.size() > 0)
    whole.extent[0] = expected[0] = 1;  // as it was given
  expect_shape(stage, name, whole, expected, rank, why);
  check_scales(name, operand);
  if (storage.pages.is_present() && entries.extent[0] == 0 &&
      whole.extent[0] * whole.extent[2] > 0) {
    fail("Paged", {"the pool of ", name, " has 0 pages, expected at least 1"});
  }
}

void check_pages(const char* name, const OperandRows& operand, std::int64_t batch, Range rows) {
  const auto& [pool, storage] = operand;
  if (!storage.pages.is_present() || rows.empty()) return;
  for (std::int64_t n = rows.begin / pool.extent[2]; n * pool.extent[2] < rows.end; ++n) {
    const std::int64_t page = storage.pages.integer(n, batch);
    if (0 <= page && page < pool.extent[0]) continue;
    fail("Paged", {"page_table of ", name, " has ", page, " at entry ", n, " for batch item ",
                   batch, ", expected 0 to ", pool.extent[0] - 1, ", a page of the pool"});
  }
}

void check_pages(const Problem& problem) {
  const OperandRows k = problem.stored(Side::keys);
  const OperandRows v = problem.stored(Side::values);
  if (!k.storage.pages.is_present() && !v.storage.pages.is_present()) return;
  const bool alike = k.storage.pages.is_present() &&
                     is_same_array(k.storage.pages, v.storage.pages) &&
                     k.entries.extent[0] == v.entries.extent[0];
  for (std::int64_t batch = 0; batch < problem.batches(); ++batch) {
    const Region sequence = problem.sequence(batch);
    if (sequence.empty()) continue;
    check_pages("k", k, batch, sequence.keys);
    if (!alike) check_pages("v", v, batch, sequence.keys);
  }
}

void check_starts(const char* stage, const Batch& sequences) {
  if (!sequences.is_ragged()) return;
  for (std::int64_t batch = 0, before = 0; batch <= sequences.batches(); ++batch) {
    const std::int64_t start = sequences.query_starts.integer(batch);
    if (batch == 0 && start != 0)
      fail(stage, {"starts is ", start, " for batch item 0, expected 0"});
    if (start < before || start > sequences.queries()) {
      fail(stage, {"starts ends batch item ", batch - 1, " at row ", start, ", expected ", before,
                   " to ", sequences.queries(), ", the number of rows"});
    }
    if (batch > 0 && sequences.query_lengths.get(batch - 1, 0) > start - before) {
      fail(stage,
           {sequences.query_lengths.setter, " is ", sequences.query_lengths.get(batch - 1, 0),
            " for batch item ", batch - 1, ", expected at most its ", start - before, " rows"});
    }
    before = start;
  }
}

void check_quantizable(const AppendJob& job) {
  if (!job.cache().is_quantized()) return;
  if (job.storage.has_row_scales()) {
    check_fit_row_scales(job);
  } else {
    check_fit_fixed_scales(job);
  }
}

void check_append(std::span<const AppendJob> jobs, bool readable) {
  for (const AppendJob& job : jobs) {
    check_new_rows(job, readable);
    if (job.queries() != jobs[0].queries()) {
      fail("append",
           {"v has ", job.queries(), " new rows, expected the ", jobs[0].queries(), " of k"});
    }
    for (const Array* written : {&job.entries, &job.storage.scales}) {
      if (written == &job.storage.scales && !job.storage.has_row_scales()) continue;
      bool overlaps = may_overlap_itself(*written);
      for (const AppendJob& other : jobs) {
        for (const Array* array :
             {&other.rows, &other.entries, &other.storage.scales, &other.storage.pages,
              &other.key_lengths.values, &other.key_offsets.values, &other.query_starts}) {
          overlaps = overlaps || (array != written && may_overlap(*written, *array));
        }
      }
      if (overlaps) {
        fail("append", {"the cache of ", job.name(),
                        " overlaps itself or another argument, expected separate memory"});
      }
    }
  }
}

}  // namespace heed::detail
