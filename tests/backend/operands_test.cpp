// The kinds of View that `run` takes, beyond the strided ones of the laws.

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <heed/heed.hpp>
#include <type_traits>
#include <utility>

#include "backend/make_subject.hpp"
#include "backend/variants.hpp"
#include "support/launches.hpp"

namespace heed::test {
namespace {

using namespace placeholders;

static_assert(sizeof(float16) == 2 && sizeof(bfloat16) == 2);
static_assert(!std::is_convertible_v<float, float16> && !std::is_convertible_v<bfloat16, float>);
static_assert(Tensor<float>::rank() == 4);
static_assert(std::is_same_v<Tensor<float>::array_layout, Kokkos::LayoutRight>);

using StridedView = Strided<float>::View;

StridedView view_at(float* data, const Extents& extents, const Extents& strides) {
  return StridedView(data, Kokkos::LayoutStride(extents[0], strides[0], extents[1], strides[1],
                                                extents[2], strides[2], extents[3], strides[3]));
}

void assign(const auto& view, const Array& array) {
  for_each_row(array.extents(), [&](Index b, Index h, Index i) {
    for (Index f = 0; f < array.extents()[3]; ++f) view(b, h, i, f) = array(b, h, i, f);
  });
}

/// A range of addresses, of which only the pages that are touched take memory.
class ReservedFloats {
 public:
  explicit ReservedFloats(std::size_t count)
      : bytes_(count * sizeof(float)),
        start_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {}
  ~ReservedFloats() {
    if (data() != nullptr) munmap(start_, bytes_);
  }
  ReservedFloats(const ReservedFloats&) = delete;
  ReservedFloats& operator=(const ReservedFloats&) = delete;

  float* data() const { return start_ == MAP_FAILED ? nullptr : static_cast<float*>(start_); }

 private:
  std::size_t bytes_;
  void* start_;
};

class Operands : public testing::Test {
 protected:
  template <class Space = Kokkos::DefaultExecutionSpace>
  static Array attend(const auto& q, const auto& k, const auto& v, const auto& out) {
    run(Space(), Scores(q, k) | CausalMask() | Softmax() | Values(v), out);
    Kokkos::fence();
    return array_of(out);
  }

  const Form form = form_of<variants::Causal>();
  Random random{1};
  Trial trial = make_trial(form, {2, 3, 3, 30, 30, 5, 5}, random);
};

TEST_F(Operands, MayMixLayoutsConstnessAndOwnership) {
  const Kokkos::View<float****, Kokkos::LayoutLeft, Memory> q("q", 2, 3, 30, 5);
  assign(q, trial.q);
  const auto k_owner = tensor_of<float>(trial.k);
  const Kokkos::View<const float****, Kokkos::LayoutRight, Memory, Kokkos::MemoryUnmanaged> k(
      k_owner);
  const Kokkos::View<float*** [5], Kokkos::LayoutRight, Memory> v("v", 2, 3, 30);
  assign(v, trial.v);
  const Kokkos::View<float****, Kokkos::LayoutLeft, Memory> out("out", 2, 3, 30, 5);
  EXPECT_TRUE(is_accurate(form, trial, attend(q, k, v, out)));
}

TEST_F(Operands, MayInterleaveWithTheOutput) {
  // One buffer of (batch, position, {Q, K, V, out}, head, feature), as a fused projection makes.
  const auto buffer = tensor_of<float>(Array({2, 30, 4, 15}));
  const auto part = [&](Index n) {
    return view_at(buffer.data() + 15 * n, trial.shape.q(), {1800, 5, 60, 1});
  };
  assign(part(0), trial.q);
  assign(part(1), trial.k);
  assign(part(2), trial.v);
  EXPECT_TRUE(is_accurate(form, trial, attend(part(0), part(1), part(2), part(3))));
  EXPECT_TRUE(same_bits(array_of(part(0)), trial.q));
  EXPECT_TRUE(same_bits(array_of(part(1)), trial.k));
  EXPECT_TRUE(same_bits(array_of(part(2)), trial.v));
}

TEST_F(Operands, MayBeOneViewOrBroadcast) {
  const auto item = tensor_of<float>(trial.q.item(0));
  const StridedView x = view_at(item.data(), trial.shape.q(), {0, 150, 5, 1});
  trial.q = trial.k = trial.v = array_of(x);
  const Strided<float> out(trial.q);
  EXPECT_TRUE(is_accurate(form, trial, attend(x, x, x, out.view())));
}

TEST_F(Operands, MayLieMoreThanTwoToThe32ElementsApart) {
  constexpr Index far = (Index{1} << 32) + 1024;
  const ReservedFloats memory(far + 1024);
  if (memory.data() == nullptr) GTEST_SKIP() << "this system will not reserve 16 GiB of addresses";

  for (const auto& [kernel, tokens] : {std::pair(Kernel::prefill, 9), {Kernel::decode, 2}}) {
    for (int axis = 0; axis < 4; ++axis) {
      trial = make_trial(form, {2, 2, 2, tokens, tokens, 2, 2}, random);
      const Extents extents = trial.shape.q();
      Extents strides{36, 18, 2, 1};
      strides[axis] = far / (extents[axis] - 1);
      const auto part = [&](Index n) { return view_at(memory.data() + 72 * n, extents, strides); };
      assign(part(0), trial.q);
      assign(part(1), trial.k);
      assign(part(2), trial.v);
      using Host = Kokkos::DefaultHostExecutionSpace;  // which alone reaches this memory
      Array out;
      EXPECT_TRUE(ran(launches_of([&] { out = attend<Host>(part(0), part(1), part(2), part(3)); }),
                      kernel));
      EXPECT_TRUE(is_accurate(form, trial, out)) << axis;
    }
  }
}

TEST_F(Operands, OutliveTheirNamesInsideAPipeline) {
  const auto tail = CausalMask() | Softmax() | Values(tensor_of<float>(trial.v));
  const auto pipeline = Scores(tensor_of<float>(trial.q), tensor_of<float>(trial.k)) | tail;
  const auto out = tensor_of<float>(Array(trial.shape.output()));
  run(pipeline, out);
  Kokkos::fence();
  EXPECT_TRUE(is_accurate(form, trial, array_of(out)));
}

TEST_F(Operands, AreSummedInFloatWhenTheyHaveTwoBytes) {
  // A float16 sum of ones stops growing at 2048, and the products pass its greatest number.
  const auto x = tensor_of<float16>(Array({1, 1, 4096, 4}, 300));
  for (const auto& [kernel, queries] : {std::pair(Kernel::prefill, 65), {Kernel::decode, 2}}) {
    const Array expected({1, 1, queries, 4}, 300);
    const auto q = tensor_of<float16>(expected);
    const auto out = tensor_of<float>(Array(expected.extents()));
    EXPECT_TRUE(ran(launches_of([&] { run(Scores(q, x) | Softmax() | Values(x), out); }), kernel));
    Kokkos::fence();
    EXPECT_TRUE(same_bits(array_of(out), expected));
  }
}

TEST(GivenScores, OfRankTwoTakeValuesAndLseOfLowerRank) {
  const Form form = form_of<variants::Causal, float, Stop::output, Source::given>();
  Random random(1);
  const Trial trial = make_trial(form, {.queries = 27, .keys = 140, .value_width = 5}, random);
  const auto matrix = [](const Array& array) {
    return tabulate<float>([&](Index i, Index j) { return array(0, 0, i, j); }, array.extents()[2],
                           array.extents()[3]);
  };
  const auto out = matrix(Array(trial.shape.output()));
  const auto lse = tabulate<double>([](Index) { return 0; }, 27);
  run(Scores(matrix(trial.scores)) | CausalMask() | Softmax().lse(lse) | Values(matrix(trial.v)),
      out);
  Kokkos::fence();
  const Result result{{trial.shape.output(), {out.data(), out.data() + out.size()}},
                      {trial.shape.lse(), {lse.data(), lse.data() + lse.size()}}};
  EXPECT_TRUE(is_accurate(form, trial, result));
}

TEST(GivenScores, AreSeenByAMaskAsTheyAreWhereItStands) {
  const auto scores = tensor_of<float>(Array({1, 1, 1, 5}, {1, 2, 3, 4, not_a_number}));
  const auto out = tensor_of<float>(Array({1, 1, 1, 5}));
  run(Scores(scores) | Mask(score > 1) | Bias(10) | Mask(score < 14) | Modify(-score), out);
  Kokkos::fence();
  EXPECT_TRUE(
      same_bits(array_of(out), {{1, 1, 1, 5}, {-infinity, -12, -13, -infinity, -infinity}}));
}

}  // namespace
}  // namespace heed::test
