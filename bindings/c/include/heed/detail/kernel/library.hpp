#pragma once

// A Variant behind the C interface. Only the source that heed_add_kernel generates includes this.

#include <algorithm>
#include <array>
#include <boost/hana/back.hpp>
#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/length.hpp>
#include <boost/hana/unpack.hpp>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "heed/detail/kernel/accepts.hpp"
#include "heed/detail/kernel/arguments.hpp"
#include "heed/detail/kernel/binding.hpp"
#include "heed/detail/kernel/narrowing.hpp"
#include "heed/detail/kernel/runtime.hpp"
#include "heed/detail/kernel/tasks.hpp"
#include "heed/kernel.hpp"

namespace heed::detail::exported {

template <class Data>
Declaration declaration_of(const Parameter<Data>& parameter) {
  using Entry = typename DataOf<Data, void>::entry;
  Declaration declared{parameter.name, DataOf<Data, void>::rank, {}, {}, is_learned_data<Data>};
  if constexpr (!std::is_void_v<Entry>) declared.type = dlpack_type<Entry>();
  if constexpr (std::integral<Data>) {
    const auto number = static_cast<std::int64_t>(parameter.default_value);
    if (parameter.optional) declared.default_value = heed_integer("", number).value;
  } else if constexpr (std::floating_point<Data>) {
    if (parameter.optional) declared.default_value = heed_real("", parameter.default_value).value;
  }
  return declared;
}

/// Whether the parameters' names are distinct, not empty and not reserved.
template <class Function, class... Data>
constexpr bool names_are_free(const Variant<Function, Data...>& variant) {
  return hana::unpack(variant.parameters, [](const auto&... parameters) {
    const std::string_view names[] = {"", "q", "k", "v", "out", "stream", parameters.name...};
    return std::ranges::all_of(names, [&](auto n) { return std::ranges::count(names, n) == 1; });
  });
}

template <class Function, class... Arguments>
constexpr void expect_no_narrowing() {
  static_assert(!narrows<Function, Arguments...>,
                "heed: a Variant's function takes a number in a type that cannot hold that of its "
                "Parameter; list the Parameters in the function's order, with the same types.");
}

/// Calls the variant's function, and adds Scores and Values if it returns only the stages between.
template <class T, class Function, class... Data, std::size_t... Index>
auto complete_pipeline(const Variant<Function, Data...>& variant, const BoundCall& call,
                       std::index_sequence<Index...>) {
  using Cache = CacheArgument<T>;
  const WithGradient q(view_of<ViewOf<OperandType****, T>>(call[Builtin::q].array),
                       call[Builtin::d_q].array);
  const Cache k(call, Builtin::k, Builtin::k_scales, Builtin::d_k);
  const Cache v(call, Builtin::v, Builtin::v_scales, Builtin::d_v);
  // This is asked first, as Clang forgets a function once it has found a mistake in its body.
  [[maybe_unused]] constexpr bool has_parameters =
      Accepts<Function, VariantArgument<Data, T>...> ||
      Accepts<Function, decltype(q)&, const Cache&, const Cache&, VariantArgument<Data, T>...>;
  if constexpr (std::is_invocable_v<const Function&, VariantArgument<Data, T>...>) {
    expect_no_narrowing<Function, VariantArgument<Data, T>...>();
    using Stages = std::invoke_result_t<const Function&, VariantArgument<Data, T>...>;
    if constexpr (Pipeable<Stages>) {
      return Scores(q, k) | variant.function(argument_of<Data, T>(call, Index)...) | Values(v);
    } else {
      static_assert(never<T>,
                    "heed: a Variant's function returns stages, such as Bias(...) | Softmax().");
      return Refused{};
    }
  } else if constexpr (std::is_invocable_v<const Function&, decltype(q)&, const Cache&,
                                           const Cache&, VariantArgument<Data, T>...>) {
    expect_no_narrowing<Function, decltype(q)&, const Cache&, const Cache&,
                        VariantArgument<Data, T>...>();
    return variant.function(q, k, v, argument_of<Data, T>(call, Index)...);
  } else {
    static_assert(has_parameters,  // and so a mistake in its body, which has been reported
                  "heed: a Variant's function takes one argument for each Parameter, with or "
                  "without q, k and v before them.");
    return Refused{};
  }
}

template <class T, class Function, class... Data>
auto complete_pipeline(const Variant<Function, Data...>& variant, const BoundCall& call) {
  return complete_pipeline<T>(variant, call, std::index_sequence_for<Data...>{});
}

template <class Piped>
inline constexpr bool has_softmax = false;
template <class... Stages>
inline constexpr bool has_softmax<Pipeline<Stages...>> =
    Pipeline<Stages...>::last >= StageKind::normaliser && !is_pointwise<Pipeline<Stages...>>;

template <class Piped>
inline constexpr bool needs_query_positions = false;
template <class Source, class... Stages>
inline constexpr bool needs_query_positions<Pipeline<Source, Stages...>> =
    (Source::reads_query_position || ... || reads_query_position<Stages>());

/// Wraps the last stage so that it also applies the settings that the caller passed at run time.
/// Calling the setters of Scores instead would need a pipeline type for each subset of them.
template <class Last>
struct WithCallSettings : Last {
  void add_settings(Problem& problem) const { call->add_settings(problem, reads_position); }

  const BoundCall* call;
  bool reads_position;
};

/// `source`, and then the stages of a pipeline that follow its first. `N...` counts those.
template <class Source, class Piped, std::size_t... N>
auto with_source(const Source& source, const Piped& pipeline, std::index_sequence<N...>) {
  return (source | ... | hana::at_c<N + 1>(pipeline.stages));
}

/// The pipeline with the caller's scale and settings. `HeadDimLimit` is the largest head dim to
/// compile for, or 0 for any.
template <int HeadDimLimit, class Piped>
auto configured(const Piped& pipeline, const BoundCall& call) {
  auto source = hana::front(pipeline.stages);
  if (call[Builtin::scale].is_present) source = source.scale(call[Builtin::scale].real);
  const auto limited = [&] {
    if constexpr (HeadDimLimit == 0) {
      return source;
    } else {
      return source.template max_head_width<HeadDimLimit>();
    }
  };
  return with_source(limited(), pipeline, std::make_index_sequence<Piped::Indices::size() - 2>{}) |
         WithCallSettings<LastStage<Piped>>{hana::back(pipeline.stages), &call,
                                            needs_query_positions<Piped>};
}

/// The C entry points of one variant. `Exported` has the `name`, the `variant`, the `Task`, whether
/// it has a `backward` pass, and the `Types` and ascending `HeadDims` to compile.
template <class Exported, class Types = typename Exported::Types,
          class HeadDims = typename Exported::HeadDims>
class Library;

template <class Exported, class... Types, int... HeadDims>
class Library<Exported, std::tuple<Types...>, std::integer_sequence<int, HeadDims...>> {
 public:
  static const heed_kernel* description() { return &signature().description(); }

  template <bool Backward>
  static heed_status run(const heed_argument* arguments, std::size_t count, void* stream,
                         char* message, std::size_t message_size) {
    return run_with<Backward>(arguments, count, stream, nullptr, message, message_size);
  }

  template <bool Backward>
  static heed_status run_with(const heed_argument* arguments, std::size_t count, void* stream,
                              const heed_allocator* allocator, char* message,
                              std::size_t message_size) {
    return status_of(message, message_size, [&](std::string& report) {
      constexpr std::size_t declarations =
          decltype(hana::length(Exported::variant->parameters))::value;
      std::array<BoundArgument, BoundCall::bound_count(declarations)> storage;
      BoundCall call = signature().bind(arguments, count, Backward, storage);
      call.report = &report;
      const auto work = [&](const Space& space, const WorkspaceSource& workspace) {
        constexpr void (*for_type[])(const BoundCall&, const Space&,
                                     const WorkspaceSource&) = {&run_as<Types, Backward>...};
        for_type[call.type](call, space, workspace);
      };
      run_on_stream(Exported::name, {call.device, stream, call.threads}, allocator, work);
    });
  }

  static heed_status check(void* stream, char* message, std::size_t message_size) {
    return status_of(message, message_size,
                     [&](std::string&) { check_stream(Exported::name, stream); });
  }

 private:
  using Task = typename Exported::Task;

  static_assert(
      names_are_free(*Exported::variant),
      "heed: each Parameter needs a name of its own, other than q, k, v, out and stream.");

  template <class T>
  using PipelineFor =
      decltype(complete_pipeline<T>(*Exported::variant, std::declval<const BoundCall&>()));

  static EntryPoints backward_entry_points() {
    if constexpr (Exported::backward) {
      return {&run<true>, &run_with<true>};
    } else {
      return {};
    }
  }

  static const Signature& signature() {
    // Never destroyed: another thread may call while the process exits.
    static const Signature* const made =
        new Signature({Exported::name,
                       dlpack_types<Types...>,
                       {HeadDims...},
                       hana::unpack(Exported::variant->parameters,
                                    [](const auto&... p) {
                                      return std::vector<Declaration>{declaration_of(p)...};
                                    }),
                       (has_softmax<PipelineFor<Types>> && ...),
                       {&run<false>, &run_with<false>},
                       backward_entry_points(),
                       &check});
    return *made;
  }

  template <class T, bool Backward>
  static void run_as([[maybe_unused]] const BoundCall& call, [[maybe_unused]] const Space& space,
                     [[maybe_unused]] const WorkspaceSource& workspace) {
    if constexpr (Task::template takes<PipelineFor<T>>) {
      auto pipeline = complete_pipeline<T>(*Exported::variant, call);
      hana::for_each(pipeline.stages, [&]([[maybe_unused]] auto& stage) {
        if constexpr (requires { stage.tree; }) {
          for_each_op(stage.tree, [&]<class Op>([[maybe_unused]] Op& op) {
            if constexpr (is_lookup<Op>) signature().name_table(call, op.info);
          });
        }
      });
      // On a CPU one kernel serves every head dim.
      if constexpr (is_host_space<Space> || sizeof...(HeadDims) == 0) {
        Task::template run<Backward>(configured<0>(pipeline, call), call, space, workspace);
      } else {
        run_smallest_head_dim<T, Backward, HeadDims...>(pipeline, call, space, workspace);
      }
    } else {
      static_assert(std::same_as<PipelineFor<T>, Refused>,
                    "heed: a Variant's function that takes q, k and v returns a whole pipeline, "
                    "from Scores(q, k) to Values(v).");
      // Only a function that is deleted or ambiguous gets this far with no error from the compiler.
      fail(Exported::name, {"the Variant's function cannot be called with its Parameters"});
    }
  }

  /// Runs the kernel of the smallest compiled head dim that holds both Q and V.
  template <class T, bool Backward, int HeadDimLimit, int... Larger, class Piped>
  static void run_smallest_head_dim(const Piped& pipeline, const BoundCall& call,
                                    const Space& space, const WorkspaceSource& workspace) {
    if constexpr (sizeof...(Larger) > 0) {
      if (std::max(call[Builtin::q].array.extent[3], call[Builtin::v].array.extent[3]) >
          HeadDimLimit) {
        return run_smallest_head_dim<T, Backward, Larger...>(pipeline, call, space, workspace);
      }
    }
    Task::template run<Backward>(configured<HeadDimLimit>(pipeline, call), call, space, workspace);
  }
};

}  // namespace heed::detail::exported
