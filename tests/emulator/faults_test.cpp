// Bad values in the Views of a call on a GPU, which its checking kernels must report.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "emulator/emulate.hpp"
#include "support/random.hpp"
#include "support/tensors.hpp"

namespace heed::test::emulator {
namespace {

using testing::HasSubstr;

/// A GPU's back end with its checks, which are plain Kokkos, but none of its other kernels.
struct ChecksAlone : BackEnd<OtherGpu> {
  template <class, int>
  void run(const auto&...) const {}
  template <class, int>
  void backward(const auto&...) const {}
  template <class>
  void transform(const detail::OperandJob&, const auto&) const {}
};

auto zeros(auto... extents) {
  return tabulate<float>([](auto...) { return 0; }, extents...);
}

class Faults : public testing::Test {
 protected:
  static constexpr Index tokens = 300;

  /// What the check after some calls says.
  std::string reported() {
    try {
      check_faults(gpu.space, workspace);
    } catch (const Error& fault) {
      return fault.what();
    }
    return "none";
  }

  std::string fault_of(const auto& pipeline) {
    detail::run_on(gpu, pipeline, out, &workspace);
    return reported();
  }

  auto attention(const auto& source, const auto& stages) const {
    return source | stages | Softmax() | Values(x);
  }

  std::string fault_of_append(const auto& rows, const auto& cache,
                              const detail::Array& starts = {}) {
    detail::append_on(gpu, detail::array_of(lengths), starts, detail::appended(rows, cache));
    return reported();
  }

  /// How many checking kernels a valid call launches.
  int launches_of(const auto& pipeline) {
    static int count = 0;
    count = 0;
    namespace tools = Kokkos::Tools::Experimental;
    const tools::EventSet before = tools::get_callbacks();
    tools::set_begin_parallel_for_callback([](const char* label, std::uint32_t, std::uint64_t*) {
      count += std::string_view(label) == "heed::check" ? 1 : 0;
    });
    EXPECT_EQ(fault_of(pipeline), "none");
    tools::set_callbacks(before);
    return count;
  }

  using Integers = decltype(vector_of({0}));
  using Operand = Tensor<float, test::Memory>;

  ChecksAlone gpu;
  Workspace workspace;
  Operand x = zeros(2, 2, tokens, 4);
  Operand out = zeros(2, 2, tokens, 4);
  Integers lengths = vector_of({300, 300});
};

TEST_F(Faults, AreThrownOnceByTheNextCallOnTheirWorkspace) {
  const auto pipeline = attention(Scores(x, x).cache_lengths(lengths), CausalMask());
  for (Workspace* const used : {&workspace, static_cast<Workspace*>(nullptr)}) {
    const auto call = [&](Workspace* with) { detail::run_on(gpu, pipeline, out, with); };
    lengths(1) = 301;
    call(used);
    lengths(1) = 300;
    if (used != nullptr) call(nullptr);
    EXPECT_THAT([&] { call(used); },
                testing::ThrowsMessage<Error>(
                    "heed: Scores: cache_lengths is 301 for batch item 1, expected 0 to 300. The "
                    "device found this in an earlier call, whose results are not valid"));
    call(used);
    EXPECT_EQ(reported(), "none");
  }
}

TEST_F(Faults, OfSettings) {
  const Integers starts = vector_of({0, 0});
  const auto offsets = vector_of({Index{0}, Index{0}});
  const auto fault = [&] {
    return fault_of(attention(
        Scores(x, x).lengths(lengths).key_starts(starts).query_offset(offsets), CausalMask()));
  };
  EXPECT_EQ(fault(), "none");
  offsets(1) = (Index{1} << 31) - tokens;
  EXPECT_EQ(fault(), "none");
  ++offsets(1);
  EXPECT_THAT(fault(), HasSubstr("query_offset is 2147483349 for batch item 1"));
  lengths(1) = 0;
  EXPECT_EQ(fault(), "none") << "an idle sequence has no positions";
  starts(0) = -1;
  EXPECT_THAT(fault(), HasSubstr("key_starts is -1 for batch item 0"));
  lengths(0) = -7;
  EXPECT_THAT(fault(), HasSubstr("lengths is -7 for batch item 0"));
}

TEST_F(Faults, OfARaggedBatch) {
  const Integers starts = vector_of({0, 100, 290});
  out = zeros(1, 2, tokens, 4);
  const auto fault = [&] {
    return fault_of(attention(Scores(zeros(1, 2, tokens, 4), x).ragged(starts), CausalMask()));
  };
  EXPECT_EQ(fault(), "none");
  starts(2) = 99;
  EXPECT_THAT(fault(), HasSubstr("starts is 99 for batch item 2, expected 100 to 300"));
  starts(0) = 1;
  starts(2) = 300;
  EXPECT_THAT(fault(), HasSubstr("starts is 1 for batch item 0"));
}

TEST_F(Faults, OfEachPageInUseAndNoOther) {
  const auto pages = tabulate<int>([](Index, Index n) { return n % 7; }, 2, 150);
  const auto cache = Paged(zeros(7, 2, 2, 4), pages);
  lengths(1) = 281;
  for (const int n : {0, 127, 128, 140, 141, 149}) {
    pages(1, n) = n % 2 == 0 ? 7 : -1;
    EXPECT_THAT(
        fault_of(Scores(x, x).cache_lengths(lengths) | Softmax() | Values(cache)),
        HasSubstr(n > 140 ? "none"
                          : "page_table of v has " + std::to_string(pages(1, n)) + " at entry " +
                                std::to_string(n) + " for batch item 1, expected 0 to 6"));
    pages(1, n) = 0;
  }
}

TEST_F(Faults, OfPositionsOutsideTheirTables) {
  const Integers offsets = vector_of({0, 10});
  const auto table = zeros(310, 4);
  const auto added = [&] { return fault_of((x | AddPositions(table)).offset(offsets)); };
  EXPECT_EQ(added(), "none");
  offsets(1) = 11;
  EXPECT_THAT(added(), HasSubstr("AddPositions: table gets position 310 for row 299 of batch item "
                                 "1, expected 0 to 309"));
  offsets(1) = -1;
  EXPECT_THAT(added(), HasSubstr("position -1 for row 0"));

  const auto positions = tabulate<Index>([](Index, Index row) { return row; }, 2, tokens);
  const auto rope = Rope(Pairs::halves).positions(positions);
  const auto turned = [&](const auto& stage) {
    return fault_of(attention(Scores(x, x | stage).cache_lengths(lengths), CausalMask()));
  };
  const auto by_table = rope.tables(zeros(tokens, 2), zeros(tokens, 2));
  positions(1, 200) = tokens;
  EXPECT_THAT(turned(by_table),
              HasSubstr("Rope: cos gets position 300 for row 200 of batch item 1"));
  EXPECT_EQ(turned(rope), "none");
  positions(1, 200) = Index{1} << 31;
  EXPECT_THAT(turned(rope), HasSubstr("position 2147483648 for row 200"));
  lengths(1) = 200;
  EXPECT_EQ(turned(by_table), "none");

  offsets(1) = 1;
  EXPECT_THAT(fault_of(attention(Scores(x, x).key_offset(offsets), NeighborhoodMask(15, 20, 3))),
              HasSubstr("_pos is 300 for batch item 1, expected 0 to 299"));
}

TEST_F(Faults, OfALookUpOnAKeptPairAndNoOther) {
  using namespace placeholders;
  Random random(3);
  const auto kinds =
      tabulate<int>([](Index, Index i, Index j) { return (i + j) % 2; }, 2, tokens, tokens);
  const auto table = named_table("Kinds", "biases", zeros(2));
  int faults = 0;
  for (int trial = 0; trial < 40; ++trial) {
    const Index window = random.between(1, 100);
    const Index item = random.between(0, 1);
    const Index query = random.between(0, tokens - 1);
    const Index key = std::clamp<Index>(query - random.between(-2, window + 2), 0, tokens - 1);
    lengths(item) = static_cast<int>(random.between(tokens / 2, tokens));
    const int before = std::exchange(kinds(item, query, key), random.pick({-1, 2, 1 << 30}));
    const bool kept = query < lengths(item) && key <= query && query - key < window;
    faults += kept ? 1 : 0;
    const std::string fault = fault_of(attention(
        Scores(x, x).lengths(lengths), Bias(lookup(table, lookup(kinds, batch, q_pos, k_pos))) |
                                           CausalMask() | SlidingWindow(window)));
    EXPECT_THAT(fault, HasSubstr(!kept ? "none"
                                       : detail::concatenate(
                                             {"Kinds: lookup reads index ", kinds(item, query, key),
                                              " on axis 0 of biases, expected 0 to 1, at batch ",
                                              item, ", head "})));
    if (kept) {
      EXPECT_THAT(fault, HasSubstr(detail::concatenate({"q_pos ", query, ", k_pos ", key, "."})));
    }
    kinds(item, query, key) = before;
  }
  EXPECT_THAT(faults, testing::AllOf(testing::Gt(10), testing::Lt(38)));
}

TEST_F(Faults, OfALookUpThatTheScoreSteers) {
  using namespace placeholders;
  const auto added = zeros(tokens, 4);
  const auto fault = [&] {
    return fault_of(attention(Scores(x | AddPositions(added), x).scale(1),
                              Modify(2 * score) | Bias(lookup(zeros(8), cast<int>(score)))));
  };
  x(1, 1, 77, 0) = 1.5;
  EXPECT_EQ(fault(), "none");
  added(200, 0) = 3;
  EXPECT_THAT(fault(), HasSubstr("index 9 on axis 0 of table, expected 0 to 7, at batch 1, head 1, "
                                 "q_pos 200, k_pos 77"));
}

TEST_F(Faults, SpareATableThatIsBroadcast) {
  EXPECT_EQ(launches_of(attention(Scores(x, x), DenseBias(zeros(1, 1, tokens, tokens)))), 0);
}

TEST_F(Faults, OfAnIntegerThatOverflows) {
  using namespace placeholders;
  const Integers ids = tabulate<int>([](Index) { return 46'340; }, tokens);
  const auto through_table = [&] {
    return fault_of(attention(Scores(x, x), Mask(lookup(ids, q_pos) * lookup(ids, k_pos) > 0)));
  };
  EXPECT_EQ(through_table(), "none");
  ids(150) = 46'341;
  EXPECT_THAT(through_table(), HasSubstr("the result of '*' does not fit in 32 bits at batch "));
  EXPECT_THAT(through_table(), HasSubstr("q_pos 150, k_pos 150"));

  const Integers offsets = vector_of({0, -2'000'000'000});
  const auto through_offsets = [&](int query_offset) {
    return fault_of(attention(Scores(x, x).query_offset(query_offset).key_offset(offsets),
                              AlibiBias(zeros(2))));
  };
  EXPECT_EQ(through_offsets(147'483'348), "none");
  EXPECT_THAT(through_offsets(147'483'349), HasSubstr("'-' does not fit in 32 bits at batch 1"));
}

TEST_F(Faults, OfAListOfKeysThatIsInUse) {
  const auto indices = tabulate<Index>([](auto...) { return 4; }, 2, 1, tokens, 3);
  const auto fault = [&] {
    return fault_of(attention(Scores(x, x).lengths(lengths), SelectedKeys(indices, 64)));
  };
  EXPECT_EQ(fault(), "none");
  indices(1, 0, 200, 2) = 5;
  EXPECT_THAT(fault(), HasSubstr("SelectedKeys: indices has 5"));
  lengths(1) = 200;
  EXPECT_EQ(fault(), "none");
}

TEST_F(Faults, OfTheBackwardPass) {
  const auto lse = zeros(2, 2, tokens);
  lengths(0) = 1000;
  detail::backward_on(gpu,
                      Scores(with_grad(x, zeros(2, 2, tokens, 4)), x).lengths(lengths) |
                          Softmax().lse(lse) | Values(x),
                      out, detail::array_of(out), {}, &workspace);
  EXPECT_THAT(reported(), HasSubstr("lengths is 1000 for batch item 0"));
}

TEST_F(Faults, OfAppend) {
  const auto pages = tabulate<int>([](Index item, Index n) { return 2 * item + n; }, 2, 2);
  const auto cache = Paged(zeros(4, 2, 4, 4), pages);
  const auto rows = zeros(2, 2, 3, 4);
  const auto fault = [&](int first, int second) {
    lengths = vector_of({first, second});
    return fault_of_append(rows, cache);
  };
  EXPECT_EQ(fault(3, 8), "none");
  EXPECT_THAT(fault(3, 9),
              HasSubstr("append: cache_lengths is 9 for batch item 1, expected 3 to 8"));
  EXPECT_THAT(fault(2, 8), HasSubstr("cache_lengths is 2 for batch item 0"));
  pages(1, 1) = 4;
  EXPECT_THAT(fault(3, 5), HasSubstr("page_table of k has 4 at entry 1 for batch item 1"));
  EXPECT_EQ(fault(3, 4), "none");
  EXPECT_EQ(fault(3, 0), "none");
  pages(1, 1) = 1;
  EXPECT_EQ(fault(5, 8), "none") << "they share a page, but no slot";
  EXPECT_THAT(fault(6, 8), HasSubstr("gives key 5 of batch item"));

  lengths = vector_of({3, 3});
  const Integers starts = vector_of({0, 2, 4});
  EXPECT_THAT(fault_of_append(zeros(1, 2, 3, 4), cache, detail::array_of(starts)),
              HasSubstr("starts is 4 for batch item 2"));
  lengths(0) = 4;
  EXPECT_THAT(fault_of_append(rows | AddPositions(zeros(3, 4)), cache),
              HasSubstr("table gets position 3 for row 2 of batch item 0"));
}

TEST_F(Faults, CostNoKernelWhereTheHostCanRuleThemOut) {
  const auto stages = AlibiBias(zeros(2)) | SlidingWindow(9);
  EXPECT_EQ(launches_of(attention(Scores(x, x), stages)), 0);
  EXPECT_EQ(launches_of(attention(Scores(x, x).cache_lengths(lengths), stages)), 1);
  EXPECT_EQ(launches_of(attention(Scores(x, x).key_offset(lengths), stages)), 2);
}

}  // namespace
}  // namespace heed::test::emulator
