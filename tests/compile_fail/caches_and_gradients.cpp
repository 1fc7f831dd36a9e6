// Mistakes with caches, and gradients that cannot be had.

#include <cstdint>
#include <tuple>

#include "operands.hpp"

namespace mistakes {

extern Kokkos::View<int**> pages;

// error: heed: Quantized takes a rank-4 View of std::int8_t
void quantized_floats() { run_scores(Scores(q, Quantized(k, cube))); }

// error: heed: Scores(q, k) takes rank-4 Views
void fp8_without_scales(Tensor<float8_e4m3> entries) { run_scores(Scores(q, entries)); }

// error: heed: Paged takes a pool
void one_row_of_pages() { run_scores(Scores(q, Paged(k, ids))); }

// error: heed: ragged needs Scores(q, k)
void ragged_given_scores() { run_scores(Scores(q).ragged(ids)); }

// error: heed: append takes new k and v, then a writable cache for each
void append_to_constants() { append(k, v, constants, v, ids); }

// error: heed: a Paged or Quantized cache cannot have a gradient
void learned_pool() { run_scores(Scores(q, Paged(with_grad(k, out), pages))); }

// error: heed: only a floating-point View can have a gradient
void learned_ids() { run_stage(DocumentMask(with_grad(ids, floats))); }

// error: heed: a gradient is a writable View with the rank and element type of its operand
void gradient_of_another_type() { run_scores(Scores(with_grad(q, doubles), k)); }

// error: heed: the frequencies of Rope cannot have a gradient
void learned_frequencies() {
  std::ignore = Rope(Pairs::halves).frequencies(with_grad(floats, floats));
}

// error: heed: lse is an output; pass its gradient to backward
void learned_lse() { std::ignore = Softmax().lse(with_grad(cube, cube)); }

// error: heed: backward needs the lse of the run
void no_lse() { backward(Scores(with_grad(q, out), k) | Softmax() | Values(v), out, out); }

// error: heed: only Softmax has an lse
void gradient_on_no_lse() {
  backward(Scores(with_grad(q, out), k) | Sigmoid() | Values(v), out, out, cube);
}

// error: heed: d_out has the element type of the operands
void d_out_of_another_type() {
  backward(Scores(with_grad(q, out), k) | Relu() | Values(v), out, doubles);
}

struct Square {
  static float value(float x) { return x * x; }
};

// error: heed: a gradient flows through this Function, which has no rule for it
void no_derivative() {
  backward(Scores(with_grad(q, out), k) | Modify(call(Square{}, score)), out, out);
}

}  // namespace mistakes
