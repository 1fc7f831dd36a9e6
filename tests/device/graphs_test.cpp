// A step that appends to its caches, attends and takes gradients, captured once and replayed on
// other contents.

#include <gtest/gtest.h>

#include <algorithm>
#include <heed/heed.hpp>
#include <vector>

#include "backend/make_subject.hpp"
#include "backend/variants.hpp"
#include "device/graph.hpp"
#include "support/filled.hpp"

namespace heed::test {
namespace {

template <class T>
void overwrite(const Tensor<T, Memory>& tensor, const Array& array) {
  std::vector<T> entries;
  for (const double x : array.values()) entries.push_back(convert_to<T>(x));
  copy_to_device(tensor.data(), entries.data(), entries.size() * sizeof(T));
}

/// Its Views keep their addresses, as a graph needs.
template <class T>
class Step {
 public:
  Step(const Graph::Space& space, const Shape& shape) : space_(space), shape_(shape) { renew(); }

  /// Draws new operands and lengths. The new tokens are not yet in the caches.
  void renew() {
    trial_ = make_trial(form_, shape_, random_);
    trial_.parameters.slope = slope;
    std::vector<int> lengths;
    for (Item& item : trial_.items) {
      item.key_length = lengths.emplace_back(random_.between(shape_.queries, shape_.keys));
      item.query_offset = item.key_length - shape_.queries;
    }
    copy_to_device(lengths_.data(), lengths.data(), lengths.size() * sizeof(int));
    overwrite(q_, trial_.q);
    split(trial_.k, k_, new_k_);
    split(trial_.v, v_, new_v_);
    overwrite(out_, Array(shape_.output(), not_a_number));
    overwrite(d_q_, Array(shape_.q(), not_a_number));
    overwrite(d_k_, Array(shape_.k(), not_a_number));
  }

  /// With the caller's workspace, or else the one that Heed keeps for the instance.
  void enqueue(Workspace* workspace = nullptr) const {
    const auto pipeline = Scores(with_grad(q_, d_q_), with_grad(k_, d_k_))
                              .template max_head_width<64>()
                              .cache_lengths(lengths_) |
                          AlibiBias(slopes_) | CausalMask() | Softmax().lse(lse_) | Values(v_);
    append(space_, new_k_, new_v_, k_, v_, lengths_);
    if (workspace != nullptr) {
      run(space_, pipeline, out_, *workspace);
      backward(space_, pipeline, out_, q_, *workspace);
    } else {
      run(space_, pipeline, out_);
      backward(space_, pipeline, out_, q_);
    }
  }

  /// Its output must be accurate, and its gradients those of the calls themselves.
  void expect_replay(const Graph& graph) {
    renew();
    graph.replay();
    EXPECT_TRUE(is_accurate(form_, trial_, array_of(out_)));
    const Array d_q = array_of(d_q_);
    const Array d_k = array_of(d_k_);
    Workspace unused;
    enqueue(&unused);
    space_.fence();
    EXPECT_GT(d_q.magnitude(), 0);
    EXPECT_TRUE(same_bits(d_q, array_of(d_q_)));
    EXPECT_TRUE(same_bits(d_k, array_of(d_k_)));
  }

 private:
  static constexpr double slope = 0x1p-6;

  static Tensor<T, Memory> room(const Extents& extents) { return tensor_of<T>(Array(extents)); }
  Extents new_rows() const { return {shape_.batch, shape_.kv_heads, shape_.queries, shape_.width}; }

  void split(Array rows, const Tensor<T, Memory>& cache, const Tensor<T, Memory>& fresh) const {
    Array last(new_rows());
    for_each_row(last.extents(), [&](Index b, Index h, Index i) {
      const auto row = rows.row(b, h, trial_.items[b].query_offset + i);
      std::ranges::copy(row, last.row(b, h, i).begin());
      std::ranges::fill(row, not_a_number);
    });
    overwrite(cache, rows);
    overwrite(fresh, last);
  }

  Graph::Space space_;
  Shape shape_;
  Form form_ = form_of<variants::CausalAlibi, T>();
  Random random_{1};
  Trial trial_;
  Tensor<T, Memory> q_ = room(shape_.q()), d_q_ = room(shape_.q()), out_ = room(shape_.output());
  Tensor<T, Memory> k_ = room(shape_.k()), d_k_ = room(shape_.k()), v_ = room(shape_.v());
  Tensor<T, Memory> new_k_ = room(new_rows()), new_v_ = room(new_rows());
  decltype(filled(1, 1, 1)) lse_ = filled(shape_.batch, shape_.heads, shape_.queries);
  decltype(filled<int>(1)) lengths_ = filled<int>(shape_.batch);
  decltype(filled(1)) slopes_ =
      tabulate<float>([](Index h) { return slope / static_cast<double>(h + 1); }, shape_.heads);
};

/// Decode, and prefill with more tasks than an H100 has teams of wgmma, so that a replay must clear
/// their counter.
std::vector<Shape> step_shapes() { return {{2, 4, 2, 1, 600, 16, 16}, {9, 16, 1, 10, 40, 16, 16}}; }

/// The default stream cannot be captured.
Graph::Space own_stream() {
  return Kokkos::Experimental::partition_space(Graph::Space(), std::vector<int>(1, 1)).front();
}

template <class T>
void expect_replays() {
  const Graph::Space space = own_stream();
  for (const Shape& shape : step_shapes()) {
    Step<T> step(space, shape);
    step.enqueue();
    const Graph graph(space, [&] { step.enqueue(); });
    for (int round = 0; round < 2; ++round) step.expect_replay(graph);
  }
}

template <class T>
void expect_replay_after_growth(const Shape& shape, Workspace* workspace) {
  const Graph::Space space = own_stream();
  Step<T> step(space, shape);
  step.enqueue(workspace);
  const Graph graph(space, [&] { step.enqueue(workspace); });

  // It outgrows the partial results of decode, and the backward pass's state for each row.
  Shape larger = shape;
  larger.batch *= 3;
  const Step<T> larger_step(space, larger);
  const std::size_t before = workspace != nullptr ? workspace->bytes() : 0;
  larger_step.enqueue(workspace);
  space.fence();
  if (workspace != nullptr) {
    EXPECT_GT(workspace->bytes(), before);
  }

  // If the captured blocks had been freed, these could be given their memory.
  std::vector<Tensor<float, Memory>> bystanders;
  for (Index size = 2; size <= 1 << 15; size *= 2) bystanders.push_back(filled(1, 1, 1, size));
  step.expect_replay(graph);
  for (const auto& bystander : bystanders)
    EXPECT_TRUE(
        same_bits(array_of(bystander), Array({1, 1, 1, bystander.extent_int(3)}, untouched)));
}

template <class T>
void expect_replays_after_growth() {
  for (const Shape& shape : step_shapes()) {
    expect_replay_after_growth<T>(shape, nullptr);
    Workspace workspace;
    expect_replay_after_growth<T>(shape, &workspace);
  }
}

TEST(Graphs, ReplayOnNewContents) { expect_replays<float>(); }
TEST(Graphs, ReplayAfterALargerCallGrewTheWorkspace) { expect_replays_after_growth<float>(); }

#if defined(HEED_TEST_API)
TEST(Graphs, ReplayOnNewContentsOnMatrixCores) { expect_replays<float16>(); }
TEST(Graphs, ReplayAfterALargerCallOnMatrixCores) { expect_replays_after_growth<float16>(); }
#endif

}  // namespace
}  // namespace heed::test
