#include "backward/model.hpp"

#include <algorithm>

namespace heed::test {

std::vector<double> Model::gradients(std::size_t back_end, int variety) {
  for (const Learned& tensor : tensors) std::ranges::fill(tensor.gradient, not_a_number);
  forward();
  launches_ = launches_of([&] { backwards[back_end].second(variety); });
  std::vector<double> all;
  for (const Learned& tensor : tensors)
    all.insert(all.end(), tensor.gradient.begin(), tensor.gradient.end());
  return all;
}

/// The terms of the loss. What is -inf is constant.
std::vector<double> Model::results() {
  forward();
  std::vector<double> terms;
  const auto add = [&](const auto& x, const auto& factors) {
    for (std::size_t n = 0; n < x.size(); ++n)
      terms.push_back(x.data()[n] == -infinity ? 0 : x.data()[n] * factors.data()[n]);
  };
  add(out, d_out);
  if (has_lse()) add(lse, d_lse);
  return terms;
}

void Model::expect_differences() {
  constexpr double step = 1e-6;
  std::vector<std::vector<double>> found;
  for (std::size_t n = 0; n < backwards.size(); ++n) {
    found.push_back(gradients(n, 1));
    if (shape.batch * shape.queries * shape.keys * shape.width * shape.value_width > 0) {
      EXPECT_TRUE(ran(launches_, Kernel::backward, backwards[n].first));
    }
    EXPECT_TRUE(same_bits(gradients(n, 2), found.back())) << backwards[n].first;
  }
  EXPECT_TRUE(same_bits(gradients(0, 0), found.front()));

  for (std::size_t first = 0; const Learned& tensor : tensors) {
    const std::vector<double> saved(tensor.values.begin(), tensor.values.end());
    std::vector<double> direction(saved.size());
    std::ranges::generate(direction, [&] { return random_.real(); });
    const auto at = [&](double distance) {
      for (std::size_t n = 0; n < saved.size(); ++n)
        tensor.values[n] = saved[n] + distance * direction[n];
      return results();
    };
    const std::vector<double> ahead = at(step);
    const std::vector<double> behind = at(-step);
    std::ranges::copy(saved, tensor.values.begin());
    double expected = 0;
    for (std::size_t n = 0; n < ahead.size(); ++n) expected += (ahead[n] - behind[n]) / (2 * step);
    for (std::size_t back_end = 0; back_end < found.size(); ++back_end) {
      double slope = 0;
      for (std::size_t n = 0; n < saved.size(); ++n)
        slope += found[back_end][first + n] * direction[n];
      EXPECT_NEAR(slope, expected, 1e-6 * (1 + std::abs(expected)))
          << tensor.name << " on " << backwards[back_end].first;
    }
    first += saved.size();
  }
}

}  // namespace heed::test
