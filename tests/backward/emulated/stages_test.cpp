// Every stage's gradients on matrix cores, against those in double, which ../stages_test.cpp checks
// by central differences.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "backward/every_stage.hpp"
#include "backward/model.hpp"

namespace heed::test {
namespace {

/// A copy of a Model with operands in T, and tables and gradients in float. It has NaN in the
/// queries and keys that the pipeline masks, if it is `poisoned`.
template <class T>
class NarrowModel {
 public:
  NarrowModel(const Model& precise, bool poisoned)
      : shape(precise.shape), precise_(precise), poisoned_(poisoned) {}

  auto learned(const char* name, auto... extents) { return copy<float>(name, extents...); }
  auto vectors(const char* name, auto... extents) { return copy<T>(name, extents...); }
  auto q() { return operand("q", shape.q(), every_stage::empty_row); }
  auto k() { return operand("k", shape.k(), every_stage::masked_key); }
  auto v() { return operand("v", shape.v(), every_stage::masked_key); }
  auto scores() { return operand("scores", shape.scores(), every_stage::empty_row); }
  auto softmax() const { return Softmax().lse(narrowed(precise_.lse)); }

  template <class On>
  Launches run(const auto& pipeline) const {
    const auto d_out = tensor_of<T>(array_of(precise_.d_out));
    poison(d_out, every_stage::empty_row);
    const auto d_lse = narrowed(precise_.d_lse);
    return launches_of([&] {
      On::with(poisoned_ ? 1 : 2, [&](const auto& back_end) {
        detail::backward_on(
            back_end, pipeline, tensor_of<float>(array_of(precise_.out)), detail::array_of(d_out),
            precise_.has_lse() ? detail::array_of(d_lse) : detail::Array{}, nullptr);
      });
    });
  }

  /// Within 4 ulps of each tensor's largest gradient. P, dS and a staged Q or K are each rounded.
  void expect_gradients() const {
    for (const Model::Learned& tensor : precise_.tensors) {
      const double largest =
          std::abs(std::ranges::max(tensor.gradient, {}, [](double x) { return std::abs(x); }));
      const double allowed = largest == 0 ? 0 : 4 * format_of<T>.ulp(largest);
      for (std::size_t n = 0; n < tensor.gradient.size(); ++n)
        ASSERT_NEAR(gradients_.at(tensor.name)(n), tensor.gradient[n], allowed) << tensor.name << n;
    }
  }

  const Shape shape;

 private:
  template <class Entry>
  auto copy(const std::string& name, auto... extents) {
    const auto& tensor = *std::ranges::find(precise_.tensors, name, &Model::Learned::name);
    const auto x = tabulate<Entry>([](auto...) { return 0; }, Index{extents}...);
    std::ranges::transform(tensor.values, x.data(),
                           [](double value) { return convert_to<Entry>(value); });
    const auto dx = tabulate<float>([](auto...) { return not_a_number; }, Index{extents}...);
    gradients_[name] = [dx](std::size_t n) { return dx.data()[n]; };
    return with_grad(x, dx);
  }

  auto operand(const char* name, const Extents& n, Index masked_row) {
    auto x = copy<T>(name, n[0], n[1], n[2], n[3]);
    poison(x, masked_row);
    return x;
  }

  void poison(const auto& x, Index row) const {
    if (poisoned_) x(0, 0, row, 1) = x(1, 0, row, 0) = convert_to<T>(not_a_number);
  }

  auto narrowed(const auto& rows) const {
    return tabulate<float>(rows, shape.batch, shape.heads, shape.queries);
  }

  const Model& precise_;
  bool poisoned_;
  std::map<std::string, std::function<float(std::size_t)>> gradients_;
};

template <class On, class T>
void expect_near(const Model& precise, const auto& make, std::string_view form) {
  for (const bool poisoned : {false, true}) {
    SCOPED_TRACE(testing::Message()
                 << form << ' ' << format_of<T>.name << (poisoned ? " NaN" : ""));
    NarrowModel<T> model(precise, poisoned);
    const Launches launches = model.template run<On>(make(model));
    EXPECT_TRUE(ran(launches, Kernel::backward, form));
    if (form == "hopper" && !poisoned) {
      EXPECT_FALSE(ran(launches, Kernel::backward, "nvidia"));
    }
    model.expect_gradients();
  }
}

/// Gives a model entries that 16 bits hold exactly, and computes its gradients on the CPU.
void differentiate_precisely(Model& precise, const auto& make, bool is_matrix = false) {
  precise.use<OnCpu>(make(precise), is_matrix ? precise.shape.scores() : precise.shape.output());
  const auto shorten = [](double& x) { x = std::round(x * 64) / 64; };
  for (const auto& tensor : precise.tensors) std::ranges::for_each(tensor.values, shorten);
  std::for_each_n(precise.d_out.data(), precise.d_out.size(), shorten);
  precise.gradients(0);
}

/// bfloat16 runs on Hopper, in the kernel that `on_hopper` names.
template <class ForFloat16>
void expect_both_types(const auto& make, std::string_view on_hopper, bool is_matrix = false) {
  Model precise({2, 2, 1, 75, 140, 24, 16});
  differentiate_precisely(precise, make, is_matrix);
  expect_near<OnHopper, bfloat16>(precise, make, on_hopper);
  expect_near<ForFloat16, float16>(precise, make, ForFloat16::name);
}

TEST(MatrixCores, ReachTablesByHeadAndDistanceAndSinks) {
  expect_both_types<OnAmd>(every_stage::by_head_and_distance, "hopper");
}

TEST(MatrixCores, ReachTablesByRowAndPair) {
  expect_both_types<OnAmd>(every_stage::by_row_and_pair, "nvidia");
}

TEST(MatrixCores, GoThroughOperandStagesAndShawsTables) {
  expect_both_types<OnNvidia>(every_stage::operands_and_shaws_tables, "nvidia");
}

TEST(MatrixCores, GatherSelectedKeys) {
  using enum Selection::Owner;
  for (const Selection chosen : {Selection{3, kv_head}, {64, head}}) {
    const auto make = [&](auto& m) { return every_stage::selected(m, chosen); };
    Model precise({2, 2, 1, 14, 140, 24, 16});
    differentiate_precisely(precise, make);
    expect_near<OnNvidia, float16>(precise, make, OnNvidia::name);
  }
}

TEST(MatrixCores, TakeAPointwiseNormaliser) {
  expect_both_types<OnNvidia>(every_stage::pointwise, "nvidia");
}

TEST(MatrixCores, TakePipelinesThatStopEarly) {
  expect_both_types<OnAmd>(every_stage::up_to_weights, "nvidia", true);
}

// At this head dim, Hopper's kernel starts dP only after the score's derivative.
TEST(MatrixCores, GoThroughASoftCapAtHeadDim128) {
  expect_both_types<OnNvidia>(
      [](auto& m) {
        return Scores(m.q(), m.k()).template max_head_width<128>() | SoftCap(2) |
               every_stage::holes() | m.softmax() | Values(m.v());
      },
      "hopper");
}

// The tables that Hopper's own kernel can sum, which has keys as its rows.
TEST(MatrixCores, ReachTablesByKeyAndByQueryPosition) {
  using namespace placeholders;
  expect_both_types<OnNvidia>(
      [](auto& m) {
        return every_stage::source(m) |
               Bias(lookup(m.learned("by key", m.shape.keys), k_pos) *
                        lookup(m.learned("by query", 9), q_pos % 9) +
                    lookup(m.learned("by pair", 5, 7), q_pos % 5, k_pos % 7)) |
               every_stage::holes() | Sigmoid(-2) |
               Reweight(lookup(m.learned("gates", m.shape.heads), head)) | Values(m.v());
      },
      "hopper");
}

}  // namespace
}  // namespace heed::test
