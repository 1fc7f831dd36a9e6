#include "heed/detail/kernel/binding.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/core/describe.hpp"
#include "heed/detail/dsl/stages/settings.hpp"
#include "heed/detail/kernel/runtime.hpp"
#include "heed/dsl/error.hpp"
#include "values.hpp"

namespace heed::detail::exported {
namespace {

// A number must fit the first of its parameter's types, so double is listed first.
template <class... Ts>
constexpr std::span<const DLDataType> double_first(TypeList<float, double, Ts...>) {
  return dlpack_types<double, float, Ts...>;
}
constexpr std::span<const DLDataType> floating_types = double_first(FloatingTypes{});
constexpr std::span<const DLDataType> cache_types = double_first(CacheTypes{});
constexpr std::span<const DLDataType> integer_types =
    dlpack_types<std::int64_t, std::int32_t, std::int16_t, std::int8_t, std::uint64_t,
                 std::uint32_t, std::uint16_t, std::uint8_t>;

/// A built-in parameter that stands for a setter of Scores.
struct SetterParameter {
  const char* name;
  Builtin parameter;
  Setter setter;
};

constexpr SetterParameter setter_parameters[] = {
    {"query_offset", Builtin::query_offset, Setter::query_offset},
    {"key_offset", Builtin::key_offset, Setter::key_offset},
    {"lengths", Builtin::lengths, Setter::lengths},
    {"cache_lengths", Builtin::cache_lengths, Setter::cache_lengths},
    {"key_starts", Builtin::key_starts, Setter::key_starts},
    {"key_lengths", Builtin::key_lengths, Setter::key_lengths},
    {"query_lengths", Builtin::query_lengths, Setter::query_lengths},
    {"ragged", Builtin::ragged, Setter::ragged}};

/// The built-in parameters of K or V.
struct CacheParameters {
  const char* name;
  Side side;
  Builtin entries;
  Builtin row_scales;
  Builtin fixed_scale;
};

constexpr CacheParameters cache_parameters[] = {
    {"k", Side::keys, Builtin::k, Builtin::k_scales, Builtin::k_scale},
    {"v", Side::values, Builtin::v, Builtin::v_scales, Builtin::v_scale}};

heed_parameter parameter_of(const char* name, std::uint32_t kinds, std::uint32_t flags, int rank,
                            std::span<const DLDataType> types, heed_value default_value = {}) {
  return {name, kinds, flags, rank, types.size(), types.data(), default_value};
}

/// In the order of Builtin. A parameter that this library does not offer has no name.
std::vector<heed_parameter> builtin_parameters(const LibraryInfo& library) {
  std::vector<heed_parameter> all{
      parameter_of("q", HEED_TENSOR, 0, 4, library.types),
      parameter_of("k", HEED_TENSOR, 0, 4, cache_types),
      parameter_of("v", HEED_TENSOR, 0, 4, cache_types),
      parameter_of("out", HEED_TENSOR, HEED_TYPE_OF_Q | HEED_WRITTEN, 4, library.types),
      parameter_of(library.has_softmax ? "lse" : nullptr, HEED_TENSOR, HEED_OPTIONAL | HEED_WRITTEN,
                   3, floating_types),
      parameter_of("scale", HEED_REAL | HEED_INTEGER, HEED_OPTIONAL, 0, floating_types.first(1))};
  for (const auto& [name, parameter, setter] : setter_parameters) {
    const bool is_offset = setter == Setter::query_offset || setter == Setter::key_offset;
    all.push_back(parameter_of(name, HEED_TENSOR | (is_offset ? HEED_INTEGER : 0), HEED_OPTIONAL, 1,
                               integer_types));
  }
  const auto add = [&](const char* name, std::uint32_t flags, int rank,
                       std::span<const DLDataType> types) {
    const bool offered = (flags & HEED_GRADIENT) == 0 || library.backward.plain != nullptr;
    all.push_back(
        parameter_of(offered ? name : nullptr, HEED_TENSOR, HEED_OPTIONAL | flags, rank, types));
  };
  add("page_table", 0, 2, integer_types);
  add("k_scales", 0, 3, floating_types);
  add("v_scales", 0, 3, floating_types);
  for (const char* name : {"k_scale", "v_scale"}) {
    all.push_back(parameter_of(name, HEED_TENSOR | HEED_REAL | HEED_INTEGER, HEED_OPTIONAL, 1,
                               floating_types));
  }
  add("new_k", HEED_TYPE_OF_Q, 4, library.types);
  add("new_v", HEED_TYPE_OF_Q, 4, library.types);
  all.push_back(parameter_of(device_type == kDLCPU ? "threads" : nullptr, HEED_INTEGER,
                             HEED_OPTIONAL, 0, integer_types.first(1)));
  add(library.has_softmax ? "row_max" : nullptr, HEED_WRITTEN, 3, floating_types);
  add("d_out", HEED_GRADIENT | HEED_TYPE_OF_Q, 4, library.types);
  add(library.has_softmax ? "d_lse" : nullptr, HEED_GRADIENT, 3, floating_types);
  for (const char* name : {"d_q", "d_k", "d_v"})
    add(name, HEED_GRADIENT | HEED_WRITTEN, 4, floating_types);
  return all;
}

heed_parameter variant_parameter(const Declaration& declared, const LibraryInfo& library) {
  const auto& [name, rank, type, default_value, learned] = declared;
  if (type.bits == 0) return parameter_of(name, HEED_TENSOR, HEED_TYPE_OF_Q, rank, library.types);
  if (rank > 0 || learned) return parameter_of(name, HEED_TENSOR, 0, rank, {&type, 1});
  return parameter_of(name, HEED_INTEGER | (type.code == kDLFloat ? HEED_REAL : 0),
                      default_value.kind == HEED_NONE ? 0 : HEED_OPTIONAL, 0, {&type, 1},
                      default_value);
}

auto is_named(std::string_view name) {
  return [name](const heed_parameter& other) { return other.name && other.name == name; };
}

}  // namespace

void BoundCall::add_settings(Problem& problem, bool reads_query_position) const {
  const BoundCall& call = *this;
  const auto passed = [&](Builtin which) { return int{call[which].is_present}; };
  // In C++ the later setter holds, but named arguments have no order.
  if (passed(Builtin::lengths) + passed(Builtin::cache_lengths) + passed(Builtin::key_lengths) >
      1) {
    fail("Scores", {"lengths, cache_lengths and key_lengths each count the keys, expected one"});
  }
  if (passed(Builtin::lengths) + passed(Builtin::query_lengths) > 1) {
    fail("Scores", {"lengths and query_lengths each count the queries, expected one"});
  }
  for (const auto& [name, parameter, setter] : setter_parameters) {
    const BoundArgument& setting = call[parameter];
    if (setting.is_present) apply_setter(problem, setter, setting.integer, setting.array);
  }
  if (reads_query_position && call[Builtin::key_lengths].is_present &&
      !problem.query_offsets.setter && !problem.is_ragged() && !problem.query_lengths.setter) {
    fail("Scores", {"key_lengths alone leaves q_pos ambiguous; use lengths for a padded batch or "
                    "cache_lengths for a cache, or add query_lengths or query_offset"});
  }
  problem.lse = call[Builtin::lse].array;
  problem.row_max = call[Builtin::row_max].array;
  for (const CacheParameters& cache : cache_parameters) {
    Storage& storage = problem.storage[static_cast<int>(cache.side)];
    // With new_k, the rows go through the stages on K and V when they are appended, and not again.
    storage.is_transformed = call[Builtin::new_k].is_present;
    if (const BoundArgument& fixed = call[cache.fixed_scale]; fixed.array.is_present()) {
      storage.fix_scales(fixed.array);
    } else if (fixed.is_present) {
      storage.scale = fixed.real;
    }
  }
}

Signature::Signature(LibraryInfo library)
    : library_(std::move(library)), parameters_(builtin_parameters(library_)) {
  const auto add = [&](const heed_parameter& parameter) {
    // A variant's parameter hides a built-in one of the same name, so that a later version may add
    // any built-in name.
    const auto hidden = std::ranges::find_if(
        parameters_, is_named(parameter.name != nullptr ? parameter.name : ""));
    if (hidden != parameters_.end()) hidden->name = nullptr;
    parameters_.push_back(parameter);
  };
  gradient_names_.reserve(library_.declarations.size());  // the parameters point into them
  for (const Declaration& declared : library_.declarations) {
    heed_parameter parameter = variant_parameter(declared, library_);
    add(parameter);
    const std::string& name = gradient_names_.emplace_back(std::string("d_") + declared.name);
    parameter.name =
        declared.learned && library_.backward.plain != nullptr ? name.c_str() : nullptr;
    parameter.flags |= HEED_OPTIONAL | HEED_WRITTEN | HEED_GRADIENT;
    parameter.default_value = {};
    add(parameter);
  }
  for (const heed_parameter& parameter : parameters_) {
    if (parameter.name != nullptr) offered_.push_back(&parameter);
  }
  description_ = {.major_version = HEED_INTERFACE_MAJOR,
                  .minor_version = HEED_INTERFACE_MINOR,
                  .name = library_.name,
                  .back_end = Space::name(),
                  .device_type = device_type,
                  .head_dim_count = library_.head_dims.size(),
                  .head_dims = library_.head_dims.data(),
                  .parameter_count = offered_.size(),
                  .parameters = offered_.data(),
                  .run = library_.forward.plain,
                  .backward = library_.backward.plain,
                  .run_with = library_.forward.with_allocator,
                  .backward_with = library_.backward.with_allocator,
                  .check = library_.check};
}

/// Finds the parameter of each argument by name, and sets its `passed`.
void Signature::match(const heed_argument* arguments, std::size_t count,
                      std::span<BoundArgument> bound) const {
  if (arguments == nullptr && count > 0) fail(library_.name, {"the arguments are a null pointer"});
  for (std::size_t i = 0; i < count; ++i) {
    const auto& [name, value] = arguments[i];
    if (value.kind == HEED_NONE) continue;
    if (name == nullptr) fail(library_.name, {"argument ", i, " has a null pointer for its name"});
    const auto found = std::ranges::find_if(parameters_, is_named(name));
    if (found == parameters_.end()) {
      fail(library_.name, {name, " is not a parameter, expected ",
                           one_of(offered_, [](const auto* p) { return std::string(p->name); })});
    }
    BoundArgument& slot = bound[static_cast<std::size_t>(found - parameters_.begin())];
    if (slot.passed != nullptr) fail(library_.name, {name, " is given twice"});
    slot.passed = &value;
  }
}

BoundCall Signature::bind(const heed_argument* arguments, std::size_t count, bool backward,
                          std::span<BoundArgument> storage) const {
  match(arguments, count, storage);
  BoundCall call;
  call.bound = storage;
  const DLTensor* q = nullptr;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const heed_parameter& parameter = parameters_[i];
    const heed_value& value =
        storage[i].passed != nullptr ? *storage[i].passed : parameter.default_value;
    if (value.kind != HEED_NONE) {
      call.bound[i] = bind_value(library_.name, parameter, value, q);
    } else if ((parameter.flags & HEED_OPTIONAL) == 0) {
      fail(library_.name, {parameter.name, " is missing"});
    }
    if (i == 0) q = value.as.tensor;
  }
  const auto& head_dims = library_.head_dims;
  for (const Builtin operand : {Builtin::q, Builtin::v}) {
    const std::int64_t head_dim = call[operand].array.extent[3];
    if (head_dims.empty() || std::ranges::count(head_dims, head_dim) > 0) continue;
    fail(library_.name,
         {operand == Builtin::q ? "q" : "v", " has head width ", head_dim, ", expected ",
          one_of(head_dims, [](int listed) { return std::to_string(listed); })});
  }
  check_caches(call);
  check_gradients(call, backward);
  while (library_.types[call.type] != q->dtype) ++call.type;
  call.device = device_type == kDLCPU ? 0 : q->device.device_id;
  if (const BoundArgument& threads = call[Builtin::threads]; threads.is_present) {
    constexpr std::int64_t most_in_kokkos = 512;
    if (threads.integer < 1)
      fail(library_.name, {"threads is ", threads.integer, ", expected at least 1"});
    call.threads = static_cast<int>(std::min(threads.integer, most_in_kokkos));
  }
  return call;
}

void Signature::check_caches(const BoundCall& call) const {
  for (const auto& [name, side, entries, row_scales, fixed_scale] : cache_parameters) {
    const Element element = call[entries].array.element;
    if (element == element_of<double> && call[Builtin::q].array.element != element) {
      fail(library_.name, {name, " has type float64, expected that only if q has"});
    }
    const bool by_row = call[row_scales].is_present;
    const bool fixed = call[fixed_scale].is_present;
    if (by_row && fixed)
      fail(library_.name, {name, "_scales and ", name, "_scale are both given, expected one"});
    if ((element == element_of<std::int8_t> || element == element_of<float8_e4m3>) !=
        (by_row || fixed)) {
      fail(library_.name,
           {name, fixed ? "_scale is " : "_scales is ", by_row || fixed ? "given" : "missing",
            ", expected ", name, "_scales or ", name, "_scale just if ", name,
            " has type int8 or float8_e4m3fn"});
    }
  }
  if (call[Builtin::new_v].is_present && !call[Builtin::new_k].is_present)
    fail(library_.name, {"new_k is missing, expected it with new_v"});
  if (call[Builtin::new_k].is_present && !call[Builtin::new_v].is_present &&
      !may_overlap(call[Builtin::k].array, call[Builtin::v].array)) {
    fail(library_.name, {"new_v is missing, expected it with new_k unless v is a part of k"});
  }
  if (call[Builtin::new_k].is_present && !call[Builtin::cache_lengths].is_present) {
    fail(library_.name,
         {"cache_lengths is missing, expected it with new_k, and counting the new rows"});
  }
}

void Signature::check_gradients(BoundCall& call, bool backward) const {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (!call.bound[i].is_present || (parameters_[i].flags & HEED_GRADIENT) == 0) continue;
    if (!backward)
      fail(library_.name,
           {parameters_[i].name, " is a gradient, expected it only in the backward pass"});
    if ((parameters_[i].flags & HEED_WRITTEN) != 0)
      call.gradients.push_back({parameters_[i].name, call.bound[i].array});
  }
  if (!backward) return;
  if (!call[Builtin::d_out].is_present) fail(library_.name, {"d_out is missing"});
  if (call[Builtin::new_k].is_present)
    fail(library_.name, {"new_k is given, expected no appending in the backward pass"});
  const bool in_double = call[Builtin::q].array.element == element_of<double>;
  if (library_.has_softmax && call[Builtin::lse].array.element_size < (in_double ? 8 : 4)) {
    fail(library_.name, {"lse is missing or too narrow, expected that of the forward pass in ",
                         in_double ? "float64" : "float32"});
  }
  const auto expect_like = [&](const BoundArgument& operand, const BoundArgument& gradient) {
    if (!gradient.is_present) return;
    const char* const name =
        parameters_[static_cast<std::size_t>(&gradient - call.bound.data())].name;
    expect_shape(library_.name, name, gradient.array, std::to_array(operand.array.extent),
                 operand.array.rank, "that of its operand");
    if (gradient.array.element != operand.array.element)
      fail(library_.name, {name, " has another type than its operand, expected the same"});
  };
  if (call[Builtin::page_table].is_present &&
      (call[Builtin::d_k].is_present || call[Builtin::d_v].is_present)) {
    fail(library_.name, {"page_table is given, expected no gradient of a paged k or v"});
  }
  expect_like(call[Builtin::q], call[Builtin::d_q]);
  expect_like(call[Builtin::k], call[Builtin::d_k]);
  expect_like(call[Builtin::v], call[Builtin::d_v]);
  for (std::size_t i = 0; i < library_.declarations.size(); ++i)
    expect_like(call.of_variant(i), call.gradient_of_variant(i));
}

void Signature::name_table(const BoundCall& call, TableInfo& table) const {
  for (std::size_t i = BoundCall::builtin_count; i < parameters_.size(); i += 2) {
    const Array& passed = call.bound[i].array;
    if (passed.data == table.array.data && passed.rank == table.array.rank &&
        std::ranges::equal(passed.extent, table.array.extent)) {
      std::snprintf(table.name, sizeof table.name, "%s", parameters_[i].name);
      return;
    }
  }
}

heed_status status_of(char* message, std::size_t size,
                      FunctionRef<void(std::string&)> body) noexcept {
  const auto say = [&](heed_status status, const char* text) {
    if (message != nullptr) std::snprintf(message, size, "%s", text);
    return status;
  };
  try {
    std::string report;
    body(report);
    return say(HEED_OK, report.c_str());
  } catch (const Error& error) {
    return say(HEED_REFUSED, error.what());
  } catch (const std::exception& error) {
    return say(HEED_FAILED, error.what());
  } catch (...) {
    return say(HEED_FAILED, "heed: the variant threw something that is not a std::exception");
  }
}

}  // namespace heed::detail::exported
