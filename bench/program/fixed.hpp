#pragma once

// The rows of heed-bench that have shapes and types of their own.

#include <heed/benchmark.hpp>
#include <memory>
#include <string>
#include <vector>

namespace bench {

using namespace heed::detail::bench;
using heed::Shape;
using Rows = std::vector<Row>;

/// The workloads that scripts/compare also gives to other libraries, and the shapes around them.
void add_workloads(Rows& rows);

/// The cost of single stages, and the gain from what Heed derives of a formula: skipped tiles and
/// hoisted biases.
void add_structure(Rows& rows);

/// Decoding: a few queries on a long cache, and the ways to store the cache.
void add_generation(Rows& rows);

/// The backward pass, alone and after the forward one.
void add_training(Rows& rows);

template <class T>
std::string in_type(const std::string& workload) {
  return workload + "/" + type_name(heed::detail::element_of<T>);
}

/// Whether a workload's row in type T has the same workload in float as its baseline.
template <class T>
inline constexpr bool has_float_baseline = !on_gpu && sizeof(T) == 2;

template <class View>
View randomised(const View& view) {
  randomise(heed::detail::array_of(view), 0);
  return view;
}

/// Attention on random operands. `Dims` are the head dims that a GPU compiles it for.
template <class T, int... Dims, class... Pieces>
std::shared_ptr<const Subject> attention(const Shape& shape, const Pieces&... pieces) {
  const Operands operands(heed::detail::element_of<T>, shape);
  return std::shared_ptr<const Subject>(
      new_subject<Subject, T>(HeadDims<Dims...>{}, operands, pieces...));
}

/// The same, which can also count its tiles and run unfused.
template <class T, int... Dims, class Variant>
std::shared_ptr<const FullSubject> full_attention(const Shape& shape, const Variant& variant) {
  const Operands operands(heed::detail::element_of<T>, shape);
  return std::shared_ptr<const FullSubject>(
      new_subject<FullSubject, T>(HeadDims<Dims...>{}, operands, variant));
}

/// `prepare()` gives the row's Timing.
template <class Prepare>
void add(Rows& rows, const std::string& name, const Prepare& prepare) {
  rows.push_back({name, [=](const Options&) { return prepare(); }});
}

/// Adds a row that reports the same figures as a row of a sweep.
template <class T, int... Dims, class Variant>
void add_in_full(Rows& rows, const std::string& name, const Shape& shape, const Variant& variant) {
  const auto prepare = [=](const Options& options) {
    return in_full(full_attention<T, Dims...>(shape, variant), options);
  };
  rows.push_back({name, prepare});
}

}  // namespace bench
