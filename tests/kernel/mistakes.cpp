// Each mistake in a Variant gets one sentence.

#include <heed/detail/kernel/library.hpp>

using namespace heed;

template <const auto& Given>
struct Exported {
  static constexpr const char* name = "mistake";
  static constexpr const auto* variant = &Given;
  static constexpr bool backward = false;
  using Task = detail::exported::Attend;
  using Types = std::tuple<float>;
  using HeadDims = std::integer_sequence<int>;
};

template <const auto& Given>
const heed_kernel* exported() {
  return detail::exported::Library<Exported<Given>>::description();
}

// error: heed: a Parameter is a number, such as int or double, or a table of rank 1 to 4
constexpr Parameter<float*****> five_axes("table");

// error: heed: only a number can have a default.
constexpr Parameter<float*> defaulted("table", 0.5);

// error: heed: each Parameter needs a name of its own, other than q, k, v, out and stream.
constexpr Variant taken([](int) { return Softmax(); }, Parameter<int>("out"));

// error: heed: a Variant's function takes one argument for each Parameter
constexpr Variant too_few([] { return Softmax(); }, Parameter<int>("n"));

// error: heed: a Variant's function that takes q, k and v returns a whole pipeline
constexpr Variant unfinished([](auto q, auto k, auto) { return Scores(q, k) | Softmax(); });

// error: heed: a Variant's function returns stages
constexpr Variant expression([] { return placeholders::score * 2; });

// error: heed: Values takes weights, not scores; put Softmax() in front of it.
constexpr Variant no_softmax([] { return CausalMask(); });

// error: heed: a Variant's function takes a number in a type that cannot hold that of its Parameter
constexpr Variant swapped(
    [](int window, float cap) { return SoftCap(cap) | SlidingWindow(window) | Softmax(); },
    Parameter<float>("cap"), Parameter<int>("window"));

// error: heed: a Variant's function takes a number in a type that cannot hold that of its Parameter
constexpr Variant narrowed(
    [](auto q, auto k, auto v, auto, const int& n) {
      return Scores(q, k) | PrefixMask(n) | Softmax() | Values(v);
    },
    Parameter<double>("unused"), Parameter<std::int64_t>("n"));

// error: heed: an expression has no value until the kernel runs
constexpr Variant slips(
    [](auto slopes, auto table) {
      using namespace placeholders;
      return Bias(slopes(head) + slopes[head] + table(head, k_pos)) |
             Modify(k_pos <= q_pos ? std::exp(score) : 0) | Softmax();
    },
    Parameter<Learned<float*>>("slopes"), Parameter<float**>("table"));

// A mistake that only the compiler can explain brings no complaint about the parameters.

// error: no matching function for call to
constexpr Variant mistaken(
    [](auto x) { return Bias(std::max(placeholders::score, x)) | Softmax(); },
    Parameter<float>("x"));

const heed_kernel* const kernels[] = {
    exported<slips>(),      exported<mistaken>(),   exported<swapped>(),
    exported<narrowed>(),   exported<taken>(),      exported<too_few>(),
    exported<unfinished>(), exported<expression>(), exported<no_softmax>()};
