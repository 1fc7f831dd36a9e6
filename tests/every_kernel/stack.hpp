#pragma once

// The pipeline of subjects.hpp, and its meaning.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <heed/heed.hpp>
#include <string_view>
#include <vector>

#include "backend/make_subject.hpp"
#include "backend/variants.hpp"
#include "every_kernel/subjects.hpp"
#include "support/targets.hpp"

namespace heed::test {
namespace variants {

struct Stacked {
  static constexpr std::string_view name = "Stacked";
  /// Its square is just beyond 32 bits.
  static constexpr int pair_stride = 46341;

  static auto apply(const auto& source, const auto& table, const Trial& t) {
    using namespace placeholders;
    const Parameters& p = t.parameters;
    const auto early = tabulate<float>([&](Index) { return p.early_slope; }, t.shape.heads);
    return source | DenseMask(tabulate<bool>(p.dense_mask, t.shape.queries, t.shape.keys)) |
           AlibiBias(early) | SoftCap(p.cap) | AlibiBias(slopes(t)) |
           Bias(lookup(table, q_pos - k_pos - static_cast<int>(least_distance(t)))) |
           (CausalMask() || PrefixMask(p.causal ? 0 : 1 << 30)) | SlidingWindow(p.reach) |
           Mask(cast<std::int64_t>(q_pos) * pair_stride + k_pos != p.masked_pair);
  }

  template <class Real>
  static Outcome define(const Parameters& p, Real s, const Pair& at) {
    const Index distance = at.q_pos - at.k_pos;
    if (!p.dense_mask(at.q_index, at.k_index) || (p.causal && distance < 0) ||
        std::abs(distance) >= p.reach || at.q_pos * pair_stride + at.k_pos == p.masked_pair)
      return {};
    const Real early = p.early_slope * std::abs(distance);
    return alibi(p, soft_cap(p, s - early), at) + static_cast<Real>(p.distance_bias(distance));
  }
};

}  // namespace variants

/// A packed tensor whose batch is that of an Array, several times over.
template <class T>
class Repeated {
 public:
  Repeated(const Array& array, Index copies)
      : view(Kokkos::view_alloc(Kokkos::WithoutInitializing, "repeated"),
             array.extents()[0] * copies, array.extents()[1], array.extents()[2],
             array.extents()[3]),
        copies_(copies) {
    std::vector<T> entries(array.values().size());
    std::ranges::transform(array.values(), entries.begin(),
                           [](double x) { return convert_to<T>(x); });
    copy_to_device(view.data(), entries.data(), bytes());
    repeat_on_device(view.data(), bytes(), copies);
  }

  /// The first copy, which the others must equal.
  Array read() const {
    EXPECT_TRUE(repeats_on_device(view.data(), bytes(), copies_)) << "equal sequences differ";
    return array_of(Tensor<T, Memory>(view.data(), view.extent(0) / copies_, view.extent(1),
                                      view.extent(2), view.extent(3)));
  }

  const Tensor<T, Memory> view;

 private:
  std::size_t bytes() const { return view.size() / copies_ * sizeof(T); }

  Index copies_;
};

/// The Views of one run.
template <class T>
class StackOperands {
 public:
  StackOperands(const Trial& trial, Index copies) : trial_(trial), copies_(copies) {}

  auto pipeline() const {
    const auto per_sequence = [&](Index Item::* field) {
      const Index batch = trial_.shape.batch;
      return tabulate<int>([&](Index b) { return trial_.items[b % batch].*field; },
                           batch * copies_);
    };
    const auto bias = [&](Index n) {
      return trial_.parameters.distance_bias(least_distance(trial_) + n);
    };
    const auto source = Scores(with_grad(q_.view, d_q_.view), with_grad(k_.view, d_k_.view))
                            .key_offset(per_sequence(&Item::key_offset))
                            .query_lengths(per_sequence(&Item::query_length))
                            .key_lengths(per_sequence(&Item::key_length))
                            .key_starts(per_sequence(&Item::key_start));
    const Kokkos::View<float***, Kokkos::LayoutRight, Memory> lse(
        lse_.view.data(), lse_.view.extent(0), lse_.view.extent(1), lse_.view.extent(2));
    return variants::Stacked::apply(
               source, with_grad(tabulate<float>(bias, d_table_.size()), d_table_), trial_) |
           Softmax().lse(lse) | Values(with_grad(v_.view, d_v_.view));
  }

  const Tensor<T, Memory>& out() const { return out_.view; }

  BothPasses read() const {
    Array d_table = array_of(d_table_);
    for (double& sum : d_table.values()) sum /= copies_;
    return {{out_.read(), lse_.read()}, d_q_.read(), d_k_.read(), d_v_.read(), d_table};
  }

 private:
  const Trial& trial_;
  Index copies_;
  Repeated<T> q_{trial_.q, copies_};
  Repeated<T> k_{trial_.k, copies_};
  Repeated<T> v_{trial_.v, copies_};
  Repeated<T> out_{Array(trial_.shape.output(), not_a_number), copies_};
  Repeated<float> lse_{Array(trial_.shape.lse(), not_a_number), copies_};
  Repeated<T> d_q_{Array(trial_.shape.q(), not_a_number), copies_};
  Repeated<T> d_k_{Array(trial_.shape.k(), not_a_number), copies_};
  Repeated<T> d_v_{Array(trial_.shape.v(), not_a_number), copies_};
  Kokkos::View<float*, Kokkos::LayoutRight, Memory> d_table_ = tabulate<float>(
      [](Index) { return not_a_number; }, trial_.shape.keys + 1 - least_distance(trial_));
};

template <class On, class T>
BothPasses run_stack(const Trial& trial, const Array& d_out, Index copies) {
  const StackOperands<T> operands(trial, copies);
  const Repeated<T> repeated_d_out(d_out, copies);
  const auto pipeline = operands.pipeline();
  On::with(trial.threads, [&](const auto& back_end) {
    detail::run_on(back_end, pipeline, operands.out(), nullptr);
    if (d_out.values().empty()) return;
    detail::backward_on(back_end, pipeline, operands.out(), detail::array_of(repeated_d_out.view),
                        {}, nullptr);
  });
  return operands.read();
}

/// Returns true, to initialise a variable with.
template <class On, class T>
bool add_stack() {
  const Stack stack{form_of<variants::Stacked, T>(), On::name, run_stack<On, T>};
  const auto is_same = [&](const Stack& other) {
    return other.target == stack.target && other.element == stack.element;
  };
  if (std::ranges::none_of(stacks(), is_same)) stacks().push_back(stack);
  return true;
}

}  // namespace heed::test
