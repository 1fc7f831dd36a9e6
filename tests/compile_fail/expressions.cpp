// Expressions that mean nothing, or not what they seem to.

#include <vector>

#include "operands.hpp"

namespace mistakes {

struct NoValue {
  float operator()(float x) const { return x; }
};

struct HoldsAView {
  Kokkos::View<float*> weights;
  float value(float x) const { return weights(0) * x; }
};

// error: heed: comparisons do not chain; write a < b && b < c in place of a < b < c.
void chained_comparison() { run_stage(Mask(0 < k_pos < q_pos)); }

// error: heed: &&, || and ! take conditions; compare a number first, as in x != 0.
void number_in_and() { run_stage(Mask(k_pos && q_pos > 0)); }

// error: heed: conditions combine with &&, || and !, not with &, | and ~.
void bitwise_and() { run_stage(Mask((k_pos > 0) & (q_pos > 0))); }

// error: heed: &, |, ^, ~, << and >> take integers; convert with cast<int>(x), or parenthesise, as
// in (x & 1) == 0.
void comparison_binds_tighter() { run_stage(Mask(k_pos & q_pos == 0)); }

// error: heed: &, |, ^, ~, << and >> take integers
void shifted_score() { run_stage(Modify(score >> 1)); }

// error: heed: where takes a condition first; compare a number, as in x != 0.
void number_in_where() { run_stage(Bias(where(k_pos, 1, 2))); }

// error: heed: cast converts to bool, an integer type, float, double, float16 or bfloat16.
void cast_to_a_pointer() { run_stage(Bias(cast<void*>(k_pos))); }

// error: heed: lookup takes one index for each axis of its View.
void too_few_indices() { run_stage(Bias(lookup(matrix, k_pos))); }

// error: heed: lookup takes integer indices; convert with cast<int>(floor(x)).
void fractional_index() { run_stage(Bias(lookup(floats, k_pos * 0.5))); }

// error: heed: lookup reads a Kokkos View of numbers, of rank 0 to 4.
void lookup_in_a_vector() { run_stage(Bias(lookup(std::vector<float>(4), k_pos))); }

// error: heed: a function needs a const or static member value(...) that takes these arguments and
// returns a number.
void function_with_no_value() { run_stage(Modify(call(NoValue{}, score))); }

// error: heed: a function must be trivially copyable; read a View with lookup and pass the entry.
void function_that_holds_a_view() { run_stage(Modify(call(HoldsAView{floats}, score))); }

// error: heed: the execution space cannot reach one of these Views; copy it with
// Kokkos::create_mirror_view_and_copy.
void table_out_of_reach() {
  extern Kokkos::View<float*, FarSpace> far_table;
  run_stage(Bias(2 * lookup(far_table, k_pos)));
}

// error: heed: the output is a writable floating-point View of rank 4, or of rank 2 for scores of
// rank 2.
void number_as_output() { run(Scores(q, k), 0); }

}  // namespace mistakes
