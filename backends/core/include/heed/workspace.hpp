#pragma once

#include <Kokkos_Core.hpp>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "heed/detail/core/device_fault.hpp"
#include "heed/detail/core/launch/parallel_for.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"

namespace heed {
namespace detail {
class WorkspaceLease;
}  // namespace detail

/// Memory that `run` needs beyond each thread's scratch, such as summaries of the long tables that
/// a mask reads. It grows on demand, which may fence, and holds no result from one call to the
/// next. It is in use until the enqueued work ends, so fence before passing it to another instance.
/// A captured graph stays valid for as long as its workspace lives. Like a View it must be
/// destroyed before Kokkos is finalised.
class Workspace {
 public:
  Workspace() = default;
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  Workspace(Workspace&&) = default;
  Workspace& operator=(Workspace&&) = default;
  ~Workspace() = default;

  /// The size of its allocations.
  [[nodiscard]] std::size_t bytes() const;

 private:
  friend class detail::WorkspaceLease;

  struct Block {
    std::size_t request = 0;  ///< which of a call's requests it serves
    std::string_view memory_space;
    std::size_t bytes = 0;
    std::shared_ptr<void> memory;
  };

  std::vector<Block> blocks_;  ///< one that is outgrown stands before its successor
  detail::FaultLog faults_;
};

namespace detail {

/// Where a call gets its memory, and where its kernels report faults.
struct WorkspaceSource {
  WorkspaceSource(Workspace* own = nullptr) : workspace(own) {}

  Workspace* workspace;  ///< null for the one that Heed keeps for the instance
  /// If set, all memory comes from this function, which throws if it cannot allocate.
  FunctionRef<void*(std::size_t)> allocate;
  /// If set, faults go to this slot, and its owner must throw them.
  FaultSlot* faults = nullptr;
};

/// Adds the hook that frees the workspaces which Heed keeps, unless a call has added it already.
/// Kokkos runs its hooks in reverse, so one that waits for calls in progress must be added after
/// this.
void keep_workspaces_until_finalize();

/// One call's use of a workspace.
class WorkspaceLease {
 public:
  explicit WorkspaceLease(const WorkspaceSource& source) : source_(source) {}
  WorkspaceLease(const WorkspaceLease&) = delete;
  WorkspaceLease& operator=(const WorkspaceLease&) = delete;
  ~WorkspaceLease();

  /// Room for `count` values, not initialised, for as long as the lease lasts. A call's n-th
  /// request gets the workspace's n-th block.
  template <class T, class Space>
  T* take(const Space& space, std::int64_t count) {
    using Memory = typename Space::memory_space;
    // Raw memory, since a View would add to the compile time of every file with a pipeline.
    const auto allocate = [&](std::size_t size) { return Memory().allocate(space, label, size); };
    const auto release = [](void* data, std::size_t size) {
      Memory().deallocate(label, data, size);
    };
    // Work that a device has enqueued or captured may still use an outgrown block. Freeing one also
    // fences, which would never end inside a Kokkos kernel.
    const bool frees = std::same_as<Memory, Kokkos::HostSpace> && can_start_threads(space);
    return static_cast<T*>(take_bytes(instance_of(space),
                                      static_cast<std::size_t>(count) * sizeof(T),
                                      {Memory::name(), frees, allocate, release}));
  }

  /// Where the call's kernels report a fault.
  template <class Space>
  FaultSlot* fault_slot(const Space& space) {
    return source_.faults != nullptr ? source_.faults
                                     : workspace(instance_of(space)).faults_.slot();
  }

  /// Throws Error if a kernel of an earlier call has reported a fault, to this workspace or to one
  /// that Heed keeps for the instance. It does not wait for them.
  template <class Space>
  void throw_earlier_fault(const Space& space) const {
    throw_fault_of(instance_of(space));
  }

 private:
  static constexpr const char* label = "heed::workspace";

  struct MemorySpace {
    std::string_view name;
    bool frees_outgrown;
    FunctionRef<void*(std::size_t)> allocate;
    void (*release)(void*, std::size_t);
  };

  template <class Space>
  static std::uint32_t instance_of(const Space& space) {
    return Kokkos::Tools::Experimental::device_id(space);
  }

  void* take_bytes(std::uint32_t instance, std::size_t bytes, const MemorySpace& memory);
  Workspace& workspace(std::uint32_t instance);
  void throw_fault_of(std::uint32_t instance) const;

  WorkspaceSource source_;
  bool borrowed_ = false;
  std::size_t taken_ = 0;
};

}  // namespace detail

/// Waits for the work of an instance, and throws Error if a GPU found a bad value in any of it: a
/// length, offset, page number or index out of range, or an integer that overflowed. Without this,
/// a later call throws that Error. On a CPU the faulty call itself throws.
template <class Space = Kokkos::DefaultExecutionSpace>
  requires Kokkos::is_execution_space_v<Space>
void check_faults(const Space& space = {}) {
  space.fence("heed::check_faults");
  detail::WorkspaceLease(nullptr).throw_earlier_fault(space);
}

/// Also for the calls that were given this workspace.
template <class Space>
  requires Kokkos::is_execution_space_v<Space>
void check_faults(const Space& space, Workspace& workspace) {
  space.fence("heed::check_faults");
  detail::WorkspaceLease(&workspace).throw_earlier_fault(space);
}

}  // namespace heed
