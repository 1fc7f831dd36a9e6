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

/// What Heed derives from a formula, and what a stage costs.
void add_structure(Rows& rows);

/// A few queries on a long cache, and the ways to store that.
void add_generation(Rows& rows);

/// The backward pass, alone and after the forward one.
void add_training(Rows& rows);

inline std::string in_usual_type(const std::string& workload) {
  return workload + "/" + type_name(heed::detail::element_of<Usual>);
}

template <class View>
View randomised(const View& view) {
  randomise(heed::detail::array_of(view), 0);
  return view;
}

/// Attention on random operands. `Ws` are the head widths that a GPU compiles it for.
template <class T, int... Ws, class... Parts>
std::shared_ptr<const Subject> attention(const Shape& shape, const Parts&... parts) {
  const Operands operands(heed::detail::element_of<T>, shape);
  return std::shared_ptr<const Subject>(
      new_subject<Subject, T>(Widths<Ws...>{}, operands, parts...));
}

/// `prepare()` gives the row's Timing.
template <class Prepare>
void add(Rows& rows, const std::string& name, const Prepare& prepare) {
  rows.push_back({name, [=](const Options&) { return prepare(); }});
}

/// A row with all the figures that one of a sweep has.
template <class T, int... Ws, class Variant>
void add_in_full(Rows& rows, const std::string& name, const Shape& shape, const Variant& variant) {
  const auto prepare = [=](const Options& options) {
    const Operands operands(heed::detail::element_of<T>, shape);
    auto* const subject = new_subject<FullSubject, T>(Widths<Ws...>{}, operands, variant);
    return in_full(std::shared_ptr<const FullSubject>(subject), options);
  };
  rows.push_back({name, prepare});
}

}  // namespace bench
