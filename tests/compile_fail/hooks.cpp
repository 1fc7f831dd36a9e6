// Stages on operands and weights, and other normalisers.

#include "operands.hpp"

namespace mistakes {

// error: heed: this stage acts on weights; move it behind the normaliser, such as Softmax().
void dropout_on_scores() { run_stage(Dropout(0.1, 1)); }

// error: heed: a pipeline has one normaliser, such as Softmax(); remove the second.
void sigmoid_and_softmax() { run_stage(Sigmoid()); }

// error: heed: RelativeValues takes the final weights; put it directly in front of Values.
void late_dropout() {
  run(Scores(q, k) | Softmax() | RelativeValues(matrix, 2) | Dropout(0.1, 1) | Values(v), out);
}

// error: heed: RelativeValues adds to the output; follow it with Values(v).
void no_values() { run(Scores(q, k) | Softmax() | RelativeValues(matrix, 2), out); }

// error: heed: RelativeKeys needs Scores(q, k), and its table and that of RelativeValues have the
// element type of the operands; convert the table.
void relative_keys_on_given_scores() { run_scores(Scores(q) | RelativeKeys(matrix, 2)); }

// error: heed: Rope and AddPositions act on an operand; write Scores(q | rope, k | rope).
void rope_on_scores() { run_stage(Rope(Pairs::halves)); }

// error: heed: Rope takes just its pairing; write Rope(Pairs::adjacent) or Rope(Pairs::halves), and
// then any setters.
void no_pairing() { run_scores(Scores(q | Rope(), k)); }

// error: heed: Rope's tables of rank 3 have a row for each token, and take no positions; leave out
// .positions.
void positions_for_rows() {
  run_scores(Scores(q | Rope(Pairs::halves).tables(cube, cube).positions(ids), k));
}

// error: heed: tables takes two floating-point Views of shape (positions, pairs), or (batch, rows,
// pairs).
void tables_of_two_ranks() { run_scores(Scores(q | Rope(Pairs::halves).tables(cube, matrix), k)); }

// error: heed: RmsNorm takes a floating-point weight of shape (D) or (H, D).
void weight_of_rank_three() { run_scores(Scores(q | RmsNorm(cube, 1e-6), k)); }

struct Unnamed {
  static void apply(const auto&) {}
};

// error: heed: RowStage takes a struct with a static name and a const apply(x), or apply(x, weight)
// if the stage has a weight.
void no_name() { run_scores(Scores(q | authoring::RowStage(Unnamed{}), k)); }

struct WithView : Unnamed {
  static constexpr const char* name = "with_view";
  Kokkos::View<float*> view;
};

// error: heed: a row function is copied into kernels, so it cannot hold a View; pass that to
// RowStage as the weight.
void view_in_a_row_function() { run_scores(Scores(q | authoring::RowStage(WithView{}), k)); }

// error: heed: the weight of RowStage is a named_table of a floating-point View, of shape (D) or
// (H, D).
void weight_without_a_name() { run_scores(Scores(q | authoring::RowStage(WithView{}, matrix), k)); }

// error: heed: an operand of a pipeline takes its positions from Scores; use .query_offset or
// .key_offset there in place of .offset.
void offset_in_a_pipeline() { run_scores(Scores((q | Rope(Pairs::halves)).offset(3), k)); }

// error: heed: key_lengths alone leaves q_pos ambiguous; use .lengths for a padded batch or
// .cache_lengths for a cache, or add .query_lengths or .query_offset.
void rope_at_unknown_positions() {
  run_scores(Scores(q | Rope(Pairs::halves), k).key_lengths(ids));
}

// error: heed: Reweight's factor cannot read score; a function of the score belongs in Modify or
// Activation.
void reweight_by_score() { run(Scores(q, k) | Softmax() | Reweight(score) | Values(v), out); }

// error: heed: Activation takes a numeric expression, such as max(score, 0); a condition belongs in
// Mask.
void activation_of_a_condition() { run(Scores(q, k) | Activation(score > 0) | Values(v), out); }

// error: heed: DenseMask takes a View of bool or integers, of rank 2 to 4; an additive mask belongs
// in DenseBias.
void additive_mask() { run_stage(DenseMask(matrix)); }

// error: heed: sinks takes a rank-1 floating-point View, with a logit for each head.
void sinks_of_rank_two() { run(Scores(q, k) | Softmax().sinks(matrix) | Values(v), out); }

// error: heed: merge takes out_a, lse_a, out_b, lse_b, and then a writable out and lse:
// floating-point Views of rank 4 and 3 in turn.
void merge_out_of_order() { merge(q, k, cube, cube, out, cube); }

}  // namespace mistakes
