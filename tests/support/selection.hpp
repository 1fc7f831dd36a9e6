#pragma once

// An arbitrary choice of blocks of keys for each query: as a rule, and as lists for SelectedKeys.

#include <algorithm>
#include <cstdint>
#include <heed/heed.hpp>
#include <vector>

#include "support/oracle.hpp"
#include "support/random.hpp"
#include "support/tensors.hpp"

namespace heed::test {

struct Selection {
  /// Who has a list of their own.
  enum class Owner { head, kv_head, all };

  bool names(Index batch, Index owner_index, Index query, Index number) const {
    return Random(((seed * 7 + batch) * 131 + owner_index) * 1000003 + query * 7919 +
                  number * 104729)
        .one_in(3);
  }

  bool keeps(const Pair& at) const {
    const Index own = owner == Owner::head ? at.head : owner == Owner::kv_head ? at.kv_head : 0;
    return names(at.batch, own, at.q_index, at.k_index / block);
  }

  /// Each list is shuffled, and padded with repeats and with negative entries.
  auto indices(const Shape& shape) const {
    const Index blocks = (shape.keys + block - 1) / block;
    const Index length = blocks + 2;
    const Index owners = owner == Owner::head      ? shape.heads
                         : owner == Owner::kv_head ? shape.kv_heads
                                                   : 1;
    Random random(seed);
    std::vector<Index> list;
    const auto entry = [&](Index b, Index h, Index i, Index n) {
      if (n > 0) return list[n];
      list.clear();
      for (Index number = 0; number < blocks; ++number)
        if (names(b, h, i, number)) list.push_back(number);
      list.push_back(-random.between(1, 9));
      while (std::ssize(list) < length) list.push_back(list[random.between(0, list.size() - 1)]);
      for (Index at = 1; at < length; ++at) std::swap(list[at], list[random.between(0, at)]);
      return list[0];
    };
    return tabulate<std::int32_t>(entry, shape.batch, owners, shape.queries, length);
  }

  auto stage(const Shape& shape) const { return SelectedKeys(indices(shape), block); }

  Index block = 1;
  Owner owner = Owner::all;
  Index seed = 0;
};

}  // namespace heed::test
