#include "heed/detail/kernel/binding.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/core/describe.hpp"
#include "heed/detail/dsl/stages/settings.hpp"
#include "heed/detail/kernel/runtime.hpp"
#include "heed/dsl/error.hpp"
#include "values.hpp"

namespace heed::detail::exported {
namespace {

// A number must fit the first of its parameter's types.
template <class... Ts>
constexpr std::span<const DLDataType> double_first(TypeList<float, double, Ts...>) {
  return dlpack_types<double, float, Ts...>;
}
constexpr std::span<const DLDataType> reals = double_first(FloatingTypes{});
constexpr std::span<const DLDataType> cached = double_first(CacheTypes{});
constexpr std::span<const DLDataType> integers =
    dlpack_types<std::int64_t, std::int32_t, std::int16_t, std::int8_t, std::uint64_t,
                 std::uint32_t, std::uint16_t, std::uint8_t>;

struct Choice {
  const char* name;
  Common parameter;
  Setter setter;
};

constexpr Choice choices[] = {{"query_offset", Common::query_offset, Setter::query_offset},
                              {"key_offset", Common::key_offset, Setter::key_offset},
                              {"lengths", Common::lengths, Setter::lengths},
                              {"cache_lengths", Common::cache_lengths, Setter::cache_lengths},
                              {"key_starts", Common::key_starts, Setter::key_starts},
                              {"key_lengths", Common::key_lengths, Setter::key_lengths},
                              {"query_lengths", Common::query_lengths, Setter::query_lengths},
                              {"ragged", Common::ragged, Setter::ragged}};

heed_parameter parameter_of(const char* name, std::uint32_t kinds, std::uint32_t flags, int rank,
                            std::span<const DLDataType> types, heed_value default_value = {}) {
  return {name, kinds, flags, rank, types.size(), types.data(), default_value};
}

std::vector<heed_parameter> common_parameters(const Summary& summary) {
  std::vector<heed_parameter> all{
      parameter_of("q", HEED_TENSOR, 0, 4, summary.types),
      parameter_of("k", HEED_TENSOR, 0, 4, cached),
      parameter_of("v", HEED_TENSOR, 0, 4, cached),
      parameter_of("out", HEED_TENSOR, HEED_TYPE_OF_Q | HEED_WRITTEN, 4, summary.types),
      parameter_of(summary.has_softmax ? "lse" : nullptr, HEED_TENSOR, HEED_OPTIONAL | HEED_WRITTEN,
                   3, reals),
      parameter_of("scale", HEED_REAL | HEED_INTEGER, HEED_OPTIONAL, 0, reals.first(1))};
  for (const auto& [name, parameter, setter] : choices) {
    const bool is_offset = setter == Setter::query_offset || setter == Setter::key_offset;
    all.push_back(parameter_of(name, HEED_TENSOR | (is_offset ? HEED_INTEGER : 0), HEED_OPTIONAL, 1,
                               integers));
  }
  const auto add = [&](const char* name, std::uint32_t flags, int rank,
                       std::span<const DLDataType> types) {
    const bool offered = (flags & HEED_GRADIENT) == 0 || summary.backward.plain != nullptr;
    all.push_back(
        parameter_of(offered ? name : nullptr, HEED_TENSOR, HEED_OPTIONAL | flags, rank, types));
  };
  add("page_table", 0, 2, integers);
  add("k_scales", 0, 3, reals);
  add("v_scales", 0, 3, reals);
  add("new_k", HEED_TYPE_OF_Q, 4, summary.types);
  add("new_v", HEED_TYPE_OF_Q, 4, summary.types);
  add("d_out", HEED_GRADIENT | HEED_TYPE_OF_Q, 4, summary.types);
  add(summary.has_softmax ? "d_lse" : nullptr, HEED_GRADIENT, 3, reals);
  for (const char* name : {"d_q", "d_k", "d_v"}) add(name, HEED_GRADIENT | HEED_WRITTEN, 4, reals);
  return all;
}

heed_parameter own_parameter(const Declaration& declared, const Summary& summary) {
  const auto& [name, rank, type, default_value, learned] = declared;
  if (type.bits == 0) return parameter_of(name, HEED_TENSOR, HEED_TYPE_OF_Q, rank, summary.types);
  if (rank > 0) return parameter_of(name, HEED_TENSOR, 0, rank, {&type, 1});
  return parameter_of(name, HEED_INTEGER | (type.code == kDLFloat ? HEED_REAL : 0),
                      default_value.kind == HEED_NONE ? 0 : HEED_OPTIONAL, 0, {&type, 1},
                      default_value);
}

auto is_named(std::string_view name) {
  return [name](const heed_parameter& other) { return other.name && other.name == name; };
}

}  // namespace

void Call::describe(Problem& problem, bool reads_query_position) const {
  const Call& call = *this;
  const auto given = [&](Common which) { return int{call[which].given}; };
  // In C++ the later setter holds, but named arguments have no order.
  if (given(Common::lengths) + given(Common::cache_lengths) + given(Common::key_lengths) > 1) {
    fail("Scores", {"lengths, cache_lengths and key_lengths each count the keys, expected one"});
  }
  if (given(Common::lengths) + given(Common::query_lengths) > 1) {
    fail("Scores", {"lengths and query_lengths each count the queries, expected one"});
  }
  for (const auto& [name, parameter, setter] : choices) {
    const Bound& choice = call[parameter];
    if (choice.given) apply_setter(problem, setter, choice.integer, choice.array);
  }
  if (reads_query_position && call[Common::key_lengths].given && !problem.query_offsets.setter &&
      !problem.is_ragged() && !problem.query_lengths.setter) {
    fail("Scores", {"key_lengths alone leaves q_pos ambiguous; use lengths for a padded batch or "
                    "cache_lengths for a cache, or add query_lengths or query_offset"});
  }
  problem.lse = call[Common::lse].array;
  for (const Side side : {Side::keys, Side::values})
    problem.storage[static_cast<int>(side)].is_transformed = call[Common::new_k].given;
}

Binding::Binding(Summary summary)
    : summary_(std::move(summary)), parameters_(common_parameters(summary_)) {
  const auto add = [&](const heed_parameter& parameter) {
    // The variant's name hides a common one, so that a later version may add any.
    const auto hidden = std::ranges::find_if(
        parameters_, is_named(parameter.name != nullptr ? parameter.name : ""));
    if (hidden != parameters_.end()) hidden->name = nullptr;
    parameters_.push_back(parameter);
  };
  gradient_names_.reserve(summary_.declarations.size());  // the parameters point into them
  for (const Declaration& declared : summary_.declarations) {
    heed_parameter parameter = own_parameter(declared, summary_);
    add(parameter);
    const std::string& name = gradient_names_.emplace_back(std::string("d_") + declared.name);
    parameter.name =
        declared.learned && summary_.backward.plain != nullptr ? name.c_str() : nullptr;
    parameter.flags |= HEED_OPTIONAL | HEED_WRITTEN | HEED_GRADIENT;
    parameter.default_value = {};
    add(parameter);
  }
  for (const heed_parameter& parameter : parameters_) {
    if (parameter.name != nullptr) offered_.push_back(&parameter);
  }
  description_ = {.major_version = HEED_INTERFACE_MAJOR,
                  .minor_version = HEED_INTERFACE_MINOR,
                  .name = summary_.name,
                  .back_end = Space::name(),
                  .device_type = device_type,
                  .head_dim_count = summary_.head_dims.size(),
                  .head_dims = summary_.head_dims.data(),
                  .parameter_count = offered_.size(),
                  .parameters = offered_.data(),
                  .run = summary_.forward.plain,
                  .backward = summary_.backward.plain,
                  .run_with = summary_.forward.with_allocator,
                  .backward_with = summary_.backward.with_allocator,
                  .check = summary_.check};
}

/// Notes which argument was passed for each parameter.
void Binding::match(const heed_argument* arguments, std::size_t count,
                    std::span<Bound> bound) const {
  if (arguments == nullptr && count > 0) fail(summary_.name, {"the arguments are a null pointer"});
  for (std::size_t i = 0; i < count; ++i) {
    const auto& [name, value] = arguments[i];
    if (value.kind == HEED_NONE) continue;
    if (name == nullptr) fail(summary_.name, {"argument ", i, " has a null pointer for its name"});
    const auto found = std::ranges::find_if(parameters_, is_named(name));
    if (found == parameters_.end()) {
      fail(summary_.name, {name, " is not a parameter, expected ",
                           one_of(offered_, [](const auto* p) { return std::string(p->name); })});
    }
    Bound& slot = bound[static_cast<std::size_t>(found - parameters_.begin())];
    if (slot.passed != nullptr) fail(summary_.name, {name, " is given twice"});
    slot.passed = &value;
  }
}

Call Binding::bind(const heed_argument* arguments, std::size_t count, bool backward,
                   std::span<Bound> room) const {
  match(arguments, count, room);
  Call call;
  call.bound = room;
  const DLTensor* q = nullptr;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const heed_parameter& parameter = parameters_[i];
    const heed_value& value = room[i].passed != nullptr ? *room[i].passed : parameter.default_value;
    if (value.kind != HEED_NONE) {
      call.bound[i] = bind_value(summary_.name, parameter, value, q);
    } else if ((parameter.flags & HEED_OPTIONAL) == 0) {
      fail(summary_.name, {parameter.name, " is missing"});
    }
    if (i == 0) q = value.as.tensor;
  }
  const auto& widths = summary_.head_dims;
  for (const Common operand : {Common::q, Common::v}) {
    const std::int64_t width = call[operand].array.extent[3];
    if (widths.empty() || std::ranges::count(widths, width) > 0) continue;
    fail(summary_.name, {operand == Common::q ? "q" : "v", " has head width ", width, ", expected ",
                         one_of(widths, [](int listed) { return std::to_string(listed); })});
  }
  check_caches(call);
  check_gradients(call, backward);
  while (summary_.types[call.type] != q->dtype) ++call.type;
  call.device = device_type == kDLCPU ? 0 : q->device.device_id;
  return call;
}

void Binding::check_caches(const Call& call) const {
  for (const auto& [name, cache, scales] :
       {std::tuple("k", Common::k, Common::k_scales), {"v", Common::v, Common::v_scales}}) {
    const Element element = call[cache].array.element;
    if (element == element_of<double> && call[Common::q].array.element != element) {
      fail(summary_.name, {name, " has type float64, expected that only if q has"});
    }
    if ((element == element_of<std::int8_t>) != call[scales].given) {
      fail(summary_.name, {name, "_scales is ", call[scales].given ? "given" : "missing",
                           ", expected it just if ", name, " has type int8"});
    }
  }
  if (call[Common::new_v].given && !call[Common::new_k].given)
    fail(summary_.name, {"new_k is missing, expected it with new_v"});
  if (call[Common::new_k].given && !call[Common::new_v].given &&
      !may_overlap(call[Common::k].array, call[Common::v].array)) {
    fail(summary_.name, {"new_v is missing, expected it with new_k unless v is a part of k"});
  }
  if (call[Common::new_k].given && !call[Common::cache_lengths].given) {
    fail(summary_.name,
         {"cache_lengths is missing, expected it with new_k, and counting the new rows"});
  }
}

void Binding::check_gradients(Call& call, bool backward) const {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (!call.bound[i].given || (parameters_[i].flags & HEED_GRADIENT) == 0) continue;
    if (!backward)
      fail(summary_.name,
           {parameters_[i].name, " is a gradient, expected it only in the backward pass"});
    if ((parameters_[i].flags & HEED_WRITTEN) != 0)
      call.gradients.push_back({parameters_[i].name, call.bound[i].array});
  }
  if (!backward) return;
  if (!call[Common::d_out].given) fail(summary_.name, {"d_out is missing"});
  if (call[Common::new_k].given)
    fail(summary_.name, {"new_k is given, expected no appending in the backward pass"});
  const bool in_double = call[Common::q].array.element == element_of<double>;
  if (summary_.has_softmax && call[Common::lse].array.element_size < (in_double ? 8 : 4)) {
    fail(summary_.name, {"lse is missing or too narrow, expected that of the forward pass in ",
                         in_double ? "float64" : "float32"});
  }
  const auto expect_like = [&](const Bound& operand, const Bound& gradient) {
    if (!gradient.given) return;
    const char* const name =
        parameters_[static_cast<std::size_t>(&gradient - call.bound.data())].name;
    expect_shape(summary_.name, name, gradient.array, std::to_array(operand.array.extent),
                 operand.array.rank, "that of its operand");
    if (gradient.array.element != operand.array.element)
      fail(summary_.name, {name, " has another type than its operand, expected the same"});
  };
  if (call[Common::page_table].given && (call[Common::d_k].given || call[Common::d_v].given)) {
    fail(summary_.name, {"page_table is given, expected no gradient of a paged k or v"});
  }
  expect_like(call[Common::q], call[Common::d_q]);
  expect_like(call[Common::k], call[Common::d_k]);
  expect_like(call[Common::v], call[Common::d_v]);
  for (std::size_t i = 0; i < summary_.declarations.size(); ++i)
    expect_like(call.of_variant(i), call.gradient_of_variant(i));
}

void Binding::name_table(const Call& call, TableInfo& table) const {
  for (std::size_t i = Call::common_count; i < parameters_.size(); i += 2) {
    const Array& passed = call.bound[i].array;
    if (passed.data == table.array.data && passed.rank == table.array.rank &&
        std::ranges::equal(passed.extent, table.array.extent)) {
      std::snprintf(table.name, sizeof table.name, "%s", parameters_[i].name);
      return;
    }
  }
}

heed_status report(char* message, std::size_t size, FunctionRef<void()> body) noexcept {
  const auto say = [&](heed_status status, const char* text) {
    if (message != nullptr) std::snprintf(message, size, "%s", text);
    return status;
  };
  try {
    body();
    return say(HEED_OK, "");
  } catch (const Error& error) {
    return say(HEED_REFUSED, error.what());
  } catch (const std::exception& error) {
    return say(HEED_FAILED, error.what());
  } catch (...) {
    return say(HEED_FAILED, "heed: the variant threw something that is not a std::exception");
  }
}

}  // namespace heed::detail::exported
