// What holds for a few queries on a long cache, for every pipeline that the decode kernels take.

#include <gtest/gtest.h>

#include <algorithm>

#include "backend/subjects.hpp"

namespace heed::test {
namespace {

using DecodeLaw = SubjectTest;

/// One query of a trial, on the keys up to the last that it keeps.
Trial step_of(const Trial& full, const Definition& definition, Index i) {
  Trial step = full;
  step.shape.queries = step.items[0].query_length = 1;
  step.items[0].query_offset += i;
  step.q = Array(step.shape.q());
  step.items[0].key_length = 0;
  for (Index h = 0; h < full.shape.heads; ++h) {
    std::ranges::copy(full.q.row(0, h, i), step.q.row(0, h, 0).begin());
    for (Index j = 0; j < full.shape.keys; ++j) {
      const Pair pair{0, h, 0, step.items[0].query_offset, j, 0, j};
      if (definition.score(0.0, pair))
        step.items[0].key_length = std::max(step.items[0].key_length, j + 1);
    }
  }
  return step;
}

TEST_P(DecodeLaw, GivesTokenByTokenTheRowsOfOneRun) {
  Trial full = make_trial(subject, {1, 2, 1, 20, 140, 16, 8}, random);
  full.parameters.reach = 9;
  Result rows{Array(full.shape.output()), Array(full.shape.lse())};
  for (Index i = 0; i < full.shape.queries; ++i) {
    const Trial step = step_of(full, subject.definition(full), i);
    const Result result = subject.run_in(Kernel::decode, step);
    if (subject.reads_query_rows) {
      ASSERT_TRUE(is_accurate(subject, step, result));
    }
    for (Index h = 0; h < full.shape.heads; ++h) {
      std::ranges::copy(result.out.row(0, h, 0), rows.out.row(0, h, i).begin());
      if (subject.has_lse()) rows.lse(0, h, i) = result.lse(0, h, 0);
    }
  }
  if (subject.reads_query_rows) return;
  EXPECT_TRUE(is_accurate(subject, full, rows));
}

TEST_P(DecodeLaw, IsAccurateOverSeveralSplits) {
  for (const Shape& shape :
       {Shape{2, 6, 2, 1, 1500, 16, 32}, {2, 3, 1, 7, 1100, 5, 3}, {1, 3, 1, 50, 1200, 3, 2}}) {
    Trial trial = make_trial(subject, shape, random);
    trial.items.back().key_start = random.between(0, 40);
    EXPECT_TRUE(runs_accurately(subject, Kernel::decode, trial));
  }
}

TEST_P(DecodeLaw, IsAccurateForManyWideHeads) {
  EXPECT_TRUE(runs_accurately(subject, Kernel::decode,
                              make_trial(subject, {1, 20, 1, 2, 40, 264, 300}, random)));
}

TEST_P(DecodeLaw, GivesAnItemTheSameBitsInAnyCapacityAndBesideAPrompt) {
  Trial both = make_trial(subject, {2, 2, 1, 70, 1400, 4, 4}, random);
  both.items[0] = {.query_offset = 1098, .query_length = 2, .key_length = 1100};
  both.items[1] = {.query_length = 70, .key_length = 70};
  Result beside;
  const Launches launches = launches_of([&] { beside = subject.run(both); });
  if (subject.backend != "reference" && !subject.gathers) {
    for (const Kernel kernel : {Kernel::prefill, Kernel::decode})
      EXPECT_GT(std::ranges::count(launches, kernel, &Launch::kernel), 0) << kernel;
  }
  ASSERT_TRUE(is_accurate(subject, both, beside));

  Trial alone = both;
  alone.threads = 1;
  alone.shape = {1, 2, 1, 2, 1100, 4, 4};
  alone.items.resize(1);
  const auto corner = [](const Array& whole, const Extents& extents) {
    Array part(extents);
    for_each_row(extents, [&](Index b, Index h, Index i) {
      std::ranges::copy(whole.row(b, h, i), part.row(b, h, i).begin());
    });
    return part;
  };
  alone.q = corner(both.q, alone.shape.q());
  alone.k = corner(both.k, alone.shape.k());
  alone.v = corner(both.v, alone.shape.v());
  EXPECT_TRUE(same_bits(subject.run_in(Kernel::decode, alone).out,
                        corner(beside.out, alone.shape.output())));
}

TEST_P(DecodeLaw, GivesOnASharedCacheTheBitsOfCopies) {
  Trial copies = make_trial(subject, {6, 4, 2, 2, 560, 4, 4}, random);
  copies.threads = 1;
  copies.parameters.reach = 70;
  copies.items[3].key_length = random.between(520, 559);
  copies.items[4] = {.query_offset = 290, .query_length = 2, .key_length = random.between(1, 400)};
  copies.items[5].query_length = 1;
  Trial shared = copies;
  for (const auto operand : {&Trial::k, &Trial::v}) {
    Array& all = copies.*operand;
    shared.*operand = all.item(0);
    for_each_row(all.extents(), [&](Index b, Index h, Index j) {
      std::ranges::copy((shared.*operand).row(0, h, j), all.row(b, h, j).begin());
    });
  }
  EXPECT_TRUE(
      same_bits(subject.run_in(Kernel::decode, shared), subject.run_in(Kernel::decode, copies)));
}

INSTANTIATE_TEST_SUITE_P(All, DecodeLaw, testing::ValuesIn(subjects_where(has_own_decode)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace heed::test
