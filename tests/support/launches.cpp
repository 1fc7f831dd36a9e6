#include "support/launches.hpp"

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdint>
#include <optional>

namespace heed::test {
namespace {

namespace tools = Kokkos::Tools::Experimental;

/// Collects launches for as long as it lives.
class LaunchLog {
 public:
  LaunchLog() {
    current = this;
    tools::set_begin_parallel_for_callback(
        [](const char* label, std::uint32_t, std::uint64_t*) { current->add_label(label); });
  }
  ~LaunchLog() {
    tools::set_callbacks(previous_);
    current = nullptr;
  }
  LaunchLog(const LaunchLog&) = delete;
  LaunchLog& operator=(const LaunchLog&) = delete;

  void add(const Launch& launch, bool had_work) {
    if (!of_gpu_) of_gpu_.emplace();
    if (had_work) of_gpu_->insert(launch);
  }

  /// A GPU's small kernels have the labels of those that they serve, so its own record prevails.
  Launches launches() const { return of_gpu_.value_or(of_cpu_); }

  static inline LaunchLog* current = nullptr;

 private:
  void add_label(std::string_view label) {
    if (label == "heed::attention") of_cpu_.insert({Kernel::prefill, "cpu"});
    if (label == "heed::decode") of_cpu_.insert({Kernel::decode, "cpu"});
    if (label == "heed::gather") of_cpu_.insert({Kernel::gather, "cpu"});
    if (label == "heed::backward") of_cpu_.insert({Kernel::backward, "cpu"});
  }

  tools::EventSet previous_ = tools::get_callbacks();
  Launches of_cpu_;
  std::optional<Launches> of_gpu_;
};

}  // namespace

std::ostream& operator<<(std::ostream& stream, Kernel kernel) {
  constexpr const char* names[] = {"prefill", "decode", "backward", "redo", "gather"};
  return stream << names[static_cast<int>(kernel)];
}

std::ostream& operator<<(std::ostream& stream, const Launch& launch) {
  stream << launch.form << '_' << launch.kernel;
  return launch.head_dim == 0 ? stream : stream << '_' << launch.head_dim;
}

Launches launches_of(const std::function<void()>& action) {
  LaunchLog log;
  action();
  return log.launches();
}

void note_gpu_launch(const Launch& launch, bool had_work) {
  if (LaunchLog::current != nullptr) LaunchLog::current->add(launch, had_work);
}

testing::AssertionResult ran(const Launches& launches, Kernel kernel, std::string_view form) {
  const bool found = std::ranges::any_of(launches, [&](const Launch& launch) {
    return launch.kernel == kernel && (form.empty() || launch.form == form);
  });
  const bool decoded = std::ranges::count(launches, Kernel::decode, &Launch::kernel) > 0;
  if (found && !(kernel == Kernel::prefill && decoded)) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "the test is meant for " << form << (form.empty() ? "" : " ") << kernel
         << ", but the work went to " << testing::PrintToString(launches);
}

}  // namespace heed::test
