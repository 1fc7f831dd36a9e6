// Pages, narrow and mixed types, ragged batches and appending, against the oracle on plain arrays.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <sstream>
#include <vector>

#include "backend/make_subject.hpp"
#include "backend/refusal.hpp"
#include "backend/served.hpp"
#include "backend/variants.hpp"
#include "support/targets.hpp"

namespace heed::test {
namespace {

using testing::HasSubstr;

TEST(Caches, AreServedOnTheCpu) {
  expect_served<OnCpu, float, float>();
  expect_served<OnCpu, float, float16>();
  expect_served<OnCpu, float, std::int8_t>();
  expect_served<OnCpu, float, float8_e4m3>();
  expect_served<OnCpu, float16, bfloat16>();
  expect_served<OnCpu, double, std::int8_t>();
}

TEST(Caches, HaveKeysSelectedOnTheCpu) {
  expect_selected_from_pages<OnCpu, float, float>();
  expect_selected_from_pages<OnCpu, float, float8_e4m3>();
}

TEST(Caches, TakeFixedScalesOnTheCpu) { expect_fixed_scales<OnCpu, float, float8_e4m3>(); }

/// On few threads a task takes several heads of each small page.
template <class Entry>
void expect_bits_of_plain_rows(Index page, Index width) {
  using namespace placeholders;
  constexpr Index kv_heads = 11;
  constexpr Index keys = 3990;
  const Index pages = (keys + page - 1) / page;
  Random random(1);
  Array rows({1, kv_heads, keys, width});
  Array pool({pages, kv_heads, page, width});
  for_each_row(rows.extents(), [&](Index, Index h, Index j) {
    for (double& x : rows.row(0, h, j)) x = static_cast<double>(random.between(-3, 3));
    std::ranges::copy(rows.row(0, h, j), pool.row(pages - 1 - j / page, h, j % page).begin());
  });
  const auto with_scales = [](const auto& entries, [[maybe_unused]] const auto& key_of) {
    if constexpr (std::same_as<Entry, std::int8_t>) {
      const auto scale = [&](Index block, Index h, Index row) {
        return 1 / (1.5 + (h + key_of(block, row)) % 5);
      };
      return Quantized(entries,
                       tabulate<float>(scale, entries.extent(0), kv_heads, entries.extent(2)));
    } else {
      return entries;
    }
  };
  const auto plain = with_scales(tensor_of<Entry>(rows), [](Index, Index row) { return row; });
  const auto paged =
      Paged(with_scales(tensor_of<Entry>(pool),
                        [&](Index block, Index row) { return (pages - 1 - block) * page + row; }),
            tabulate<int>([&](Index, Index n) { return pages - 1 - n; }, 1, pages));
  const auto q = tensor_of<float>(random.array({1, 2 * kv_heads, 3, width}, float_format));
  const auto result = [&](const auto& cache, int threads) {
    const auto out = filled(1, 2 * kv_heads, 3, width);
    const auto host = host_instance(threads);
    const auto pipeline =
        Scores(q, cache).cache_lengths(vector_of({keys})).key_starts(vector_of({5})) |
        AlibiBias(tabulate<float>([](Index h) { return std::ldexp(1, -static_cast<int>(h)); },
                                  2 * kv_heads)) |
        Mask((k_pos / 8 + kv_head) % 3 != 0) | Softmax() | Values(cache);
    EXPECT_TRUE(ran(launches_of([&] { run(host, pipeline, out); }), Kernel::decode));
    host.fence();
    return array_of(out);
  };
  for (const int threads : {1, 3})
    EXPECT_TRUE(same_bits(result(paged, threads), result(plain, 2)))
        << "pages of " << page << ", width " << width;
}

TEST(Caches, GiveTheBitsOfPlainRowsInSmallPagesOfManyHeads) {
  for (const auto& [page, width] : {std::pair(16, 128), {1, 16}, {40, 32}, {16, 5}}) {
    expect_bits_of_plain_rows<float>(page, width);
    expect_bits_of_plain_rows<std::int8_t>(page, width);
  }
}

TEST(Caches, AreVerifiedAndExplained) {
  Served<float, float8_e4m3> served(steps_and_prompts, 16, 32);
  const auto pipeline = served.pipeline(filled(1, 4, served.rows()));
  const Verdict verdict = verify(host_instance(2), pipeline);
  EXPECT_TRUE(verdict) << verdict.message();
  std::ostringstream page;
  explain(host_instance(2), pipeline, page);
  EXPECT_THAT(page.str(), HasSubstr("k holds float8_e4m3, in pages"));
  EXPECT_THAT(page.str(), HasSubstr("the decode kernel takes 5 of 7 items"));
}

TEST(Caches, AreReadOnceForTheItemsThatShareThem) {
  Served<float, float8_e4m3> served({{1, 1100}, {1, 1090}, {1, 400}, {1, 1100}}, 16, 8);
  const auto own_pages = served.pages;
  served.pages =
      tabulate<int>([&](Index, Index n) { return own_pages(0, n); }, 1, own_pages.extent(1));
  const auto pipeline = served.pipeline(filled(1, 4, served.rows()));
  const Verdict verdict = verify(host_instance(1), pipeline);
  EXPECT_TRUE(verdict) << verdict.message();
  std::ostringstream page;
  explain(host_instance(1), pipeline, page);
  EXPECT_THAT(page.str(), HasSubstr("k and v are shared by 4 items"));
  EXPECT_THAT(page.str(), HasSubstr(": 6 tasks")) << "2 heads of K and V, in 3 splits";
}

TEST(Caches, ServeLatentAttention) {
  Random random(1);
  const Form form = form_of<variants::Plain>();
  Trial trial = make_trial(form, {1, 128, 1, 1, 700, 576, 512}, random);
  for (Index j = 0; j < 700; ++j)
    std::ranges::copy(trial.k.row(0, 0, j).first(512), trial.v.row(0, 0, j).begin());
  const auto k = tensor_of<float>(trial.k);
  const auto v = Kokkos::subview(k, Kokkos::ALL, Kokkos::ALL, Kokkos::ALL, std::pair(0, 512));
  const auto out = filled(1, 128, 1, 512);
  Workspace workspace;
  const auto pipeline = Scores(tensor_of<float>(trial.q), k) | Softmax() | Values(v);
  EXPECT_TRUE(
      ran(launches_of([&] { run(host_instance(2), pipeline, out, workspace); }), Kernel::decode));
  EXPECT_TRUE(is_accurate(form, trial, array_of(out)));
  EXPECT_LT(workspace.bytes(), v.size() * sizeof(float) / 2) << "V was copied";
}

TEST(Caches, RefuseABadPageOrLengthByItem) {
  Served<float, float> served({{1, 40}, {2, 20}}, 16, 8);
  const auto message = [&] { return refusal_of([&] { served.run<OnCpu>(0); }); };
  served.pages(1, 1) = 8;
  EXPECT_EQ(message(),
            "heed: Paged: page_table of k has 8 at entry 1 for batch item 1, expected 0 to 7, a "
            "page of the pool");
  served.cache_lengths(1) = 65;
  EXPECT_THAT(message(), HasSubstr("cache_lengths is 65 for batch item 1, expected 0 to 64"));
  served.cache_lengths(1) = 2;
  served.starts(2) = 0;
  EXPECT_THAT(message(), HasSubstr("starts ends batch item 1 at row 0, expected 1 to 6"));
}

/// Two items in pages of 3, which gain 4 rows and 1 to reach lengths of 6 and 8.
class Append : public testing::Test {
 protected:
  static constexpr Index positions[] = {2, 3, 4, 5, 7};

  /// Where a new row belongs.
  std::pair<Index, Index> slot(Index row) const {
    return {pages(row / 4, positions[row] / 3), positions[row] % 3};
  }

  Array rows = Random(1).array({1, 2, 5, 6}, float_format, 3);
  Kokkos::View<int**, Kokkos::LayoutRight, Memory> pages =
      tabulate<int>([](Index b, Index n) { return 5 - 2 * n - b; }, 2, 3);
  Kokkos::View<int*, Kokkos::LayoutRight, Memory> lengths = vector_of({6, 8});
  Kokkos::View<int*, Kokkos::LayoutRight, Memory> starts = vector_of({0, 4, 5});
  Tensor<float, Memory> k_pool = filled(6, 2, 3, 6);
  Tensor<std::int8_t, Memory> v_pool = filled<std::int8_t>(6, 2, 3, 6);
  Kokkos::View<float***, Kokkos::LayoutRight, Memory> scales = filled(6, 2, 3);

  void append_on(const auto& space) {
    const auto x = tensor_of<float>(rows);
    append(space, (x | Rope(Pairs::adjacent).theta(100)).offset(1000), x, Paged(k_pool, pages),
           Paged(Quantized(v_pool, scales), pages), lengths, starts);
    space.fence();
  }
};

TEST_F(Append, TurnsKeysAtTheirPositionsAndQuantizes) {
  std::ranges::fill(rows.row(0, 1, 2), 0);
  append_on(Kokkos::DefaultExecutionSpace());
  for_each_row(rows.extents(), [&](Index, Index h, Index row) {
    const auto [page, n] = slot(row);
    const auto x = rows.row(0, h, row);
    const double step =
        std::abs(std::ranges::max(x, {}, [](double a) { return std::abs(a); })) / 127;
    EXPECT_NEAR(scales(page, h, n), step, 1e-8);
    for (Index f = 0; f < 6; ++f) {
      const double angle = static_cast<double>(1000 + positions[row]) *
                           std::pow(100, -static_cast<double>(f - f % 2) / 6);
      EXPECT_NEAR(k_pool(page, h, n, f),
                  x[f] * std::cos(angle) + (f % 2 == 0 ? -x[f + 1] : x[f - 1]) * std::sin(angle),
                  1e-5);
      EXPECT_NEAR(v_pool(page, h, n, f) * step, x[f], step * 0.5001);
    }
  });
  const Array keys = array_of(k_pool);
  EXPECT_EQ(std::ranges::count(keys.values(), untouched), (18 - 5) * 2 * 6);
}

TEST_F(Append, RefusesBeforeItWrites) {
  const auto message = [&] { return refusal_of([&] { append_on(host_instance(2)); }); };
  pages(1, 2) = 6;
  EXPECT_THAT(message(), HasSubstr("has 6 at entry 2 for batch item 1"));
  lengths(1) = 10;
  EXPECT_THAT(message(), HasSubstr("cache_lengths is 10 for batch item 1"));
  lengths(0) = 3;
  EXPECT_THAT(message(),
              HasSubstr("cache_lengths is 3 for batch item 0, expected from its 4 new rows"));
  rows = Array({1, 2, 5, 4});
  EXPECT_THAT(message(), HasSubstr("k has shape (1, 2, 5, 4), expected (1, 2, 5, 6)"));
  EXPECT_TRUE(same_bits(array_of(k_pool), array_of(filled(6, 2, 3, 6))));
}

TEST_F(Append, OnADeviceLeavesOutARowThatHasNoPlace) {
  const auto x = tensor_of<float>(rows);
  pages(0, 1) = -1;
  lengths(1) = 10;
  const detail::AppendJob unchecked =
      detail::appended(x, Paged(k_pool, pages))
          .job(detail::Side::keys, detail::array_of(lengths), detail::array_of(starts));
  OnPortable::with(0, [&]<class BackEnd>(const BackEnd& back_end) {
    Workspace workspace;
    detail::WorkspaceLease lease(&workspace);
    detail::write_cache(back_end.space, detail::prepare_append<float>(
                                            back_end, unchecked, detail::NoTransform{}, lease));
    if constexpr (!BackEnd::reads_views) {
      EXPECT_THROW(check_faults(back_end.space, workspace), Error);
    }
  });
  const Array keys = array_of(k_pool);
  EXPECT_EQ(std::ranges::count(keys.values(), untouched), (18 - 1) * 2 * 6);
  EXPECT_TRUE(same_bits(keys.row(5, 1, 2), rows.row(0, 1, 0)));
}

}  // namespace
}  // namespace heed::test
