#pragma once

// A Variant behind the C interface. Only the source that heed_add_kernel generates includes this.

#include <algorithm>
#include <array>
#include <boost/hana/back.hpp>
#include <boost/hana/drop_back.hpp>
#include <boost/hana/drop_front.hpp>
#include <boost/hana/length.hpp>
#include <boost/hana/unpack.hpp>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "heed/detail/kernel/appending.hpp"
#include "heed/detail/kernel/arguments.hpp"
#include "heed/detail/kernel/binding.hpp"
#include "heed/detail/kernel/narrowing.hpp"
#include "heed/detail/kernel/runtime.hpp"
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

template <class T, class Function, class... Data, std::size_t... Index>
auto whole_pipeline(const Variant<Function, Data...>& variant, const Call& call,
                    std::index_sequence<Index...>) {
  using Cache = CacheArgument<T>;
  const WithGradient q(view_of<ViewOf<OperandType****, T>>(call[Common::q].array),
                       call[Common::d_q].array);
  const Cache k(call, Common::k, Common::k_scales, Common::d_k);
  const Cache v(call, Common::v, Common::v_scales, Common::d_v);
  if constexpr (std::is_invocable_v<const Function&, ArgumentOf<Data, T>...>) {
    expect_no_narrowing<Function, ArgumentOf<Data, T>...>();
    using Stages = std::invoke_result_t<const Function&, ArgumentOf<Data, T>...>;
    if constexpr (Pipeable<Stages>) {
      return Scores(q, k) | variant.function(argument_of<Data, T>(call, Index)...) | Values(v);
    } else {
      static_assert(never<T>,
                    "heed: a Variant's function returns stages, such as Bias(...) | Softmax().");
      return Refused{};
    }
  } else if constexpr (std::is_invocable_v<const Function&, decltype(q)&, const Cache&,
                                           const Cache&, ArgumentOf<Data, T>...>) {
    expect_no_narrowing<Function, decltype(q)&, const Cache&, const Cache&,
                        ArgumentOf<Data, T>...>();
    return variant.function(q, k, v, argument_of<Data, T>(call, Index)...);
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
    requires { requires Source::computes_scores; } && ((Stages::kind == StageKind::output) || ...);

template <class Piped>
inline constexpr bool needs_query_positions = false;
template <class Source, class... Stages>
inline constexpr bool needs_query_positions<Pipeline<Source, Stages...>> =
    (Source::reads_query_position || ... || reads_query_position<Stages>());

/// The last stage, which also brings what the caller chose at run time. The setters would put each
/// choice into the pipeline's type.
template <class Last>
struct WithChoices : Last {
  void add_settings(Problem& problem) const { call->describe(problem, reads_position); }

  const Call* call;
  bool reads_position;
};

/// `Width` is a limit on the head widths, or 0.
template <class T, int Width, bool Backward, class Piped>
void run_pipeline(const Piped& pipeline, const Call& call, const Space& space,
                  const WorkspaceSource& workspace) {
  auto source = hana::front(pipeline.stages);
  if (call[Common::scale].given) source = source.scale(call[Common::scale].real);
  const auto limited = [&] {
    if constexpr (Width == 0) {
      return source;
    } else {
      return source.template max_head_width<Width>();
    }
  };
  const auto chosen = limited() |
                      make_pipeline(hana::drop_back(hana::drop_front(pipeline.stages))) |
                      WithChoices<LastStage<Piped>>{hana::back(pipeline.stages), &call,
                                                    needs_query_positions<Piped>};
  const auto out =
      view_of<Kokkos::View<T****, Kokkos::LayoutStride, Space>>(call[Common::out].array);
  if constexpr (Backward) {
    backward_on(BackEndOf<Space>{space}, chosen, out, call[Common::d_out].array,
                call[Common::d_lse].array, workspace, call.gradients);
  } else {
    if (call[Common::new_k].given) append_new_rows(space, chosen, out, call, workspace);
    dispatch(space, chosen, out, workspace);
  }
}

/// `Exported` has the `name`, the `variant`, whether it has a `backward` pass, and the `Types` and
/// ascending `HeadDims` to compile.
template <class Exported, class Types = typename Exported::Types,
          class HeadDims = typename Exported::HeadDims>
class Library;

template <class Exported, class... Types, int... HeadDims>
class Library<Exported, std::tuple<Types...>, std::integer_sequence<int, HeadDims...>> {
 public:
  static const heed_kernel* description() { return &binding().description(); }

  template <bool Backward>
  static heed_status run(const heed_argument* arguments, std::size_t count, void* stream,
                         char* message, std::size_t message_size) {
    return run_with<Backward>(arguments, count, stream, nullptr, message, message_size);
  }

  template <bool Backward>
  static heed_status run_with(const heed_argument* arguments, std::size_t count, void* stream,
                              const heed_allocator* allocator, char* message,
                              std::size_t message_size) {
    return report(message, message_size, [&] {
      constexpr std::size_t declarations =
          decltype(hana::length(Exported::variant->parameters))::value;
      std::array<Bound, Call::bound_count(declarations)> room;
      const Call call = binding().bind(arguments, count, Backward, room);
      const auto work = [&](const Space& space, const WorkspaceSource& workspace) {
        constexpr void (*for_type[])(const Call&, const Space&,
                                     const WorkspaceSource&) = {&run_as<Types, Backward>...};
        for_type[call.type](call, space, workspace);
      };
      run_on_stream(Exported::name, call.device, stream, allocator, work);
    });
  }

  static heed_status check(void* stream, char* message, std::size_t message_size) {
    return report(message, message_size, [&] { check_stream(Exported::name, stream); });
  }

 private:
  static_assert(
      names_are_free(*Exported::variant),
      "heed: each Parameter needs a name of its own, other than q, k, v, out and stream.");

  template <class T>
  using PipelineFor = decltype(whole_pipeline<T>(*Exported::variant, std::declval<const Call&>()));

  static Entries backward_entries() {
    if constexpr (Exported::backward) {
      return {&run<true>, &run_with<true>};
    } else {
      return {};
    }
  }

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
                     {&run<false>, &run_with<false>},
                     backward_entries(),
                     &check});
    return *made;
  }

  template <class T, bool Backward>
  static void run_as([[maybe_unused]] const Call& call, [[maybe_unused]] const Space& space,
                     [[maybe_unused]] const WorkspaceSource& workspace) {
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
        run_pipeline<T, 0, Backward>(pipeline, call, space, workspace);
      } else {
        run_narrowest<T, Backward, HeadDims...>(pipeline, call, space, workspace);
      }
    } else {
      static_assert(std::same_as<PipelineFor<T>, Refused>,
                    "heed: a Variant's function that takes q, k and v returns a whole pipeline, "
                    "from Scores(q, k) to Values(v).");
    }
  }

  template <class T, bool Backward, int Width, int... Wider, class Piped>
  static void run_narrowest(const Piped& pipeline, const Call& call, const Space& space,
                            const WorkspaceSource& workspace) {
    if constexpr (sizeof...(Wider) > 0) {
      if (std::max(call[Common::q].array.extent[3], call[Common::v].array.extent[3]) > Width) {
        return run_narrowest<T, Backward, Wider...>(pipeline, call, space, workspace);
      }
    }
    run_pipeline<T, Width, Backward>(pipeline, call, space, workspace);
  }
};

}  // namespace heed::detail::exported
