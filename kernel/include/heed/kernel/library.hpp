#pragma once

// A Variant behind the C interface. Only the source that heed_add_kernel generates includes this.

#include <algorithm>
#include <boost/hana/back.hpp>
#include <boost/hana/drop_back.hpp>
#include <boost/hana/drop_front.hpp>
#include <boost/hana/unpack.hpp>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "heed/kernel.hpp"
#include "heed/kernel/binding.hpp"
#include "heed/kernel/runtime.hpp"

namespace heed::detail::exported {

template <class Data, class T>
using ViewOf = Kokkos::View<typename DataOf<Data, T>::type, Kokkos::LayoutStride, Space>;

template <class View>
View view_of(const Array& array) {
  constexpr int rank = View::rank;
  Kokkos::LayoutStride layout;
  for (int axis = 0; axis < rank; ++axis) {
    layout.dimension[axis] = static_cast<std::size_t>(array.extent[4 - rank + axis]);
    layout.stride[axis] = static_cast<std::size_t>(array.stride[4 - rank + axis]);
  }
  return View(static_cast<typename View::pointer_type>(array.data), layout);
}

/// What the variant's function gets for a parameter.
template <class Data, class T>
auto argument_of(const Bound& bound) {
  if constexpr (std::is_pointer_v<Data>) {
    return view_of<ViewOf<Data, T>>(bound.array);
  } else if constexpr (std::integral<Data>) {
    return static_cast<Data>(bound.integer);
  } else {
    return static_cast<Data>(bound.real);
  }
}

template <class Data, class T>
using ArgumentOf = decltype(argument_of<Data, T>(Bound{}));

template <class Data>
Declaration declaration_of(const Parameter<Data>& parameter) {
  using Entry = typename DataOf<Data, void>::entry;
  Declaration declared{parameter.name, DataOf<Data, void>::rank, {}, {}};
  if constexpr (!std::is_void_v<Entry>) declared.type = dlpack_type<Entry>();
  if constexpr (std::integral<Data>) {
    const auto number = static_cast<std::int64_t>(parameter.default_value);
    if (parameter.optional) declared.default_value = heed_integer("", number).value;
  } else if constexpr (std::floating_point<Data>) {
    if (parameter.optional) declared.default_value = heed_real("", parameter.default_value).value;
  }
  return declared;
}

template <class Function, class... Data>
constexpr bool names_are_free(const Variant<Function, Data...>& variant) {
  return hana::unpack(variant.parameters, [](const auto&... parameters) {
    const std::string_view names[] = {"", "q", "k", "v", "out", "stream", parameters.name...};
    return std::ranges::all_of(names, [&](auto n) { return std::ranges::count(names, n) == 1; });
  });
}

template <class T, class Function, class... Data, std::size_t... Index>
auto whole_pipeline(const Variant<Function, Data...>& variant, const Call& call,
                    std::index_sequence<Index...>) {
  using Operand = ViewOf<OperandType****, T>;
  const auto q = view_of<Operand>(call[Common::q].array);
  const auto k = view_of<Operand>(call[Common::k].array);
  const auto v = view_of<Operand>(call[Common::v].array);
  if constexpr (std::is_invocable_v<const Function&, ArgumentOf<Data, T>...>) {
    using Stages = std::invoke_result_t<const Function&, ArgumentOf<Data, T>...>;
    if constexpr (Pipeable<Stages>) {
      return Scores(q, k) | variant.function(argument_of<Data, T>(call.of_variant(Index))...) |
             Values(v);
    } else {
      static_assert(never<T>,
                    "heed: a Variant's function returns stages, such as Bias(...) | Softmax().");
      return Refused{};
    }
  } else if constexpr (std::is_invocable_v<const Function&, const Operand&, const Operand&,
                                           const Operand&, ArgumentOf<Data, T>...>) {
    return variant.function(q, k, v, argument_of<Data, T>(call.of_variant(Index))...);
  } else {
    static_assert(never<T>,
                  "heed: a Variant's function takes one argument for each Parameter, with or "
                  "without q, k and v before them.");
    return Refused{};
  }
}

template <class T, class Function, class... Data>
auto whole_pipeline(const Variant<Function, Data...>& variant, const Call& call) {
  return whole_pipeline<T>(variant, call, std::index_sequence_for<Data...>{});
}

template <class Piped>
inline constexpr bool is_whole = false;
template <class Source, class... Stages>
inline constexpr bool is_whole<Pipeline<Source, Stages...>> =
    requires { requires Source::computes_scores; } && ((Stages::kind == Kind::output) || ...);

template <class Piped>
inline constexpr bool needs_query_positions = false;
template <class Source, class... Stages>
inline constexpr bool needs_query_positions<Pipeline<Source, Stages...>> =
    (Source::reads_query_position || ... || reads_query_position<Stages>());

/// The last stage, which also brings what the caller chose at run time. The setters would put each
/// choice into the pipeline's type.
template <class Last>
struct WithChoices : Last {
  void describe(Problem& problem) const {
    Last::describe(problem);
    call->describe(problem, reads_position);
  }

  const Call* call;
  bool reads_position;
};

/// `Width` is a limit on the head widths, or 0.
template <class T, int Width, class Piped>
void run_pipeline(const Piped& pipeline, const Call& call, const Space& space,
                  Workspace& workspace) {
  auto source = hana::front(pipeline.stages);
  if (call[Common::scale].given) source = source.scale(call[Common::scale].real);
  const auto rest = make_pipeline(hana::drop_back(hana::drop_front(pipeline.stages))) |
                    WithChoices<LastStage<Piped>>{hana::back(pipeline.stages), &call,
                                                  needs_query_positions<Piped>};
  using Out = Kokkos::View<T****, Kokkos::LayoutStride, Space>;
  const auto out = view_of<Out>(call[Common::out].array);
  if constexpr (Width == 0) {
    heed::run(space, source | rest, out, workspace);
  } else {
    heed::run(space, source.template max_head_width<Width>() | rest, out, workspace);
  }
}

/// `Exported` has the `name`, the `variant`, and the `Types` and ascending `HeadDims` to compile.
template <class Exported, class Types = typename Exported::Types,
          class HeadDims = typename Exported::HeadDims>
class Library;

template <class Exported, class... Types, int... HeadDims>
class Library<Exported, std::tuple<Types...>, std::integer_sequence<int, HeadDims...>> {
 public:
  static const heed_kernel* description() { return &binding().description(); }

  static heed_status run(const heed_argument* arguments, std::size_t count, void* stream,
                         char* message, std::size_t message_size) {
    return report(message, message_size, [&] {
      const Call call = binding().bind(arguments, count);
      run_on_stream(Exported::name, call.device, stream, [&](const Space& space, Workspace& kept) {
        constexpr void (*for_type[])(const Call&, const Space&, Workspace&) = {&run_as<Types>...};
        for_type[call.type](call, space, kept);
      });
    });
  }

 private:
  static_assert(
      names_are_free(*Exported::variant),
      "heed: each Parameter needs a name of its own, other than q, k, v, out and stream.");

  template <class T>
  using PipelineFor = decltype(whole_pipeline<T>(*Exported::variant, std::declval<const Call&>()));

  static const Binding& binding() {
    // Never destroyed: another thread may call while the process exits.
    static const Binding* const made =
        new Binding({Exported::name,
                     dlpack_types<Types...>,
                     {HeadDims...},
                     hana::unpack(Exported::variant->parameters,
                                  [](const auto&... p) {
                                    return std::vector<Declaration>{declaration_of(p)...};
                                  }),
                     !(is_pointwise<PipelineFor<Types>> || ...),
                     &run});
    return *made;
  }

  template <class T>
  static void run_as([[maybe_unused]] const Call& call, [[maybe_unused]] const Space& space,
                     [[maybe_unused]] Workspace& workspace) {
    if constexpr (is_whole<PipelineFor<T>>) {
      auto pipeline = whole_pipeline<T>(*Exported::variant, call);
      hana::for_each(pipeline.stages, [&]([[maybe_unused]] auto& stage) {
        if constexpr (requires { stage.tree; }) {
          for_each_op(stage.tree, [&]<class Op>([[maybe_unused]] Op& op) {
            if constexpr (is_lookup<Op>) binding().name_table(call, op.info);
          });
        }
      });
      // On a CPU one kernel serves every width.
      if constexpr (is_host_space<Space> || sizeof...(HeadDims) == 0) {
        run_pipeline<T, 0>(pipeline, call, space, workspace);
      } else {
        run_narrowest<T, HeadDims...>(pipeline, call, space, workspace);
      }
    } else {
      static_assert(std::same_as<PipelineFor<T>, Refused>,
                    "heed: a Variant's function that takes q, k and v returns a whole pipeline, "
                    "from Scores(q, k) to Values(v).");
    }
  }

  template <class T, int Width, int... Wider, class Piped>
  static void run_narrowest(const Piped& pipeline, const Call& call, const Space& space,
                            Workspace& workspace) {
    if constexpr (sizeof...(Wider) > 0) {
      if (std::max(call[Common::q].array.extent[3], call[Common::v].array.extent[3]) > Width) {
        return run_narrowest<T, Wider...>(pipeline, call, space, workspace);
      }
    }
    run_pipeline<T, Width>(pipeline, call, space, workspace);
  }
};

}  // namespace heed::detail::exported
