// The one-call functions, the reference evaluator and the inspectors explain mistakes as `run`
// does.

#include <tuple>

#include "operands.hpp"

namespace mistakes {

// error: heed: k is double only if q is; convert q or k.
void alibi_on_mixed_types() { std::ignore = alibi_attention(q, doubles, v, floats); }

// error: heed: Scores(q, k) takes rank-4 Views, (batch, head, position, feature), of float, double,
// heed::float16
void alibi_on_matrices() { std::ignore = alibi_attention(matrix, matrix, v, floats); }

// error: heed: AlibiBias takes a rank-1 floating-point View, with a slope for each head.
void alibi_with_integer_slopes() { std::ignore = alibi_attention(q, k, v, ids); }

// error: heed: RelativeBias takes a floating-point View of shape (2 * max_dist + 1) or (heads, 2 *
// max_dist + 1).
void relative_with_an_integer_table() { std::ignore = relative_position_attention(matrix, ids, 1); }

// error: heed: a pipeline that runs starts with Scores; put Scores(q, k) in front of it.
void reference_with_no_source() { run_reference(Softmax() | Values(v), out); }

// error: heed: key_lengths alone leaves q_pos ambiguous; use .lengths for a padded batch or
// .cache_lengths for a cache, or add .query_lengths or .query_offset.
void reference_with_ambiguous_positions() {
  run_reference(Scores(q, k).key_lengths(ids) | AlibiBias(floats), out);
}

// error: heed: the output is a writable floating-point View of rank 4, or of rank 2 for scores of
// rank 2.
void reference_into_integers() { run_reference(Scores(q, k), integers); }

// error: heed: the execution space cannot reach one of these Views; copy it with
// Kokkos::create_mirror_view_and_copy.
void reference_with_far_lengths() {
  extern Kokkos::View<int*, FarSpace> far_lengths;
  run_reference(Scores(q, k).lengths(far_lengths), out);
}

// error: heed: v is double only if the operands of Scores are; convert v.
void verify_with_mixed_types() { std::ignore = verify(Scores(q, k) | Softmax() | Values(doubles)); }

// error: heed: run takes a pipeline, such as Scores(q, k) | Softmax() | Values(v), and then its
// output.
void explain_a_view() { explain(q); }

// error: heed: draw and to_svg take a pipeline, or stages such as CausalMask(); wrap an expression
// in Mask(...) or Bias(...).
void draw_an_expression() { draw(k_pos <= q_pos, {.tokens = 8}); }

}  // namespace mistakes
