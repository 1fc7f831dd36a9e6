#include "every_kernel/subjects.hpp"

#include <algorithm>
#include <cmath>

namespace heed::test {
namespace {

/// Written from docs/gpu.md, and not from the code that chooses.
std::vector<int> head_dims_of(std::string_view target, Kernel kernel) {
  if (target == "cpu") return {4, 128, 1024};  // it has one kernel for all
  if (target == "reference") return kernel == Kernel::decode ? std::vector{4} : std::vector<int>{};
  // The other kernels of these two are those of "nvidia" and "portable".
  if (target == "hopper" || target == "tf32") {
    if (kernel != Kernel::prefill) return {};
    return target == "hopper" ? std::vector{64, 96, 128, 256} : std::vector{64, 128};
  }
  if (target != "portable" && kernel == Kernel::decode) return {64, 128, 256, 576, 1024};
  return {64, 128, 256, 1024};
}

Launch launch_for(std::string_view target, Kernel kernel, int head_dim, const Shape& shape) {
  if (target == "cpu") return {kernel, target};
  if (head_dim > (kernel == Kernel::decode ? 576 : 256)) return {kernel, "portable", 1024};
  const std::string_view mma = mma_on(target, kernel);
  const bool has_more_head_dims = mma == "hopper" && kernel == Kernel::prefill;
  if (has_more_head_dims && head_dim == 256 && shape.width <= 192 && shape.value_width <= 128)
    return {kernel, mma, 192};
  return {kernel, mma, !has_more_head_dims && head_dim == 96 ? 128 : head_dim};
}

}  // namespace

std::vector<Stack>& stacks() {
  static std::vector<Stack> all;
  return all;
}

Parameters stages_off() {
  Parameters off;
  off.reach = 1 << 30;
  off.cap = 0x1p20;
  off.slope = 0;
  return off;
}

BothPasses Site::run(const Trial& trial, const Array& d_out, Index copies) const {
  BothPasses results;
  Launches launches = launches_of([&] { results = stack.run(trial, d_out, copies); });
  if (is_reference()) return results;
  // Only huge or non-finite values may need a redo, or the general backward kernels after Hopper's.
  const auto is_tame = [](const Array& operand) {
    return std::ranges::all_of(operand.values(), [](double x) { return std::abs(x) < 1e30; });
  };
  if (!is_tame(trial.v))
    std::erase_if(launches, [](const Launch& launch) { return launch.kernel == Kernel::redo; });
  if (ran(launches, Kernel::backward, "hopper") && !(is_tame(trial.k) && is_tame(trial.v)))
    launches.erase(launch_for("nvidia", Kernel::backward, head_dim, trial.shape));
  Launches expected{launch_for(stack.target, kernel, head_dim, trial.shape)};
  if (!d_out.values().empty())
    expected.insert(launch_for(stack.target, Kernel::backward, head_dim, trial.shape));
  EXPECT_EQ(launches, expected);
  return results;
}

std::ostream& operator<<(std::ostream& stream, const Site& site) {
  return stream << site.stack.target << '_' << site.stack.element.name << '_' << site.kernel << '_'
                << site.head_dim;
}

std::vector<Site> all_sites() {
  std::vector<Site> sites;
  for (const Stack& stack : stacks())
    for (const Kernel kernel : {Kernel::prefill, Kernel::decode})
      for (const int head_dim : head_dims_of(stack.target, kernel))
        sites.push_back({stack, kernel, head_dim});
  return sites;
}

Trial SiteTest::stacked_trial(const Shape& shape) {
  Trial trial = make_trial(site.stack, shape, random);
  Parameters& on = trial.parameters;
  on.reach = static_cast<int>(shape.keys - shape.keys / 8);
  on.cap = 4;
  on.early_slope = 0x1p-8;
  on.slope = 0x1p-7;
  on.causal = true;
  on.dense_mask = [](Index i, Index j) { return (j / 48 + i / 80) % 3 != 1 || noise(i, j) > 0; };
  on.distance_bias = [](Index distance) { return noise(distance); };
  for (Item& item : trial.items) {
    item.query_offset = shape.keys - shape.queries;
    item.key_offset = 0;
  }
  return trial;
}

void SiteTest::expect_accurate_passes(const Trial& trial, Index copies) {
  SCOPED_TRACE(trial);
  const Array d_out = random.array(trial.shape.output(), element);
  const BothPasses found = site.run(trial, d_out, copies);
  EXPECT_TRUE(is_accurate(site.stack, trial, found));
  if (site.is_reference()) return;

  const Definition definition = site.stack.definition(trial);
  const Gradients precise = differentiate(trial, definition, d_out);
  const Gradients naive = differentiate(trial, definition, d_out, element);
  expect_gradient("d_q", found.d_q, precise.q, naive.q, element);
  expect_gradient("d_k", found.d_k, precise.k, naive.k, element);
  expect_gradient("d_v", found.d_v, precise.v, naive.v, element);
  expect_gradient("d_table", found.d_table, sum_by_distance(trial, precise.scores),
                  sum_by_distance(trial, naive.scores), element);
}

Array sum_by_distance(const Trial& trial, const Array& d_scores) {
  const Index least = least_distance(trial);
  Array sums({trial.shape.keys + 1 - least, 1, 1, 1});
  for_each_row(d_scores.extents(), [&](Index b, Index h, Index i) {
    const Item& item = trial.items[b];
    for (Index j = 0; j < trial.shape.keys; ++j) {
      if (const double term = d_scores(b, h, i, j); term != 0)
        sums(item.query_offset + i - item.key_offset - j - least, 0, 0) += term;
    }
  });
  return sums;
}

}  // namespace heed::test
