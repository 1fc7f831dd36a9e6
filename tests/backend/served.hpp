#pragma once

// A ragged batch on paged caches, against the oracle on plain arrays.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "backend/make_subject.hpp"
#include "backend/selected_variants.hpp"
#include "backend/variants.hpp"
#include "support/filled.hpp"
#include "support/targets.hpp"

namespace heed::test {

/// As fp8 is, up to its largest number.
inline constexpr Format float8_format{"float8_e4m3", 4, -5, 9};

/// A batch as a server has it. Whatever is not in use is NaN, or a page that does not exist.
template <class T, class Entry, int Width = 64, class Variant = variants::CausalAlibi>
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
        for (double& x : operand->row(b, h, j)) x = draw_entry() * scale(b, h, j);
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
           AlibiBias(variants::slopes(trial)) | mask() | Softmax().lse(lse) |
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
    const Array packed_lse = array_of(lse);
    for_each_query([&](Index b, Index h, Index i) {
      std::ranges::copy(packed.row(0, h, starts_[b] + i), result.out.row(b, h, i).begin());
      result.lse(b, h, i) = packed_lse(0, h, starts_[b] + i);
    });
    EXPECT_THAT(packed.row(0, 1, rows() - 1), testing::Each(0)) << "past the last item";
    return result;
  }

  Index rows() const { return starts_.back() + 3; }

  const Form form = form_of<Variant, T>();
  Trial trial;
  Kokkos::View<int**, Kokkos::LayoutRight, Memory> pages;
  Kokkos::View<int*, Kokkos::LayoutRight, Memory> cache_lengths;
  Kokkos::View<int*, Kokkos::LayoutRight, Memory> starts;

 private:
  static constexpr bool is_quantized = sizeof(Entry) == 1;

  auto mask() const {
    if constexpr (std::same_as<Variant, variants::Selected>) {
      const Selection selection = variants::selection(trial.parameters);
      const Array lists = array_of(selection.indices(trial.shape));
      Array packed({1, lists.extents()[1], rows(), lists.extents()[3]}, 1 << 30);
      for_each_query([&](Index b, Index h, Index i) {
        if (h < lists.extents()[1])
          std::ranges::copy(lists.row(b, h, i), packed.row(0, h, starts_[b] + i).begin());
      });
      return SelectedKeys(tensor_of<int>(packed), selection.block) | CausalMask();
    } else {
      return CausalMask();
    }
  }

  /// A number that an Entry holds exactly.
  double draw_entry() {
    if constexpr (std::same_as<Entry, float8_e4m3>) {
      return float8_format.round(std::ldexp(random_.real(), random_.between(0, 3) == 0 ? -5 : 7));
    } else {
      return static_cast<double>(random_.between(-127, 127));
    }
  }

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

inline const std::vector<std::pair<Index, Index>> steps_and_prompts{
    {1, 1100}, {150, 170}, {0, 40}, {3, 3}, {20, 600}, {1, 0}, {30, 30}};

/// Fixed scales give the bits of the same ones for each row, in decode and in prefill.
template <class On, class T, class Entry>
void expect_fixed_scales() {
  Random random(3);
  const auto entries = tabulate<Entry>([&](auto...) { return 100 * random.real(); }, 1, 2, 90, 32);
  const auto by_row = [](const auto& of_head) {
    return tabulate<float>([&](Index, Index h, Index) { return of_head(h); }, 1, 2, 90);
  };
  const auto of_head = [](Index h) { return 0.01F * static_cast<float>(h + 1); };
  const auto of_all = [](auto...) { return 0.03F; };
  const Kokkos::View<float, Memory> one("scale");
  Kokkos::deep_copy(one, of_all());
  for (const auto& [queries, kernel] : {std::pair(1, Kernel::decode), {70, Kernel::prefill}}) {
    const auto q = tensor_of<T>(random.array({1, 4, queries, 32}, format_of<T>));
    const auto attend = [&](const auto& k_scales, const auto& v_scales) {
      const auto out = filled<T>(1, 4, queries, 32);
      const auto pipeline = Scores(q, Quantized(entries, k_scales)).template max_head_width<64>() |
                            AlibiBias(vector_of({1.F, 0.F, 0.1F, 0.F})) | CausalMask() | Softmax() |
                            Values(Quantized(entries, v_scales));
      const Launches launches = launches_of([&] {
        On::with(0,
                 [&](const auto& back_end) { detail::run_on(back_end, pipeline, out, nullptr); });
      });
      EXPECT_TRUE(ran(launches, kernel));
      return array_of(out);
    };
    EXPECT_TRUE(same_bits(attend(tabulate<float>(of_head, 2), of_all()),
                          attend(by_row(of_head), by_row(of_all))));
    EXPECT_TRUE(same_bits(attend(one, one), attend(by_row(of_all), by_row(of_all))));
  }
}

template <class On, class T, class Entry>
void expect_selected_from_pages() {
  for (const Index reach : {0, 1, 8}) {  // which picks the block, and who shares a list
    Served<T, Entry, 64, variants::Selected> served({{1, 300}, {40, 70}, {0, 40}, {3, 3}}, 16, 32);
    served.trial.parameters.reach = reach;
    Result result;
    EXPECT_TRUE(
        ran(launches_of([&] { result = served.template run<On>(reach % 3); }), Kernel::gather));
    EXPECT_TRUE(is_accurate(served.form, served.trial, result)) << reach;
  }
}

template <class On, class T, class Entry, int Width = 64>
void expect_served() {
  SCOPED_TRACE(std::string(On::name) + ", " + std::string(format_of<T>.name) + ", entries of " +
               std::to_string(sizeof(Entry)) + " bytes");
  const Layout token_major{.order = {3, 1, 2, 0}};
  for (const auto& [page, width, layout] :
       {std::tuple(16, 32, token_major), {1, 64, Layout{}}, {75, 5, Layout{.step = 2}}}) {
    Served<T, Entry, Width> served(steps_and_prompts, page, width);
    Result result;
    const Launches launches =
        launches_of([&] { result = served.template run<On>(page % 3, layout); });
    const int head_dim = std::string_view(On::name) == "cpu" ? 0 : Width;
    EXPECT_EQ(launches, (Launches{{Kernel::prefill, On::name, head_dim},
                                  {Kernel::decode, mma_on(On::name, Kernel::decode), head_dim}}));
    ASSERT_TRUE(is_accurate(served.form, served.trial, result)) << "pages of " << page;
  }
  // A NaN in the last value of a prompt and of a step reaches only the rows that keep it.
  if constexpr (!std::integral<Entry>) {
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

}  // namespace heed::test
