// An expression taken for a plain number. Every slip gives the same sentence, and no other error.

#include <algorithm>
#include <cmath>
#include <heed/dsl/language.hpp>
#include <vector>

namespace mistakes {

using namespace heed;
using namespace heed::placeholders;

extern Kokkos::View<float*> floats;
extern Kokkos::View<float**> matrix;

// error: heed: an expression has no value until the kernel runs; write lookup(table, i) for
// table(i) or table[i], where(c, a, b) for ?: and if, exp(x) for std::exp(x) and its kin, and
// cast<T>(x) for a cast.

#if ALONE == 1
auto called() { return Bias(matrix(head, k_pos)); }
#elif ALONE == 2
auto subscripted() { return Bias(floats[head]); }
#elif ALONE == 3
auto chosen() { return Modify(k_pos <= q_pos ? score : 0); }
#elif ALONE == 4
void branched() {
  if (k_pos <= q_pos) return;
}
#elif ALONE == 5
auto qualified() { return Modify(std::exp(score)); }
#elif ALONE == 6
// Their kin, all at once.
auto tables(const Kokkos::View<float*, Kokkos::LayoutStride>& strided,
            const std::vector<float>& vector) {
  return Bias(floats(head) + strided(head) + matrix(0, k_pos - q_pos) + vector[head]);
}
auto choices() { return Modify(q_pos > 0 ? score : 2 * score) | Bias(q_pos > 0 ? 1 : 2); }
auto functions() {
  return Modify(std::tanh(score) + std::abs(q_pos - k_pos) + std::pow(score, 2) +
                std::max(q_pos - 1, q_pos - 2) + std::fmin(score, 0) + Kokkos::exp(score));
}
auto casts() { return Bias(static_cast<float>(k_pos) + static_cast<int>(score)); }
#endif

}  // namespace mistakes
