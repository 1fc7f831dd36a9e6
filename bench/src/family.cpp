#include "family.hpp"

#include <algorithm>
#include <string>

#include "heed/dsl/error.hpp"

namespace heed::detail::bench {
namespace {

void check_name(const char* what, const std::string& name) {
  if (name.empty() || name.find_first_of("/:") != std::string::npos)
    fail(what, {"the name is '", name, "', expected one that is not empty and has no / or :"});
}

void check_names(const Family& family) {
  check_name("Sweep", family.name);
  for (const auto& [slot, choices] : family.names) {
    if (choices.empty()) continue;
    check_name("Slot", slot);
    if (std::ranges::count(family.names, slot, &SlotNames::slot) > 1)
      fail("Sweep", {family.name, " has two slots named '", slot, "'"});
    for (const std::string& choice : choices) {
      check_name("Choice", choice);
      if (std::ranges::count(choices, choice) > 1)
        fail("Slot", {slot, " has two choices named '", choice, "'"});
    }
  }
}

std::vector<Element> chosen_types(const Family& family, const Options& options) {
  std::vector<Element> compiled;
  const auto is_compiled = [&](Element type) { return std::ranges::count(compiled, type) > 0; };
  std::string names;
  for (const Combination& combination : family.combinations) {
    if (is_compiled(combination.type)) continue;
    compiled.push_back(combination.type);
    names += (names.empty() ? "" : ", ") + type_name(combination.type);
  }
  for (const Element type : options.types) {
    if (is_compiled(type)) continue;
    fail("--types", {"found ", type_name(type), ", but the sweep '", family.name,
                     "' was compiled for ", names, "; see its .types<...>()"});
  }
  if (!options.types.empty()) return options.types;
  return {is_compiled(element_of<DefaultElement>) ? element_of<DefaultElement> : compiled.front()};
}

std::string name_of(const Family& family, const Combination& combination) {
  std::string name = family.name;
  for (std::size_t n = 0; n < family.names.size(); ++n) {
    const auto& [slot, choices] = family.names[n];
    if (!choices.empty()) name.append("/" + slot + ":").append(choices[combination.choices[n]]);
  }
  return name + "/" + type_name(combination.type);
}

std::string name_of(const Shape& shape) {
  const auto field = [](const char* key, std::int64_t n) { return key + std::to_string(n); };
  return field("/B:", shape.batches) + field("/H:", shape.heads) +
         (shape.kv_heads == shape.heads ? "" : field("/Hkv:", shape.kv_heads)) +
         (shape.queries == shape.keys ? "" : field("/Tq:", shape.queries)) +
         field("/T:", shape.keys) + field("/D:", shape.width) +
         (shape.token_major ? "/token_major" : "");
}

}  // namespace

void Family::add(std::initializer_list<std::size_t> choices, Element type, Maker make) {
  combinations.push_back({choices, type, make});
}

std::vector<Row> rows_of(const Family& family, const Options& options) {
  check_names(family);
  std::vector<Row> rows;
  for (const Element type : chosen_types(family, options)) {
    for (const Shape& shape : options.shapes) {
      if (shape.width > family.head_dim_limit) {
        fail("--width", {"found ", shape.width, ", but the sweep '", family.name,
                         "' was compiled for at most ", family.head_dim_limit,
                         "; see its .head_widths<...>()"});
      }
      for (const Combination& combination : family.combinations) {
        if (combination.type != type) continue;
        const auto prepare = [&family, make = combination.make, type,
                              shape](const Options& run_options) {
          const Operands operands(type, shape);
          return in_full(std::shared_ptr<FullSubject>(make(family.slots.get(), operands)),
                         run_options);
        };
        rows.push_back({name_of(family, combination) + name_of(shape), prepare});
      }
    }
  }
  return rows;
}

}  // namespace heed::detail::bench
