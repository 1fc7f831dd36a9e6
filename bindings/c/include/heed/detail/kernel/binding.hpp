#pragma once

// From a C call's named arguments to checked arrays and numbers. It knows no variant.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/dsl/ops/table.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"
#include "heed/kernel/interface.h"

namespace heed::detail::exported {

/// kDLBool, which DLPack has had only since 0.8.
inline constexpr std::uint8_t bool_code = 6;

template <class T>
constexpr DLDataType dlpack_type() {
  auto code = static_cast<std::uint8_t>(std::is_signed_v<T> ? kDLInt : kDLUInt);
  if constexpr (Floating<T>)
    code = static_cast<std::uint8_t>(std::get<ElementRow<T>>(element_table).encoding);
  return {std::same_as<T, bool> ? bool_code : code, 8 * sizeof(T), 1};
}

template <class... Types>
inline constexpr DLDataType dlpack_types[] = {dlpack_type<Types>()...};

/// A parameter of the variant.
struct Declaration {
  const char* name;
  int rank;         ///< 0 for a number
  DLDataType type;  ///< of 0 bits for that of the operands
  heed_value default_value;
  bool learned;
};

/// The two functions that run a pass.
struct Entries {
  decltype(heed_kernel::run) plain = nullptr;
  decltype(heed_kernel::run_with) with_allocator = nullptr;
};

/// All that tells one library's interface from another's.
struct Summary {
  const char* name;
  std::span<const DLDataType> types;  // nvcc 13.0 crashes on a vector of these
  std::vector<std::int32_t> head_dims;
  std::vector<Declaration> declarations;
  bool has_softmax;
  Entries forward;
  Entries backward;  ///< null if there is no backward pass
  decltype(heed_kernel::check) check;
};

/// An argument that suits its parameter.
struct Bound {
  const heed_value* passed = nullptr;  ///< from when it is matched until it is checked
  bool given = false;
  Array array;
  std::int64_t integer = 0;
  double real = 0;  ///< also of an integer
};

/// The parameters that every kernel has.
enum class Common {
  q,
  k,
  v,
  out,
  lse,
  scale,
  query_offset,
  key_offset,
  lengths,
  cache_lengths,
  key_starts,
  key_lengths,
  query_lengths,
  ragged,
  page_table,
  k_scales,
  v_scales,
  new_k,
  new_v,
  d_out,
  d_lse,
  d_q,
  d_k,
  d_v,
  count
};

struct Call {
  static constexpr auto common_count = static_cast<std::size_t>(Common::count);

  /// Each parameter of the variant is followed by its gradient.
  static constexpr std::size_t bound_count(std::size_t declarations) {
    return common_count + 2 * declarations;
  }

  const Bound& operator[](Common which) const { return bound[static_cast<std::size_t>(which)]; }
  const Bound& of_variant(std::size_t index) const { return bound[common_count + 2 * index]; }
  const Bound& gradient_of_variant(std::size_t index) const {
    return bound[common_count + 2 * index + 1];
  }

  /// Applies lse and the setters of Scores that were given, over those of the variant.
  void describe(Problem& problem, bool reads_query_position) const;

  std::span<Bound> bound;
  std::vector<GradientTarget> gradients;  ///< those given to be written
  std::size_t type = 0;                   ///< an index into Summary::types
  int device = 0;
};

class Binding {
 public:
  explicit Binding(Summary summary);
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;

  const heed_kernel& description() const { return description_; }

  /// Throws Error if an argument is unknown, repeated or missing, or does not suit its parameter.
  /// The call lies in `room`, which has Call::bound_count fresh entries.
  Call bind(const heed_argument* arguments, std::size_t count, bool backward,
            std::span<Bound> room) const;

  /// Gives a table that a stage reads the name under which it was passed, for errors.
  void name_table(const Call& call, TableInfo& table) const;

 private:
  void match(const heed_argument* arguments, std::size_t count, std::span<Bound> bound) const;

  void check_caches(const Call& call) const;
  /// Also lists them in the call.
  void check_gradients(Call& call, bool backward) const;

  Summary summary_;
  std::vector<std::string> gradient_names_;
  std::vector<heed_parameter> parameters_;  ///< in Call's order; one not offered has no name
  std::vector<const heed_parameter*> offered_;
  heed_kernel description_;
};

/// Runs `body`, and turns what it throws into a status and a message.
heed_status report(char* message, std::size_t size, FunctionRef<void()> body) noexcept;

}  // namespace heed::detail::exported
