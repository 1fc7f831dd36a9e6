#include <heed/benchmark.hpp>
#include <tuple>

namespace mistakes {

using namespace heed;

template <class... Slots>
int run_float(const Slots&... slots) {
  return run_benchmarks(0, nullptr, Sweep("s", slots...).template types<float>());
}

// error: heed: Slot takes a name and then alternatives, each as Choice(name, stage).
int a_stage_with_no_name() { return run_float(Slot("mask", CausalMask()), Softmax()); }

// error: heed: a Choice is a stage, a run of stages, or a function object that makes one from a
// const Shape&.
int a_number_as_a_choice() { return run_float(Slot("mask", Choice("three", 3)), Softmax()); }

// error: heed: Values takes weights, not scores; put Softmax() in front of it.
int no_normaliser() { return run_float(CausalMask()); }

// error: heed: types takes one or more of float, double, heed::float16
int integers() { return run_benchmarks(0, nullptr, Sweep("s", Softmax()).types<int>()); }

// error: heed: head_widths takes one or more rising widths from 1 to 1024.
void falling_widths() { std::ignore = Sweep("s", Softmax()).head_widths<128, 64>(); }

}  // namespace mistakes
