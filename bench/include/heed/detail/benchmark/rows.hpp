#pragma once

// Makes Google Benchmark's rows from type-erased sweeps and a command line, and runs them.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "heed/detail/benchmark/measure.hpp"

namespace heed::detail::bench {

struct SlotNames {
  std::string slot;
  std::vector<std::string> choices;  ///< none for a stage that every combination has
};

/// Makes a subject from a Family's slots. The caller owns the subject.
using Maker = FullSubject* (*)(const void* slots, const Operands& operands);

/// One choice from each slot, compiled for one element type.
struct Combination {
  std::vector<std::size_t> choices;
  Element type;
  Maker make;
};

/// A type-erased Sweep.
struct Family {
  void add(std::initializer_list<std::size_t> choices, Element type, Maker make);

  std::string name;
  std::vector<SlotNames> names;
  std::shared_ptr<const void> slots;
  std::vector<Combination> combinations;
  std::int64_t head_dim_limit;
};

/// A benchmark. It holds no operands until its turn comes and it is prepared.
struct Row {
  std::string name;
  std::function<Timing(const Options&)> prepare;
};

/// Implements `run_benchmarks`. The `fixed` rows have shapes and types of their own, and so are
/// left out if the command line names a shape or a type.
int run_rows(int argc, char** argv, const std::vector<Family>& families,
             const std::vector<Row>& fixed = {});

}  // namespace heed::detail::bench
