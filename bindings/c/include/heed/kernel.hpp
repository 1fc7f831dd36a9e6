#pragma once

// The header for the source file of heed_add_kernel, which defines `constexpr Variant
// variant(stages, parameters...)`.
//
// Variant, Parameter, OperandType and Learned are declared here. The stages and expressions come
// from heed/heed.hpp, which this includes. A caller of the generated library needs only the C
// declarations of heed/kernel/interface.h.

#include <boost/hana/tuple.hpp>
#include <concepts>
#include <type_traits>

#include "heed/heed.hpp"

namespace heed {

/// In a Parameter, the element type of Q, K and V.
struct OperandType;

/// In a Parameter, a floating-point table whose gradient the backward pass can give, as in
/// `Learned<float**>`. `Learned<float>` is one number, in a table of rank 0.
template <class Data>
struct Learned;

namespace detail {

template <class Data>
inline constexpr bool is_learned_data = false;
template <class Data>
inline constexpr bool is_learned_data<Learned<Data>> = true;

/// A parameter's entry type, View data type and rank, where the operands have type T.
template <class Data, class T>
struct DataOf {
  using entry = std::conditional_t<std::same_as<Data, OperandType>, T, Data>;
  using type = const entry;
  static constexpr int rank = 0;
};

template <class Data, class T>
struct DataOf<Data*, T> {
  using Inner = DataOf<std::remove_const_t<Data>, T>;
  using entry = typename Inner::entry;
  using type = typename Inner::type*;
  static constexpr int rank = Inner::rank + 1;
};

template <class Data, class T>
struct DataOf<Learned<Data>, T> : DataOf<Data, T> {};

template <class Data>
concept TableData = (is_learned_data<Data> ? Floating<typename DataOf<Data, float>::entry>
                                           : DataOf<Data, float>::rank > 0) &&
                    DataOf<Data, float>::rank <= 4 && Numeric<typename DataOf<Data, float>::entry>;

template <class Data>
concept NumberData = std::integral<Data> || is_among<Data, float, double>;

}  // namespace detail

/// What a kernel's caller passes by name: a number, such as `int`, or a table, which has a star for
/// each axis as a View does.
template <class Data>
struct Parameter {
  static_assert(detail::TableData<Data> || detail::NumberData<Data>,
                "heed: a Parameter is a number, such as int or double, or a table of rank 1 to 4, "
                "such as float** or OperandType*. Only floating point can be Learned.");
  using Default = std::conditional_t<detail::NumberData<Data>, Data, double>;

  constexpr explicit Parameter(const char* its_name) : name(its_name) {}

  /// A number that the caller may leave out.
  template <std::convertible_to<Default> Number>
  constexpr Parameter(const char* its_name, Number otherwise)
      : name(its_name), optional(true), default_value(static_cast<Default>(otherwise)) {
    static_assert(!detail::TableData<Data>, "heed: only a number can have a default.");
    if constexpr (std::integral<Data> && std::is_arithmetic_v<Number>) {
      // A Variant is constexpr, so this stops the compilation.
      if (static_cast<long double>(default_value) != static_cast<long double>(otherwise))
        detail::fail("Parameter", {its_name, " has a default that its type cannot hold"});
    }
  }

  const char* name;
  bool optional = false;
  Default default_value{};
};

/// A function and its parameters. The function takes a View or a number for each parameter, and
/// returns the stages between Scores and Values; or it takes q, k and v before the parameters, and
/// returns the whole pipeline. It runs in each call of the kernel.
template <class Function, class... Data>
struct Variant {
  constexpr explicit Variant(Function its_function, Parameter<Data>... its_parameters)
      : function(its_function), parameters(its_parameters...) {}

  Function function;
  boost::hana::tuple<Parameter<Data>...> parameters;
};

}  // namespace heed
