#pragma once

// The pipelines that every back end must run. Each costs a compilation, so variants, element
// types, sources and stopping points are each covered, but not all their combinations.

#include <cstddef>
#include <tuple>
#include <utility>
#include <vector>

#include "backend/hooked_variants.hpp"
#include "backend/make_subject.hpp"
#include "backend/published_masks.hpp"
#include "backend/selected_variants.hpp"
#include "backend/user_variants.hpp"
#include "backend/variants.hpp"

namespace heed::test {

template <class Variant, class T = float, Stop stop = Stop::output, Source source = Source::product,
          class Out = T>
struct Listed {
  template <class Backend>
  static Subject on() {
    return make_subject<Backend, Variant, T, stop, source, Out>();
  }
};

template <class T, class... Variant>
using AllIn = std::tuple<Listed<Variant, T>...>;

namespace variants {

/// From Q and K to the output. A sanitised build is slow to compile, and leaves out those that take
/// no path of their own through memory.
template <class T>
using EveryVariant = AllIn<T,
#if !defined(HEED_TEST_SANITIZED)
                           Causal, Window, CausalWindow, SharedDocuments, SharedRelative, Relative,
                           CausalAlibi, CapThenAlibi, AlibiThenCap, MasksThenCap, Streaming, Logic,
                           Separable, Functions, OwnFunction, DilatedBuckets, Neighbours,
                           RotaryWithSinks, Embedded, QkNorm, Shaw, ReluAlibi,
#endif
                           Plain, CausalDocuments, CrossDocuments, Alibi, Dense, Dilated, PastTable,
                           BucketsInChunks, Blocks, SigmoidAlibi, Selected, SelectedOrWindow>;

/// The other element types, stopping points and source.
using EveryForm = std::tuple<
    Listed<Dense, double>, Listed<Dense, float16>, Listed<Dense, bfloat16>,
    Listed<CausalAlibi, double>, Listed<CausalAlibi, float16>,
    Listed<CausalAlibi, bfloat16, Stop::output, Source::product, float>, Listed<Functions, double>,
    Listed<RotaryWithSinks, bfloat16>, Listed<Embedded, double>, Listed<Shaw, float16>,

    Listed<Streaming, float, Stop::scores>, Listed<Dense, double, Stop::scores>,
    Listed<CausalAlibi, bfloat16, Stop::scores>, Listed<Dense, float, Stop::weights>,
    Listed<CausalAlibi, double, Stop::weights>, Listed<Streaming, float16, Stop::weights>,
    Listed<Shaw, double, Stop::weights>, Listed<ReluAlibi, float, Stop::weights, Source::given>,

    Listed<Relative, float, Stop::scores, Source::given>,
    Listed<Window, float16, Stop::scores, Source::given, float>,
    Listed<Dense, bfloat16, Stop::weights, Source::given>,
    Listed<CausalAlibi, float, Stop::output, Source::given>,
    Listed<Dense, double, Stop::output, Source::given>, Listed<Selected, bfloat16, Stop::weights>>;

}  // namespace variants

/// Compiles every `Step`-th entry of a list for a back end, from the `First`.
template <class Backend, class List, std::size_t First = 0, std::size_t Step = 1>
std::vector<Subject> subjects_of() {
  return []<std::size_t... n>(std::index_sequence<n...>) {
    return std::vector<Subject>{
        std::tuple_element_t<First + n * Step, List>::template on<Backend>()...};
  }(std::make_index_sequence<(std::tuple_size_v<List> + Step - 1 - First) / Step>{});
}

}  // namespace heed::test
