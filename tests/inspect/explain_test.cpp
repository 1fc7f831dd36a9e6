#include <algorithm>
#include <sstream>
#include <string>

#include "inspect/common.hpp"

namespace heed::test {
namespace {

using namespace placeholders;

/// On one line, with single spaces.
std::string unbroken(const std::string& page) {
  std::istringstream words(page);
  std::string line;
  for (std::string word; words >> word;) line += word + " ";
  return line;
}

std::string explained(const auto& pipeline) {
  std::ostringstream page;
  explain(pipeline, page);
  return unbroken(page.str());
}

constexpr bool on_cpu = detail::is_host_space<Default>;

TEST(Explain, WritesTheFusedFormulaAndTheMask) {
  EXPECT_THAT(explained(Windowed(300, 16).pipeline()),
              HasSubstr("float, q (2, 2, 300, 16), k (2, 1, 300, 16), v (2, 1, 300, 3) "
                        "formula q = rope(q) k = rope(k) "
                        "score = 0.25 * dot(q, k) "
                        "score = 8.0 * score "
                        "score = score + -lookup(slopes, head) * abs(q_pos - k_pos) "
                        "weight, lse = softmax(score) "
                        "out = sum(weight * v) "
                        "mask k_pos <= q_pos && (q_pos - k_pos < 100 || k_index < 4) "));
  EXPECT_THAT(explained(random_tensor(1, 1, 3, 2) | Rope(Pairs::halves)),
              HasSubstr("out = rope(x) kernel"));
  EXPECT_THAT(explained(Windowed(0, 2).pipeline()), HasSubstr("no pair is in use"));
}

TEST(Explain, SaysThatSelectedKeysAreGathered) {
  const Windowed data(40, 8);
  const auto indices =
      table_of<int>([](Index, Index, Index i, Index n) { return n * (i / 4); }, 1, 1, 40, 2);
  const auto pipeline = Scores(data.q, data.k).max_head_width<64>() | SelectedKeys(indices, 4) |
                        Softmax().row_max(data.lse) | Values(data.v);
  const std::string page = explained(pipeline);
  EXPECT_THAT(page, HasSubstr("weight, row_max = softmax(score)"));
  EXPECT_THAT(page, HasSubstr("mask contains(lookup(indices, batch, head, q_index), k_index / 4)"));
  EXPECT_THAT(page, HasSubstr("it gathers the listed keys, once for 2 heads"));
  EXPECT_EQ(detail::count_tiles(Default(), pipeline).kept_pairs, 4 * (4 * 4 + 36 * 8));
  const Verdict verdict = verify(pipeline);
  EXPECT_TRUE(verdict) << verdict.message();
}

TEST(Explain, CountsTilesAndPairsAsTheDefinitionDoes) {
  for (const Index tokens : {1, 47, 700}) {
    const Windowed data(tokens, 2);
    const std::string page = explained(data.pipeline(330));
    detail::TileCounts expected;
    long rows = 0;
    long keys = 0;
    std::istringstream words(
        page.substr(page.rfind(" tiles ", page.find(" by ", page.find(" kernel ")))));
    std::string word;
    ASSERT_TRUE(words >> word >> word >> word >> rows >> word >> word >> keys) << page;
    for (const Index length : {tokens, tokens, tokens / 2, tokens / 2}) {
      for (Index top = 0; top < length; top += rows) {
        for (Index left = 0; left < length; left += keys) {
          Index pairs = 0;
          Index kept = 0;
          for (Index i = top; i < std::min(top + rows, length); ++i) {
            for (Index j = left; j < std::min(left + keys, length); ++j, ++pairs)
              kept += j <= i && (i - j < 330 || j < 4);
          }
          ++(kept == 0 ? expected.empty : kept == pairs ? expected.full : expected.partial);
          expected.pairs += pairs;
          expected.kept_pairs += kept;
        }
      }
    }
    const detail::TileCounts found = detail::count_tiles(Default(), data.pipeline(330));
    EXPECT_EQ(found.empty, expected.empty);
    EXPECT_EQ(found.partial - found.partial_but_full, expected.partial);
    EXPECT_EQ(found.full + found.partial_but_full, expected.full);
    EXPECT_EQ(found.pairs, expected.pairs);
    EXPECT_EQ(found.kept_pairs, expected.kept_pairs);
    EXPECT_THAT(page, Not(HasSubstr("loose")));
  }
}

TEST(Explain, CountsAMaskThatReadsTheScoreOnTheData) {
  Index kept = 0;
  for (Index n = 0; n < Index{50} * 50; ++n) kept += noise(n / 50, n % 50) > 1;
  const auto pipeline = gathered(50, [](Index, Index) { return 0; }, 1);
  EXPECT_EQ(detail::count_tiles(Default(), pipeline).kept_pairs, kept);
  if (!on_cpu) return;
  const std::string page = explained(pipeline);
  EXPECT_THAT(page, HasSubstr("mask s > 1.0 "));
  EXPECT_THAT(page, HasSubstr("kernel scores to scores"));
  EXPECT_THAT(page, HasSubstr("The mask reads the score"));
  EXPECT_THAT(page, HasSubstr("k_pos)` is read a lane at a time"));
}

TEST(Explain, SaysWhatTheCpuKernelHoistsAndChooses) {
  if (!on_cpu) GTEST_SKIP();
  const std::string page = explained(Windowed(300, 16).pipeline());
  EXPECT_THAT(page,
              HasSubstr("hoisted once a distance: -lookup(slopes, head) * abs(q_pos - k_pos) "
                        "once a distance: k_pos <= q_pos once a distance: q_pos - k_pos < 100 "
                        "once a key: k_index < 4 kernel fused attention"));
  EXPECT_THAT(page, HasSubstr(std::string("instruction set ") + cpu_instruction_set()));
  EXPECT_THAT(page, HasSubstr("skips any far tile"));
  EXPECT_THAT(explained(Windowed(200, 16).pipeline()), Not(HasSubstr("far tile")));
  EXPECT_THAT(explained(Windowed(1, 16).pipeline()), HasSubstr("decode on "));
}

TEST(Explain, SaysWhatTheGpuKernelChooses) {
  const Default space;
  std::ostringstream text;
  detail::write_explanation(
      detail::explanation_of(detail::gpu::BackEnd<Default>{space}, Windowed(300, 6).pipeline()),
      text);
  const std::string page = unbroken(text.str());
  EXPECT_THAT(page, HasSubstr("for head widths up to 64"));
  EXPECT_THAT(page, HasSubstr("Matrix cores are not used"));
  EXPECT_THAT(page, HasSubstr("width of 6 is padded to 64"));
  EXPECT_THAT(page, HasSubstr("The rows of v are not whole"));
}

struct Opaque {
  using Argument = int;
  static constexpr const char* name = "opaque";
  KOKKOS_FUNCTION static int value(int x) { return x; }
};

TEST(Explain, SaysWhyBoundsAreLooseAndWhatIsSlow) {
  const auto page_of = [](Index tokens, int reach, int step) {
    const Kokkos::View<float****, Kokkos::LayoutLeft> x("x", 1, 2, tokens, 2);
    return explained(Scores(x, x) | Bias(log(1 + abs(q_pos - k_pos))) |
                     Bias(cast<std::int64_t>(q_pos) * k_pos % 7) |
                     Mask(call(Opaque{}, abs(q_pos - k_pos)) < reach && k_pos % step == 0) |
                     Softmax());
  };
  const std::string page = page_of(520, 10, 1);
  EXPECT_THAT(page, HasSubstr("bounds are too loose to skip anything"));
  EXPECT_THAT(
      page,
      HasSubstr(
          "`opaque(abs(q_pos - k_pos)) < 10` is in doubt, as a function in it has no `bounds`"));
  EXPECT_THAT(page, HasSubstr("each score is computed twice"));
  EXPECT_THAT(page_of(300, 1000, 4), HasSubstr("keeps 25% of the pairs, but some in every tile"));
  if (!on_cpu) return;
  EXPECT_THAT(page, HasSubstr("once a distance, and remembered: log(1 + abs(q_pos - k_pos))"));
  EXPECT_THAT(page, HasSubstr("% 7` runs a lane at a time"));
  EXPECT_THAT(page, HasSubstr("The last axis of k has stride 1040"));
}

TEST(Explain, EstimatesWhatIsTooExpensiveToCount) {
  // Bounds decide nothing, and a third of 2^40 pairs are kept.
  const auto coverage = [](const detail::Region&) { return detail::Coverage::partial; };
  const auto count_kept = [](const detail::Region& pairs) {
    return pairs.queries.size() * ((pairs.keys.end + 2) / 3 - (pairs.keys.begin + 2) / 3);
  };
  detail::TiledMask tiled_mask{.problem = {},
                               .batches = {0, 1},
                               .heads = {0, 1},
                               .tiling = {32, 64},
                               .masks = true,
                               .coverage = coverage,
                               .count_kept = count_kept};
  tiled_mask.problem.scores = {.extent = {1, 1, 1 << 20, 1 << 20}, .rank = 2};
  detail::complete_shape(tiled_mask.problem);
  const detail::TileCounts counts = detail::count_tiles(tiled_mask, 1 << 20);
  EXPECT_FALSE(counts.exact);
  EXPECT_EQ(counts.partial, Index{1} << 29);
  EXPECT_NEAR(static_cast<double>(counts.kept_pairs) / 0x1p40, 1.0 / 3, 0.01);
}

}  // namespace
}  // namespace heed::test
