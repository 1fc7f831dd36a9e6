#include "backend/trial.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace heed::test {
namespace {

/// A size at or beside a multiple of a vector (8 or 16), of a tile's queries (24 or 48) or of its
/// keys (64 or 128). A few exceed one task.
Index size_near_an_edge(Random& random) {
  const Index edge = random.pick({2, 4, 8, 16, 24, 48, 64, 72, 96, 128, 128, 192, 256, 384, 432});
  return edge + random.between(-1, 1);
}

Index random_width(Random& random) {
  return random.pick({1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 32, 33, 64, 80});
}

Shape draw_shape(Random& random) {
  Shape shape;
  shape.batch = random.between(1, 3);
  shape.kv_heads = random.between(1, 3);
  shape.heads = shape.kv_heads * random.pick({1, 1, 2, 3});
  shape.keys = size_near_an_edge(random);
  shape.queries = random.pick<Index>({1, shape.keys, size_near_an_edge(random),  //
                                      size_near_an_edge(random), size_near_an_edge(random)});
  shape.width = random_width(random);
  shape.value_width = random.one_in(2) ? shape.width : random_width(random);
  return shape;
}

/// Draws until the oracle's work is a few milliseconds.
Shape random_shape(Random& random) {
  while (true) {
    const Shape shape = draw_shape(random);
    const Index pairs = shape.batch * shape.heads * shape.queries * shape.keys;
    if (pairs * (32 + shape.width + shape.value_width) < 10'000'000) return shape;
  }
}

Index random_length(Index capacity, Random& random) {
  return std::min(capacity, random.pick<Index>({capacity, capacity, size_near_an_edge(random),
                                                random.between(0, capacity)}));
}

Item random_item(const Shape& shape, Random& random) {
  Item item;
  item.query_length = random_length(shape.queries, random);
  item.key_length = random_length(shape.keys, random);
  item.key_start = random.one_in(3) ? random.between(0, item.key_length) : 0;
  item.key_offset = random.one_in(2) ? random.between(0, 200) : 0;
  const Index last = item.key_offset + item.key_length - item.query_length;
  item.query_offset =
      std::max<Index>(0, random.pick({last, last, item.key_offset, random.between(0, 300)}));
  return item;
}

Layout random_layout(Random& random) {
  Layout layout;
  // Half keep the features contiguous, as most real tensors do.
  const int first_moved = random.pick({0, 1});
  for (int n = first_moved; n < 3; ++n)
    std::swap(layout.order[n], layout.order[random.between(n, 3)]);
  layout.step = random.pick({1, 1, 1, 2, 3});
  layout.padding = random.pick({0, 0, 1, 5});
  layout.lead = random.pick({0, 0, 1, 3});
  return layout;
}

Parameters random_parameters(Random& random) {
  Parameters parameters;
  parameters.reach = size_near_an_edge(random) / random.pick({1, 1, 3}) + 1;
  parameters.cap = random.pick({0.5, 2.0, 30.0});
  parameters.slope = random.pick({0.01, 0.1, 0.7});
  // Blocks that are empty, full or speckled, so that tiles of all three kinds occur. The first is
  // speckled, as a small trial has no other.
  parameters.dense_mask = [block = parameters.reach](Index row, Index column) {
    const double kind = std::max(row, column) < block ? 0 : noise(row / block, column / block);
    return kind > 0.5 || (kind > -0.5 && noise(column, row) > 0);
  };
  parameters.dense_bias = noise;
  return parameters;
}

}  // namespace

Index Trial::position_end() const {
  Index end = 0;
  for (const Item& item : items)
    end = std::max({end, item.query_offset + shape.queries, item.key_offset + shape.keys});
  return end;
}

std::ostream& operator<<(std::ostream& stream, const Trial& trial) {
  const Shape& shape = trial.shape;
  stream << "\n  batch " << shape.batch << ", heads " << shape.heads << " on " << shape.kv_heads
         << ", " << shape.queries << " queries, " << shape.keys << " keys, widths " << shape.width
         << " and " << shape.value_width << ", scale " << trial.scale << "\n  reach "
         << trial.parameters.reach << ", cap " << trial.parameters.cap << ", slope "
         << trial.parameters.slope << ", " << trial.threads << " threads";
  for (const Item& item : trial.items)
    stream << "\n  queries [0, " << item.query_length << ") + " << item.query_offset << ", keys ["
           << item.key_start << ", " << item.key_length << ") + " << item.key_offset;
  const Layouts& layouts = trial.layouts;
  return stream << "\n  q: " << layouts.q << "\n  k: " << layouts.k
                << "\n  scores: " << layouts.scores << "\n  v: " << layouts.v
                << "\n  out: " << layouts.out << "\n  lse: " << layouts.lse;
}

std::string Subject::name() const {
  std::string text(backend);
  text.append("_").append(variant).append("_").append(element.name);
  if (source == Source::given) text += "_given";
  if (stop == Stop::scores) text += "_to_scores";
  if (stop == Stop::weights) text += "_to_weights";
  if (out != element) text.append("_into_").append(out.name);
  if (in_pairs) text += "_in_pairs";
  return text;
}

Result Subject::run_in(Kernel kernel, const Trial& trial) const {
  Result result;
  const Launches launches = launches_of([&] { result = run(trial); });
  // The reference has one path, as have given scores that stop at scores.
  if (backend == "reference" || (source == Source::given && stop == Stop::scores)) return result;
  if (source == Source::given || stop != Stop::output) kernel = Kernel::prefill;
  if (gathers) kernel = Kernel::gather;
  // Wider heads may go to another form.
  const bool is_narrow = std::max(trial.shape.width, trial.shape.value_width) <= 64;
  EXPECT_TRUE(ran(launches, kernel, is_narrow ? mma_on(backend, kernel) : "")) << trial;
  return result;
}

std::ostream& operator<<(std::ostream& stream, const Subject& subject) {
  return stream << subject.name();
}

Random random_for_this_test() {
  return Random(testing::UnitTest::GetInstance()->current_test_info()->name() +
                std::to_string(GTEST_FLAG_GET(random_seed)));
}

Trial make_trial(const Form& form, Shape shape, Random& random) {
  if (form.stop != Stop::output) shape.value_width = 0;
  Trial trial;
  trial.shape = shape;
  trial.source = form.source;
  if (form.source == Source::given) {
    trial.scores = random.array(shape.scores(), form.element, 4);
  } else {
    trial.q = random.array(shape.q(), form.element, 2);
    trial.k = random.array(shape.k(), form.element, 2);
    trial.scale = 1 / std::sqrt(std::max<Index>(shape.width, 1));
  }
  trial.v = random.array(shape.v(), form.element);
  const Index end = std::max(shape.queries, shape.keys);
  trial.items.assign(shape.batch, {.query_offset = end - shape.queries,
                                   .key_offset = end - shape.keys,
                                   .query_length = shape.queries,
                                   .key_length = shape.keys});
  trial.parameters = random_parameters(random);
  return trial;
}

Trial random_trial(const Form& form, Random& random) {
  Trial trial = make_trial(form, random_shape(random), random);
  trial.scale *= random.pick({1.0, 1.0, 1.0, 0.3, 2.0, -1.0});
  if (!random.one_in(3))
    for (Item& item : trial.items) item = random_item(trial.shape, random);
  auto& [q, k, scores, v, out, lse] = trial.layouts;
  for (Layout* layout : {&q, &k, &scores, &v, &out, &lse})
    if (random.one_in(2)) *layout = random_layout(random);
  return trial;
}

}  // namespace heed::test
