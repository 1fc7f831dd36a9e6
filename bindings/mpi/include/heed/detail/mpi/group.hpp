#pragma once

// All that Heed says through MPI. It knows no pipeline.

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"

namespace heed::detail::mpi {

/// The ranks of a caller's communicator, on one of their own. Those of its functions that say so
/// are collective.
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

  /// Collective. Tells the problem where its shards stand. Every rank throws Error if any two
  /// disagree.
  void place(Problem& problem, bool shards_queries, bool readable);

  /// A rank's keys, among those of all.
  Range keys_of(int rank) const;

  /// Collective. If `action` throws on any rank, all throw what it did on the first.
  void agree(FunctionRef<void()> action) const;

  /// Collective. Given a flag for each rank, it returns each rank's flag for this one.
  std::vector<char> exchange(const std::vector<char>& flags) const;

  /// Collective. Each rank has filled in its own `rows` rows of `all`.
  void gather(void* all, std::int64_t rows, std::int64_t row_bytes);

  void start_send(const Array& packed, int to);
  void start_receive(const Array& packed, int from);

  /// Most MPIs move a message only while they are called.
  void make_progress();
  void await_transfers();

 private:
  struct Statement;
  explicit Group(MPI_Comm communicator);

  const char* name_ = nullptr;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  MPI_Datatype row_ = MPI_DATATYPE_NULL;
  std::int64_t row_bytes_ = 0;
  std::vector<Statement> statements_;  ///< one for each rank
  std::vector<std::int64_t> key_starts_;
  std::vector<MPI_Request> requests_;
};

}  // namespace heed::detail::mpi
