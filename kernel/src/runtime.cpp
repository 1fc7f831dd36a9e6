#include "heed/kernel/runtime.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <future>
#include <map>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

#include "device.hpp"

// One mutex for the process, though each library holds this file and may be loaded with RTLD_LOCAL:
// the loader gives all of them the same "unique" symbol, which C++ has no way to ask for. Libraries
// that share a Kokkos hold it to start that, to add to it, and to stop it.
asm(R"(
  .pushsection .bss
  .globl heed_process_mutex_v1
  .type heed_process_mutex_v1, %gnu_unique_object
  .size heed_process_mutex_v1, 64
  .balign 64
heed_process_mutex_v1:
  .zero 64
  .popsection
)");
static_assert(sizeof(std::mutex) <= 64);
extern "C" [[gnu::visibility("default")]] std::mutex heed_process_mutex_v1;

namespace heed::detail::exported {
namespace {

/// Within the caller's parallel region Kokkos would abort, so `task` gets a thread of its own.
void outside_openmp(FunctionRef<void()> task) {
#if defined(KOKKOS_ENABLE_OPENMP)
  if (omp_get_level() > 0) return std::async(std::launch::async, task).get();
#endif
  task();
}

void start_kokkos(int device) {
  // Kokkos would warn of OpenMP settings, which are the host program's affair.
  auto settings = Kokkos::InitializationSettings().set_disable_warnings(true);
  if (device_type != kDLCPU) settings.set_device_id(device);
  outside_openmp([&] { Kokkos::initialize(settings); });

  static const pid_t starter = getpid();
  // Registered now, it runs before the destructors of Kokkos and of a GPU's runtime.
  std::atexit([] {
    if (getpid() != starter) return;  // a forked child has neither the threads nor the device
    const std::scoped_lock lock(heed_process_mutex_v1);
    if (!Kokkos::is_finalized()) outside_openmp([] { Kokkos::finalize(); });
  });
}

/// What one library keeps. Its mutex is taken after the process's, never before.
class Runtime {
 public:
  void run(const char* kernel, int device, void* stream, Work work) {
    const CurrentDevice current(device);
    const Key key{stream, differs_by_thread(stream) ? std::this_thread::get_id() : Thread{}};
    std::unique_lock lock(mutex_);
    auto found = lanes_.find(key);
    if (found == lanes_.end() && !closed_) {
      lock.unlock();
      const std::scoped_lock process(heed_process_mutex_v1);
      lock.lock();
      open(device);
      check(kernel, device);
      found = lanes_.find(key);
      if (found == lanes_.end()) {
        found = lanes_.emplace(key, Lane{instance_on(kernel, stream), {}}).first;
      }
    }
    check(kernel, device);
    work(found->second.space, found->second.workspace);
    check_launch();
  }

 private:
  using Thread = std::thread::id;
  using Key = std::pair<void*, Thread>;

  struct Lane {
    Space space;
    Workspace workspace;
  };

  void open(int device) {
    if (Kokkos::is_finalized()) closed_ = true;
    if (opened_ || closed_) return;
    if (!Kokkos::is_initialized()) start_kokkos(device);
    Kokkos::push_finalize_hook([this] { close(); });
    device_ = device_of_kokkos();
    opened_ = true;
  }

  void check(const char* kernel, int device) const {
    if (closed_) throw std::runtime_error("heed: Kokkos has been finalised");
    if (device == device_) return;
    fail(kernel, {"q is on device ", device, ", expected ", device_, ", on which Kokkos started"});
  }

  /// Waits for a call in progress, and turns away the rest.
  void close() {
    closed_ = true;
    const std::scoped_lock lock(mutex_);
    for (auto& [key, lane] : lanes_) lane.workspace = {};
    // A GPU's instance would fence its stream, which the caller may have destroyed by now.
    if (device_type == kDLCPU) lanes_.clear();
  }

  std::mutex mutex_;
  std::map<Key, Lane> lanes_;
  std::atomic<bool> closed_ = false;
  bool opened_ = false;
  int device_ = 0;
};

}  // namespace

void run_on_stream(const char* kernel, int device, void* stream, Work work) {
  static Runtime* const runtime = new Runtime;  // never destroyed, as Kokkos's hook refers to it
  const auto call = [&] { runtime->run(kernel, device, stream, work); };
  if (device_type == kDLCPU) {
    outside_openmp(call);
  } else {
    call();
  }
}

}  // namespace heed::detail::exported
