#pragma once

// Heed's part of a benchmark's command line.

#include <span>
#include <string>
#include <vector>

#include "heed/detail/benchmark/shape.hpp"
#include "heed/detail/dsl/support/array.hpp"

namespace heed::detail::bench {

struct Options {
  std::vector<Shape> shapes;
  std::vector<Element> types;     ///< empty if none was named
  bool chooses_operands = false;  ///< whether a flag named a shape or a type
  double unfused_gib = 0;
  double peak_tflops = 0;  ///< 0 without the flag
};

/// Throws Error for an argument that it does not know, or whose value is wrong.
Options parse_options(std::span<char* const> arguments);

/// Prints these flags, and Google Benchmark's.
void print_help();

/// The name of an element type, as `--types` spells it.
std::string type_name(Element type);

}  // namespace heed::detail::bench
