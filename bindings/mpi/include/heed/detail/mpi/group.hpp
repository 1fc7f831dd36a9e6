#pragma once

// All of Heed's MPI calls. This code is the same for every pipeline, and is compiled once.

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"

namespace heed::detail::mpi {

/// The ranks of a caller's communicator, on a duplicate of it. A member function is collective only
/// if its comment says so.
class Group {
 public:
  /// Collective. The group stays attached to the communicator until that is freed, so a later call
  /// allocates nothing. `name` is the call's, for errors.
  static Group& of(MPI_Comm communicator, const char* name);

  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Collective. Sets the problem's row windows: where this rank's keys, and its queries if those
  /// are sharded, lie among those of all ranks. Every rank throws Error if any two describe
  /// different calls.
  void locate_shards(Problem& problem, bool shards_queries, bool readable);

  /// The rows of a rank's keys in the whole sequence.
  Range keys_of(int rank) const;

  /// Collective. Runs `action`. If it throws on any rank, all ranks throw the error of the lowest
  /// such rank.
  void try_on_all(FunctionRef<void()> action) const;

  /// Collective, an all-to-all. Takes a flag for each rank, and returns each rank's flag for this
  /// one.
  std::vector<char> exchange(const std::vector<char>& flags) const;

  /// Collective, an in-place all-gather. Each rank has filled in its own `rows` rows of `all`.
  void gather(void* all, std::int64_t rows, std::int64_t row_bytes);

  void start_send(const Array& packed, int to);
  void start_receive(const Array& packed, int from);

  /// Polls the transfers, as most MPI libraries move a message only while they are being called.
  void make_progress();
  void await_transfers();

 private:
  struct RankSummary;
  explicit Group(MPI_Comm communicator);

  const char* name_ = nullptr;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  MPI_Datatype row_ = MPI_DATATYPE_NULL;
  std::int64_t row_bytes_ = 0;
  std::vector<RankSummary> summaries_;  ///< one for each rank
  std::vector<std::int64_t> shard_starts_;
  std::vector<MPI_Request> requests_;
};

}  // namespace heed::detail::mpi
