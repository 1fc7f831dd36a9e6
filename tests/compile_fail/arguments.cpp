// Stages with arguments of the wrong type.

#include "operands.hpp"

namespace mistakes {

// error: heed: Scores(q, k) takes rank-4 Views, (batch, head, position, feature), of float, double,
// heed::float16
void queries_of_rank_three() {
  run_scores(Scores(cube, k).scale(2).query_offset(0) | CausalMask());
}

// error: heed: Scores(q, k) takes rank-4 Views, (batch, head, position, feature), of float, double,
// heed::float16
void integer_operands() { run_scores(Scores(integers, integers)); }

// error: heed: k is double only if q is; convert q or k.
void mixed_queries_and_keys() { run_scores(Scores(q, doubles)); }

// error: heed: Scores(s) takes a View of rank 2 or 4, of float, double, heed::float16
void given_scores_of_rank_three() { run_scores(Scores(cube)); }

// error: heed: given scores are not rescaled; write Modify(score * s) in place of .scale(s).
void scaled_given_scores() { run_scores(Scores(q).scale(2)); }

// error: heed: an offset is an integer, or a rank-1 View of integers with one for each batch item.
void fractional_offset() { run_scores(Scores(q, k).query_offset(0.5)); }

// error: heed: lengths and starts are a rank-1 View of integers, with one for each batch item.
void one_number_as_lengths() { run_scores(Scores(q, k).lengths(5)); }

// error: heed: lengths and starts are a rank-1 View of integers, with one for each batch item.
void fractional_lengths() { run_scores(Scores(q, k).key_lengths(floats) | CausalMask()); }

// error: heed: SelectedKeys takes a View of integers, indexed (batch, head, query, n).
void fractional_indices() { run_stage(SelectedKeys(q, 64) | CausalMask()); }

// error: heed: row_max takes a writable floating-point View indexed (batch, head,
void row_max_of_rank_two() {
  run(space, Scores(q, k) | Softmax().row_max(matrix) | Values(v), out);
}

// error: heed: Modify takes a numeric expression, such as 2 * score; a condition belongs in Mask.
void condition_in_modify() { run_stage(Modify(k_pos <= q_pos)); }

// error: heed: Bias takes a numeric expression, such as lookup(table, k_pos); a condition belongs
// in Mask.
void view_in_bias() { run_stage(Bias(matrix)); }

// error: heed: Mask takes a condition, such as k_pos <= q_pos or lookup(table, k_pos) != 0.
void number_in_mask() { run_stage(Mask(q_pos - k_pos) || CausalMask()); }

// error: heed: RelativeBias takes a floating-point View of shape (2 * max_dist + 1) or (heads, 2 *
// max_dist + 1).
void table_of_rank_three() { run_stage(RelativeBias(cube, 4)); }

// error: heed: AlibiBias takes a rank-1 floating-point View, with a slope for each head.
void one_number_as_slopes() { run_stage(AlibiBias(0.5)); }

// error: heed: DocumentMask takes integer Views of shape (tokens) or (batch, tokens).
void fractional_ids() { run_stage(DocumentMask(floats)); }

// error: heed: DocumentMask takes integer Views of shape (tokens) or (batch, tokens).
void key_ids_of_rank_four() { run_stage(DocumentMask(ids, integers)); }

// error: heed: lse takes a writable floating-point View indexed (batch, head, query).
void lse_of_rank_four() { run(Scores(q, k) | Softmax().lse(q) | Values(v), out); }

// error: heed: Values takes a rank-4 View, (batch, head, position, feature), of float, double,
// heed::float16
void values_of_rank_three() { run(Scores(q, k) | Softmax() | Values(cube), out); }

// error: heed: v is double only if the operands of Scores are; convert v.
void values_of_another_type() { run(Scores(q, k) | Softmax() | Values(doubles), out); }

// error: heed: run takes a pipeline, such as Scores(q, k) | Softmax() | Values(v), and then its
// output.
void output_before_pipeline() { run(space, out, Scores(q, k)); }

// error: heed: the output is a writable floating-point View of rank 4, or of rank 2 for scores of
// rank 2.
void constant_output() { run(Scores(q, k), constants); }

// error: heed: the output has the element type of the operands, or float if they have 16 bits;
// change its type.
void output_of_another_type() { run(Scores(q, k), doubles); }

// error: heed: the execution space cannot reach one of these Views; copy it with
// Kokkos::create_mirror_view_and_copy.
void far_output() {
  extern Tensor<float, FarSpace> far_out;
  run(space, Scores(q, k), far_out);
}

// error: ignoring return value
void discarded_setter() {
  const auto scores = Scores(q, k);
  scores.scale(2);
}

// error: ignoring return value
void discarded_lse() {
  const auto softmax = Softmax();
  softmax.lse(cube);
}

}  // namespace mistakes
