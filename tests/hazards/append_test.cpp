// Pages that items share, idle items, and scales at the ends of their range.

#include <cmath>
#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "hazards/common.hpp"

namespace heed::test {
namespace {

using testing::ElementsAre;
using testing::IsNan;

auto table_of(std::initializer_list<std::initializer_list<int>> rows) {
  return tabulate<int>([&](Index b, Index n) { return rows.begin()[b].begin()[n]; }, rows.size(),
                       rows.begin()->size());
}

TEST(AppendToPages, RefusesTwoWritesToOneSlot) {
  const auto pool = filled(3, 1, 2, 1);
  const auto refusal = [&](const auto& pages, const auto& lengths, int rows) {
    return refusal_of([&] { append(constant(1, 2, 1, rows, 1), Paged(pool, pages), lengths); });
  };
  EXPECT_THAT(refusal(table_of({{0, 1}, {0, 2}}), vector_of({2, 2}), 1),
              HasSubstr("batch item 0 and batch item 1 both write slot 1 of page 0 of k"));
  EXPECT_THAT(refusal(table_of({{0, 0}, {1, 2}}), vector_of({3, 3}), 3),
              HasSubstr("batch item 0 twice writes slot 0 of page 0"));
  EXPECT_THAT(entries_of(pool), testing::Each(untouched));
  EXPECT_EQ(refusal(table_of({{0, 1}, {0, 2}}), vector_of({3, 3}), 1), "accepted");
}

TEST(AppendToPages, IsRefusedJustIfARowWouldBeLost) {
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const Index items = random.between(1, 4);
    const Index page = random.between(1, 4);
    const Index rows = random.between(1, 3);
    const auto pool = filled(8, 1, page, 1);
    const auto pages = tabulate<int>([&](auto...) { return random.between(0, 7); }, items, 4);
    const auto lengths = tabulate<int>(
        [&](Index) { return random.one_in(4) ? 0 : random.between(rows, 4 * page); }, items);
    std::set<std::pair<Index, Index>> slots;
    bool clashes = false;
    for (Index b = 0; b < items; ++b) {
      for (Index key = lengths(b) - rows; lengths(b) > 0 && key < lengths(b); ++key)
        clashes = !slots.emplace(pages(b, key / page), key % page).second || clashes;
    }
    const std::string message =
        refusal_of([&] { append(constant(1, items, 1, rows, 1), Paged(pool, pages), lengths); });
    EXPECT_EQ(message != "accepted", clashes) << "trial " << trial << ": " << message;
    EXPECT_EQ(std::ranges::count(entries_of(pool), 1), clashes ? 0 : std::ssize(slots));
    refused += clashes ? 1 : 0;
  }
  EXPECT_GT(refused, 20);
}

TEST(AppendToPages, SkipsAnIdleItem) {
  const auto pool = filled(1, 1, 2, 2);
  const auto rows = tabulate<float>([](Index b, auto...) { return b + 1; }, 2, 1, 1, 2);
  const auto rope = Rope(Pairs::halves).tables(constant(1, 2, 1), constant(0, 2, 1));
  append(rows | rope, Paged(pool, table_of({{0}, {-1}})), vector_of({2, 0}));
  EXPECT_THAT(entries_of(pool), testing::ElementsAre(untouched, untouched, 1, 1));
}

template <class Row, class Scale>
struct QuantizedRow {
  explicit QuantizedRow(double size)
      : row(tabulate<Row>([=](Index, Index, Index, Index f) { return size / (1 - 4. * f); }, 1, 1,
                          1, 2)) {}

  void store() const { append(row, Quantized(entries, scales), length); }
  double scale() const { return to_double(scales(0, 0, 0)); }
  double stored(int f) const { return entries(0, 0, 0, f) * scale(); }

  Tensor<Row, Memory> row;
  Tensor<std::int8_t, Memory> entries = constant<std::int8_t>(0, 1, 1, 1, 2);
  decltype(constant<Scale>(0, 1, 1, 1)) scales = constant<Scale>(0, 1, 1, 1);
  decltype(vector_of({1})) length = vector_of({1});
};

template <class Scale>
void expect_within_half_a_step(double least_scale, double ulp, int lowest_power,
                               int highest_power) {
  Random random(2);
  for (int trial = 0; trial < 400; ++trial) {
    const auto power = static_cast<int>(random.between(lowest_power, highest_power));
    const QuantizedRow<float, Scale> cache(std::ldexp(1.5 + random.real() / 2, power));
    cache.store();
    const double exact = cache.row(0, 0, 0, 0) / 127.;
    ASSERT_GE(cache.scale(), exact);
    ASSERT_LE(cache.scale(), exact * (1 + ulp) + least_scale);
    for (const int f : {0, 1})
      ASSERT_NEAR(cache.stored(f), cache.row(0, 0, 0, f), 0.5001 * cache.scale()) << power;
  }
}

TEST(AppendQuantized, RoundsItsScaleUpAndUsesThat) {
  expect_within_half_a_step<float16>(0x1p-24, 0x1p-10, -40, 21);
  expect_within_half_a_step<bfloat16>(0x1p-133, 0x1p-7, -148, 126);
  expect_within_half_a_step<float>(0x1p-149, 0x1p-23, -148, 126);
  expect_within_half_a_step<double>(0x1p-149, 0x1p-23, -148, 126);
}

TEST(AppendQuantized, KeepsTheLargestEntryFiniteInItsType) {
  const QuantizedRow<float16, float16> cache(65504);
  cache.store();
  EXPECT_LE(cache.stored(0), 65504);
  EXPECT_GE(cache.stored(0), 65504 - cache.scale());
}

TEST(AppendQuantized, RefusesARowThatNoScaleHolds) {
  const QuantizedRow<float, float16> cache(1e7);
  const auto keys = filled(1, 1, 1, 2);
  EXPECT_THAT(refusal_of([&] {
                append(cache.row, cache.row, keys, Quantized(cache.entries, cache.scales),
                       cache.length);
              }),
              AllOf(HasSubstr("v has 1e+07 in row 0 of head 0 for batch item 0"),
                    HasSubstr("give the scales a wider type")));
  EXPECT_THAT(entries_of(keys), testing::Each(untouched));
  EXPECT_EQ(cache.scale(), 0);
}

/// Appends one row for each head, and returns the entries.
template <class Entry>
std::vector<double> quantized_rows(const Array& rows, const auto& scales) {
  const auto entries = constant<Entry>(0, 1, rows.extents()[1], 1, rows.extents()[3]);
  append(tensor_of<float>(rows), Quantized(entries, scales), vector_of({1}));
  return entries_of(entries);
}

TEST(AppendQuantized, TakesTheLargestEntryOfAnFp8RowTo448) {
  const auto scales = constant(0, 1, 3, 1);
  const auto entries = quantized_rows<float8_e4m3>(
      Array({1, 3, 1, 3}, {-7, 0.3, 1e-4, 0, 0, 0, 1, infinity, 2}), scales);
  EXPECT_THAT(entries, ElementsAre(-448, 20, 3 * 0x1p-9, 0, 0, 0, 0, IsNan(), 0));
  EXPECT_THAT(entries_of(scales), ElementsAre(0x1p-6, 0, infinity));
}

TEST(AppendQuantized, UsesFixedScalesAndSaturates) {
  const Array rows({1, 2, 1, 3}, {1.3, -3e38, 9, 1.3, 1000, -0.01});
  const auto of_heads = vector_of({0.5F, 4.F});
  EXPECT_THAT(quantized_rows<float8_e4m3>(rows, of_heads),
              ElementsAre(2.5, -448, 18, 0.3125, 256, -0x1p-9));
  EXPECT_THAT(quantized_rows<std::int8_t>(rows, of_heads), ElementsAre(3, -127, 18, 0, 127, 0));
  EXPECT_THAT(entries_of(of_heads), ElementsAre(0.5, 4));
  EXPECT_THAT(quantized_rows<float8_e4m3>(rows, 2),
              ElementsAre(0.625, -448, 4.5, 0.625, 448, -3 * 0x1p-9));
  EXPECT_THAT(quantized_rows<float8_e4m3>(Array({1, 1, 1, 3}, {not_a_number, -infinity, 1}), 2),
              ElementsAre(IsNan(), IsNan(), 0.5));
}

TEST(AppendQuantized, KeepsTheLargestFp8EntryFiniteInItsType) {
  const auto entries = constant<float8_e4m3>(0, 1, 1, 1, 1);
  append(constant<float16>(65504, 1, 1, 1, 1), Quantized(entries, 256), vector_of({1}));
  EXPECT_THAT(entries_of(entries), ElementsAre(240));
}

TEST(AppendQuantized, RefusesWhatFixedScalesCannotHold) {
  const auto refusal = [](double entry, const auto& scales) {
    return refusal_of([&] { quantized_rows<std::int8_t>(Array({1, 2, 1, 1}, entry), scales); });
  };
  EXPECT_THAT(refusal(1, vector_of({1.F, 2.F, 3.F})),
              HasSubstr("k has 3 scales, expected 1, or one for each of its 2 heads"));
  EXPECT_THAT(refusal(1, vector_of({1.F, 0.F})), HasSubstr("the scale of head 1 of k is 0"));
  EXPECT_THAT(refusal(1, -1), HasSubstr("the scale of k is -1.0, expected a positive number"));
  EXPECT_THAT(refusal(infinity, 1), HasSubstr("k has inf in row 0 of head 0"));
}

#if defined(HEED_TEST_EMULATOR)
TEST(AppendQuantized, SaturatesOnAGpu) {
  const QuantizedRow<float, float16> cache(1e7);
  OnPortable::with(0, [&](const auto& back_end) {
    const auto job = detail::appended(cache.row, Quantized(cache.entries, cache.scales))
                         .job(detail::Side::keys, detail::array_of(cache.length), {});
    detail::WorkspaceLease lease(nullptr);
    detail::write_cache(back_end.space,
                        detail::prepare_append<float>(back_end, job, detail::NoTransform{}, lease));
  });
  EXPECT_EQ(cache.stored(0), 127 * 65504.);
  EXPECT_NEAR(cache.stored(1), -1e7 / 3, 65504 / 2.);
}
#endif

}  // namespace
}  // namespace heed::test
