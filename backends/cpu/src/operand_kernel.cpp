#include <algorithm>
#include <cstdint>

#include "cpu/src/common/scratch.hpp"
#include "cpu/src/simd/tile_ops.hpp"
#include "heed/detail/cpu/operand_kernel.hpp"

namespace heed::detail::cpu {

namespace {

/// One thread's scratch.
template <class Real>
struct OperandScratch {
  OperandScratch(Scratch<Real>& scratch, const RowFunction<Real>& function, std::int64_t block_rows,
                 std::int64_t head_dim)
      : prepared(scratch.take_bytes(static_cast<std::int64_t>(function.bytes))),
        rows(scratch.take_spread(block_rows, head_dim)) {}

  void* prepared;
  Rows<Real> rows;
};

}  // namespace

template <class Real>
OperandKernel<Real>::OperandKernel(const OperandJob& job, const RowFunction<Real>& transforms,
                                   int threads)
    : job_(job),
      transforms_(transforms),
      ops_(tile_ops<Real>()),
      tasks_(job.to.size() == 0 ? 0 : job.block_count(ops_.block_rows)),
      workers_(static_cast<int>(std::min<std::int64_t>(threads, tasks_))) {}

template <class Real>
std::size_t OperandKernel<Real>::scratch_bytes() const {
  Scratch<Real> measure(nullptr);
  [[maybe_unused]] const OperandScratch<Real> needs(measure, transforms_, ops_.block_rows,
                                                    job_.to.extent[3]);
  return measure.bytes();
}

template <class Real>
KernelChoice OperandKernel<Real>::choice() const {
  return {"operand stages",
          ops_.target,
          ops_.isa,
          ops_.lanes,
          {.block_rows = ops_.block_rows, .tasks = tasks_}};
}

template <class Real>
void OperandKernel<Real>::work(void* memory) {
  const auto head_dim = static_cast<int>(job_.to.extent[3]);
  const Range columns{0, head_dim};
  Scratch<Real> scratch(memory);
  const auto [prepared, rows] =
      OperandScratch<Real>(scratch, transforms_, ops_.block_rows, head_dim);
  const bool changes = transforms_.transforms != nullptr;
  if (changes) transforms_.prepare(transforms_.transforms, prepared);
  for (std::int64_t task = next_task_++; task < tasks_; task = next_task_++) {
    const auto [head, tokens] = job_.block(ops_.block_rows, task);
    if (tokens.rows.empty()) continue;
    ops_.load(matrix_of(job_.from, tokens.batch, head, tokens.rows, columns), rows);
    if (changes)
      transforms_.apply(prepared, {tokens, head, head_dim, rows.data, rows.pitch}, ops_.isa);
    ops_.store(rows, matrix_of(job_.to, tokens.batch, head, tokens.rows, columns));
  }
}

template class OperandKernel<float>;
template class OperandKernel<double>;

}  // namespace heed::detail::cpu
