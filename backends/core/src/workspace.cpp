#include "heed/workspace.hpp"

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>

#include "heed/detail/core/launch/capture.hpp"

std::size_t heed::Workspace::bytes() const {
  std::size_t total = 0;
  for (const Block& block : blocks_) total += block.bytes;
  return total;
}

namespace heed::detail {
namespace {

/// The workspaces that Heed keeps. An instance gets a second only if two threads use it at once,
/// or two instances share an id, as the partitions of a host space may.
struct Kept {
  struct Entry {
    std::uint32_t instance = 0;
    bool lent = false;
    Workspace workspace;
  };

  std::mutex mutex;
  std::list<Entry> entries;
};

Kept& kept() {
  // Never destroyed: a static ScopeGuard may finalise Kokkos after other statics have gone.
  static Kept* const all = [] {
    Kokkos::push_finalize_hook([] { kept().entries.clear(); });
    return new Kept;
  }();
  return *all;
}

}  // namespace

void keep_workspaces_until_finalize() { kept(); }

Workspace& WorkspaceLease::workspace(std::uint32_t instance) {
  if (source_.workspace != nullptr) return *source_.workspace;
  auto& [mutex, entries] = kept();
  const std::scoped_lock lock(mutex);
  auto entry = std::ranges::find_if(
      entries, [&](const Kept::Entry& e) { return e.instance == instance && !e.lent; });
  if (entry == entries.end()) entry = entries.emplace(entries.end());
  entry->instance = instance;
  entry->lent = true;
  source_.workspace = &entry->workspace;
  borrowed_ = true;
  return entry->workspace;
}

void* WorkspaceLease::take_bytes(std::uint32_t instance, std::size_t bytes,
                                 const MemorySpace& memory) {
  const std::size_t request = taken_++;
  if (bytes == 0) return nullptr;
  if (source_.allocate) return source_.allocate(bytes);

  std::vector<Workspace::Block>& blocks = workspace(instance).blocks_;
  const auto serves = [&](const Workspace::Block& block) {
    return block.request == request && block.memory_space == memory.name;
  };
  const auto newest = std::find_if(blocks.rbegin(), blocks.rend(), serves);
  const std::size_t room = newest != blocks.rend() ? newest->bytes : 0;
  if (bytes <= room) return newest->memory.get();

  // At least doubling, so that a cache that grows by a token at a time seldom allocates, and so
  // that all the outgrown blocks together are smaller than the newest.
  const std::size_t size = std::max(bytes, 2 * room);
  [[maybe_unused]] const RelaxedCapture relaxed;
  Workspace::Block grown{request,
                         memory.name,
                         size,
                         {memory.allocate(size),
                          [release = memory.release, size](void* data) { release(data, size); }}};
  if (memory.frees_outgrown) std::erase_if(blocks, serves);
  return blocks.emplace_back(std::move(grown)).memory.get();
}

void WorkspaceLease::throw_fault_of(std::uint32_t instance) const {
  if (source_.faults != nullptr) return;
  if (source_.workspace != nullptr) source_.workspace->faults_.throw_if_reported();
  auto& [mutex, entries] = kept();
  const std::scoped_lock lock(mutex);
  for (Kept::Entry& entry : entries) {
    if (entry.instance == instance && !entry.lent) entry.workspace.faults_.throw_if_reported();
  }
}

WorkspaceLease::~WorkspaceLease() {
  if (!borrowed_) return;
  auto& [mutex, entries] = kept();
  const std::scoped_lock lock(mutex);
  for (Kept::Entry& entry : entries) {
    if (&entry.workspace == source_.workspace) entry.lent = false;
  }
}

}  // namespace heed::detail
