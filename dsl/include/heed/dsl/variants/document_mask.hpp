#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "heed/dsl/authoring.hpp"

namespace heed {
namespace builtin_impl {

using namespace authoring;

/// The id of a token, from a View of shape (tokens) or (batch, tokens).
template <class Ids, class Token>
auto document_of(const char* argument, const Ids& ids, TableAxis tokens, const Token& token) {
  const auto table = named_table("DocumentMask", argument, ids, {TableAxis::batches, tokens});
  if constexpr (Ids::rank == 1) {
    return lookup(table, token);
  } else {
    return lookup(table, placeholders::batch, token);
  }
}

template <class Ids>
auto refuse_ids() {
  static_assert(never<Ids>,
                "heed: DocumentMask takes integer Views of shape (tokens) or (batch, tokens).");
  return Refused{};
}

}  // namespace builtin_impl

/// Keeps the pairs within one document, for sequences packed end to end (Krell et al. 2021,
/// "Efficient Sequence Packing without Cross-contamination"). `ids` has an integer for each
/// position, so a cached step passes those of the whole sequence.
template <class Ids>
[[nodiscard]] auto DocumentMask([[maybe_unused]] const Ids& ids) {
  using namespace placeholders;
  if constexpr (authoring::IntegerView<Ids, 1, 2>) {
    return Mask(builtin_impl::document_of("ids", ids, TableAxis::any, q_pos) ==
                builtin_impl::document_of("ids", ids, TableAxis::any, k_pos));
  } else {
    return builtin_impl::refuse_ids<Ids>();
  }
}

/// The same, with an id for each query row and for each key row.
template <class QueryIds, class KeyIds>
[[nodiscard]] auto DocumentMask([[maybe_unused]] const QueryIds& q_ids,
                                [[maybe_unused]] const KeyIds& k_ids) {
  using namespace placeholders;
  if constexpr (authoring::IntegerView<QueryIds, 1, 2> && authoring::IntegerView<KeyIds, 1, 2>) {
    return Mask(builtin_impl::document_of("q_ids", q_ids, TableAxis::queries, q_index) ==
                builtin_impl::document_of("k_ids", k_ids, TableAxis::keys, k_index));
  } else {
    return builtin_impl::refuse_ids<QueryIds>();
  }
}

/// The ids of documents packed end to end, from their cumulative lengths: FlashAttention's
/// `cu_seqlens`, which starts at 0 and ends at the number of tokens. The ids count up from 0, and
/// lie in the same space. It allocates and fences, so call it once for all layers.
template <class View>
[[nodiscard]] auto document_ids(const View& cumulative_lengths) {
  static_assert(authoring::IntegerView<View, 1>,
                "heed: document_ids takes a rank-1 View of integers.");
  const char* const name = "document_ids";
  const auto edges = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), cumulative_lengths);
  if (edges.size() == 0)
    authoring::fail(name, {"there are 0 cumulative lengths, expected at least 1"});
  if (edges(0) != 0)
    authoring::fail(name, {"the first cumulative length is ", edges(0), ", expected 0"});
  int tokens = 0;
  for (std::size_t n = 1; n < edges.size(); ++n) {
    tokens = authoring::checked_count(name, "a cumulative length", edges(n), tokens);
  }
  Kokkos::View<int*, typename View::device_type> ids("heed::document_ids", tokens);
  const auto on_host = Kokkos::create_mirror_view(ids);
  for (std::size_t n = 1; n < edges.size(); ++n) {
    std::fill(on_host.data() + edges(n - 1), on_host.data() + edges(n), static_cast<int>(n - 1));
  }
  Kokkos::deep_copy(ids, on_host);
  return ids;
}

}  // namespace heed
