// Pages, narrow and mixed types, ragged batches and appending, against the oracle on plain arrays.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <sstream>
#include <vector>

#include "backend/make_subject.hpp"
#include "backend/refusal.hpp"
#include "backend/variants.hpp"
#include "support/targets.hpp"

namespace heed::test {
namespace {

using testing::HasSubstr;

/// A batch as a server has it. Whatever is not in use is NaN, or a page that does not exist.
template <class T, class Entry, int Width = 64>
class Served {
 public:
  /// `lengths` has each item's queries and keys.
  Served(const std::vector<std::pair<Index, Index>>& lengths, Index page, Index width,
         Index heads = 4)
      : page_(page) {
    Shape shape{std::ssize(lengths), heads, 2, 0, 0, width, width};
    for (const auto& [queries, keys] : lengths) {
      shape.queries = std::max(shape.queries, queries);
      shape.keys = std::max(shape.keys, (keys + page - 1) / page * page + page);
      starts_.push_back(starts_.back() + queries);
    }
    trial = make_trial(form, shape, random_);
    for (Index b = 0; b < shape.batch; ++b) {
      trial.items[b] = {.query_offset = lengths[b].second - lengths[b].first,
                        .query_length = lengths[b].first,
                        .key_length = lengths[b].second};
    }
    for (Array* operand : {&trial.k, &trial.v}) {
      for_each_row(operand->extents(), [&](Index b, Index h, Index j) {
        for (double& x : operand->row(b, h, j))
          x = static_cast<double>(random_.between(-127, 127)) * scale(b, h, j);
      });
    }
    order_.resize(shape.batch * shape.keys / page);
    std::iota(order_.begin(), order_.end(), 0);
    for (Index n = 1; n < std::ssize(order_); ++n)
      std::swap(order_[n], order_[random_.between(0, n)]);
    pages = tabulate<int>(
        [&](Index b, Index n) { return n * page < lengths[b].second ? page_of(b, n) : -7; },
        shape.batch, shape.keys / page);
    cache_lengths = tabulate<int>([&](Index b) { return lengths[b].second; }, shape.batch);
    starts = tabulate<int>([&](Index b) { return starts_[b]; }, shape.batch + 1);
  }

  auto pipeline(const auto& lse, const Layout& layout = {}) {
    Array q({1, trial.shape.heads, rows(), trial.shape.width}, not_a_number);
    for_each_query([&](Index b, Index h, Index i) {
      std::ranges::copy(trial.q.row(b, h, i), q.row(0, h, starts_[b] + i).begin());
    });
    return Scores(tensor_of<T>(q), cache(trial.k, layout))
               .template max_head_width<Width>()
               .cache_lengths(cache_lengths)
               .ragged(starts) |
           AlibiBias(variants::slopes(trial)) | CausalMask() | Softmax().lse(lse) |
           Values(cache(trial.v, layout));
  }

  template <class On>
  Result run(int variety, const Layout& layout = {}) {
    const auto out = filled<T>(1, trial.shape.heads, rows(), trial.shape.width);
    const auto lse = filled<Accumulator<T>>(1, trial.shape.heads, rows());
    On::with(variety, [&](const auto& back_end) {
      detail::run_on(back_end, pipeline(lse, layout), out, nullptr);
    });
    Result result{Array(trial.shape.output()), Array(trial.shape.lse(), -infinity)};
    const Array packed = array_of(out);
    for_each_query([&](Index b, Index h, Index i) {
      std::ranges::copy(packed.row(0, h, starts_[b] + i), result.out.row(b, h, i).begin());
      result.lse(b, h, i) = lse(0, h, starts_[b] + i);
    });
    EXPECT_THAT(packed.row(0, 1, rows() - 1), testing::Each(0)) << "past the last item";
    return result;
  }

  Index rows() const { return starts_.back() + 3; }

  const Form form = form_of<variants::CausalAlibi, T>();
  Trial trial;
  Kokkos::View<int**, Kokkos::LayoutRight, Memory> pages;
  Kokkos::View<int*, Kokkos::LayoutRight, Memory> cache_lengths;
  Kokkos::View<int*, Kokkos::LayoutRight, Memory> starts;

 private:
  static constexpr bool is_quantized = std::same_as<Entry, std::int8_t>;

  static double scale(Index b, Index h, Index j) {
    return std::ldexp(1, -6 - static_cast<int>((b + h + j) % 3));
  }
  Index page_of(Index b, Index n) const { return order_[b * trial.shape.keys / page_ + n]; }

  void for_each_query(const auto& visit) const {
    for_each_row(trial.shape.lse(), [&](Index b, Index h, Index i) {
      if (i < trial.items[b].query_length) visit(b, h, i);
    });
  }

  auto cache(const Array& rows, const Layout& layout) {
    Array pool({std::ssize(order_), 2, page_, trial.shape.width}, is_quantized ? 99 : not_a_number);
    Array scales({std::ssize(order_), 2, page_, 1}, not_a_number);
    for_each_row(rows.extents(), [&](Index b, Index h, Index j) {
      if (j >= trial.items[b].key_length) return;
      const double factor = scales(page_of(b, j / page_), h, j % page_) =
          is_quantized ? scale(b, h, j) : 1;
      std::ranges::transform(rows.row(b, h, j),
                             pool.row(page_of(b, j / page_), h, j % page_).begin(),
                             [&](double x) { return x / factor; });
    });
    const auto entries = pools_.emplace_back(pool, layout, 0).const_view();
    if constexpr (is_quantized) {
      return Paged(Quantized(entries, tabulate<float>(scales, std::ssize(order_), 2, page_)),
                   pages);
    } else {
      return Paged(entries, pages);
    }
  }

  Random random_{1};
  Index page_;
  std::vector<Index> starts_{0};
  std::vector<Index> order_;
  std::vector<Strided<Entry>> pools_;
};

const std::vector<std::pair<Index, Index>> steps_and_prompts{{1, 1100}, {150, 170}, {0, 40}, {3, 3},
                                                             {20, 600}, {1, 0},     {30, 30}};

template <class On, class T, class Entry, int Width = 64>
void expect_served() {
  SCOPED_TRACE(std::string(On::name) + ", " + std::string(format_of<T>.name) + ", entries of " +
               std::to_string(sizeof(Entry)) + " bytes");
  const Layout token_major{.order = {3, 1, 2, 0}};
  for (const auto& [page, width, layout] :
       {std::tuple(16, 32, token_major), {1, 64, Layout{}}, {75, 5, Layout{.step = 2}}}) {
    Served<T, Entry, Width> served(steps_and_prompts, page, width);
    const Result result = served.template run<On>(page % 3, layout);
    ASSERT_TRUE(is_accurate(served.form, served.trial, result)) << "pages of " << page;
  }
  // A NaN in the last value of a prompt and of a step reaches only the rows that keep it.
  if constexpr (sizeof(Entry) > 1) {
    Served<T, Entry, Width> served({{70, 70}, {3, 40}}, 16, 32);
    Result clean = served.template run<On>(0);
    served.trial.v(0, 0, 69, 0) = served.trial.v(1, 0, 39, 0) = not_a_number;
    const Result spoiled = served.template run<On>(1);
    for (const auto& [b, h, i] : {std::tuple(0, 0, 69), {0, 1, 69}, {1, 0, 2}, {1, 1, 2}}) {
      EXPECT_TRUE(std::isnan(spoiled.out(b, h, i, 0)));
      clean.out(b, h, i, 0) = spoiled.out(b, h, i, 0);
    }
    EXPECT_TRUE(same_bits(spoiled.out, clean.out));
  }
}

TEST(Caches, AreServedOnTheCpu) {
  expect_served<OnCpu, float, float>();
  expect_served<OnCpu, float, float16>();
  expect_served<OnCpu, float, std::int8_t>();
  expect_served<OnCpu, float16, bfloat16>();
  expect_served<OnCpu, double, std::int8_t>();
}

TEST(Caches, AreServedOnNvidia) {
  expect_served<OnNvidia, float16, float16>();
  expect_served<OnNvidia, float16, bfloat16>();
}

TEST(Caches, AreServedOnHopper) {
  expect_served<OnHopper, float16, float16>();
  expect_served<OnHopper, float16, std::int8_t, 128>();
}

TEST(Caches, AreServedOnAmd) {
  expect_served<OnAmd, float16, float16>();
  expect_served<OnAmd, float16, std::int8_t>();
}

TEST(Caches, AreServedInThePortableForm) {
  expect_served<OnPortable, float, float>();
  expect_served<OnPortable, float, std::int8_t>();
}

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
    run(host,
        Scores(q, cache).cache_lengths(vector_of({keys})).key_starts(vector_of({5})) |
            AlibiBias(tabulate<float>([](Index h) { return std::ldexp(1, -static_cast<int>(h)); },
                                      2 * kv_heads)) |
            Mask((k_pos / 8 + kv_head) % 3 != 0) | Softmax() | Values(cache),
        out);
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
  Served<float, std::int8_t> served(steps_and_prompts, 16, 32);
  const auto pipeline = served.pipeline(filled(1, 4, served.rows()));
  const Verdict verdict = verify(host_instance(2), pipeline);
  EXPECT_TRUE(verdict) << verdict.message();
  std::ostringstream page;
  explain(host_instance(2), pipeline, page);
  EXPECT_THAT(page.str(), HasSubstr("k holds int8, in pages"));
  EXPECT_THAT(page.str(), HasSubstr("the decode kernel takes 5 of 7 items"));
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
  run(host_instance(2), Scores(tensor_of<float>(trial.q), k) | Softmax() | Values(v), out,
      workspace);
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

#if defined(HEED_TEST_EMULATOR)
TEST(Caches, KeepADeviceWithinThePool) {
  Served<float16, float16> served({{1, 40}, {70, 70}, {2, 20}}, 16, 32);
  const Result sound = served.run<OnNvidia>(0);
  served.pages(0, 1) = 1 << 30;
  served.cache_lengths(1) = 1 << 30;
  // The emulator throws on any read outside the operands.
  EXPECT_TRUE(same_bits(served.run<OnNvidia>(0).out.item(2), sound.out.item(2)));
}
#endif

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
  const detail::Problem unchecked =
      detail::appended(x, Paged(k_pool, pages))
          .describe(detail::array_of(lengths), detail::array_of(starts));
  OnPortable::with(0, [&](const auto& back_end) {
    detail::WorkspaceLease lease(nullptr);
    detail::write_cache(back_end.space,
                        detail::prepare_append<float>(back_end, unchecked, detail::Side::keys,
                                                      detail::Unchanged{}, lease));
  });
  const Array keys = array_of(k_pool);
  EXPECT_EQ(std::ranges::count(keys.values(), untouched), (18 - 1) * 2 * 6);
  EXPECT_TRUE(same_bits(keys.row(5, 1, 2), rows.row(0, 1, 0)));
}

}  // namespace
}  // namespace heed::test
