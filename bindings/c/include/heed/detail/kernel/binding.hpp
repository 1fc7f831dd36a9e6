#pragma once

// Binds the named arguments of a C call to a kernel's parameters, as checked arrays and numbers.
// This code is the same for every variant, and is compiled once.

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
  if constexpr (Floating<T> || std::same_as<T, float8_e4m3>)
    code = static_cast<std::uint8_t>(std::get<ElementRow<T>>(element_table).encoding);
  return {std::same_as<T, bool> ? bool_code : code, 8 * sizeof(T), 1};
}

template <class... Types>
inline constexpr DLDataType dlpack_types[] = {dlpack_type<Types>()...};

/// A parameter of the variant.
struct Declaration {
  const char* name;
  int rank;         ///< 0 for a number, which is a tensor if learned
  DLDataType type;  ///< 0 bits stands for the operands' type
  heed_value default_value;
  bool learned;
};

/// The two C functions that run a forward or a backward pass.
struct EntryPoints {
  decltype(heed_kernel::run) plain = nullptr;
  decltype(heed_kernel::run_with) with_allocator = nullptr;
};

/// Everything in which the interfaces of two generated libraries differ.
struct LibraryInfo {
  const char* name;
  std::span<const DLDataType> types;  // nvcc 13.0 crashes on a std::vector of DLDataType
  std::vector<std::int32_t> head_dims;
  std::vector<Declaration> declarations;
  bool has_softmax;
  EntryPoints forward;
  EntryPoints backward;  ///< null if there is no backward pass
  decltype(heed_kernel::check) check;
};

/// An argument that has been checked against its parameter.
struct BoundArgument {
  const heed_value* passed = nullptr;  ///< the caller's value, between matching and checking
  bool is_present = false;
  Array array;
  std::int64_t integer = 0;
  double real = 0;  ///< also set for an integer
};

/// The parameters that every kernel has.
enum class Builtin {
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
  k_scale,
  v_scale,
  new_k,
  new_v,
  threads,
  row_max,
  d_out,
  d_lse,
  d_q,
  d_k,
  d_v,
  count
};

/// One call's arguments, in the order of the parameters.
struct BoundCall {
  static constexpr auto builtin_count = static_cast<std::size_t>(Builtin::count);

  /// The built-in parameters come first. Then each parameter of the variant is followed by its
  /// gradient.
  static constexpr std::size_t bound_count(std::size_t declarations) {
    return builtin_count + 2 * declarations;
  }

  const BoundArgument& operator[](Builtin which) const {
    return bound[static_cast<std::size_t>(which)];
  }
  const BoundArgument& of_variant(std::size_t index) const {
    return bound[builtin_count + 2 * index];
  }
  const BoundArgument& gradient_of_variant(std::size_t index) const {
    return bound[builtin_count + 2 * index + 1];
  }

  /// Applies lse, row_max, any fixed scales, and the setters of Scores that the caller passed,
  /// which override the variant's.
  void add_settings(Problem& problem, bool reads_query_position) const;

  std::span<BoundArgument> bound;
  std::vector<GradientTarget> gradients;  ///< the gradients that the caller asked for
  std::size_t type = 0;                   ///< an index into Summary::types
  int device = 0;
  int threads = 0;                ///< on a CPU; 0 for all of Kokkos's
  std::string* report = nullptr;  ///< the message of a call that succeeds
};

/// A kernel's parameters: describes them to the caller, and binds a call's arguments to them.
class Signature {
 public:
  explicit Signature(LibraryInfo library);
  Signature(const Signature&) = delete;
  Signature& operator=(const Signature&) = delete;

  const heed_kernel& description() const { return description_; }

  /// Throws Error if an argument is unknown, repeated or missing, or does not suit its parameter.
  /// The result refers to `storage`, which has BoundCall::bound_count default-constructed entries.
  BoundCall bind(const heed_argument* arguments, std::size_t count, bool backward,
                 std::span<BoundArgument> storage) const;

  /// Gives a table that a stage reads the name of its parameter, for error messages.
  void name_table(const BoundCall& call, TableInfo& table) const;

 private:
  void match(const heed_argument* arguments, std::size_t count,
             std::span<BoundArgument> bound) const;

  void check_caches(const BoundCall& call) const;
  /// Also lists the gradients to be written in `call.gradients`.
  void check_gradients(BoundCall& call, bool backward) const;

  LibraryInfo library_;
  std::vector<std::string> gradient_names_;
  std::vector<heed_parameter> parameters_;  ///< in BoundCall's order; unnamed if not offered
  std::vector<const heed_parameter*> offered_;
  heed_kernel description_;
};

/// Runs `body`, and turns what it throws into a status and a message. If it throws nothing, the
/// message is what it leaves in its argument.
heed_status status_of(char* message, std::size_t size,
                      FunctionRef<void(std::string&)> body) noexcept;

}  // namespace heed::detail::exported
