#include "heed/detail/mpi/group.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <exception>
#include <memory>
#include <stdexcept>
#include <string>

#include "heed/dsl/error.hpp"

namespace heed::detail::mpi {
namespace {

/// MPI returns a status only if the communicator's error handler lets it.
void expect_success(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw std::runtime_error(std::string("heed: MPI failed: ") + text.data());
}

/// A property of a call on which all ranks must agree. Every count is exact in a double.
struct CallProperty {
  const char* name;
  double value;
};

/// A polynomial hash of a View of integers, with the modulus and multiplier of std::minstd_rand. It
/// is below 2^31, and so exact in a double.
std::uint64_t checksum(const Array& values) {
  constexpr std::uint64_t prime = (std::uint64_t{1} << 31) - 1;
  constexpr std::uint64_t multiplier = 48271;
  std::uint64_t sum = 0;
  for (std::int64_t n = 0; values.is_present() && n < values.extent[3]; ++n) {
    sum = (sum * multiplier + static_cast<std::uint64_t>(values.integer(n))) % prime;
  }
  return sum;
}

auto properties_of(const Problem& problem, bool shards_queries, bool readable) {
  const auto property = [](const char* name, auto value) {
    return CallProperty{name, static_cast<double>(value)};
  };
  const auto number = [&](const char* name, const PerSequence& setting) {
    return property(name, setting.number);
  };
  const auto contents = [&](const char* name, const Array& values) {
    return property(name, readable ? checksum(values) : 0);
  };
  // 0 if not set, 1 for a number and 2 for a View.
  const auto is_set = [](const PerSequence& setting) {
    return setting.setter == nullptr ? 0 : setting.values.is_present() ? 2 : 1;
  };
  return std::array{property("the choice of run_ring", shards_queries),
                    property("the number of batch items", problem.batches()),
                    property("the number of heads", problem.heads()),
                    property("the number of heads of k", problem.kv_heads()),
                    property("the number of queries", shards_queries ? 0 : problem.queries()),
                    property("the head width of q", problem.q.extent[3]),
                    property("the head width of v", problem.v.extent[3]),
                    property("the code of the element type", problem.q.element),
                    property("the scale", problem.scale),
                    property("the choice of ragged", problem.is_ragged()),
                    property("the choice of a pointwise normaliser", problem.pointwise),
                    property("the choice of sinks", problem.sinks.is_present()),
                    property("the choice of query_offset", is_set(problem.query_offsets)),
                    property("the choice of key_offset", is_set(problem.key_offsets)),
                    property("the choice of key_starts", is_set(problem.key_starts)),
                    property("the choice of key lengths", is_set(problem.key_lengths)),
                    property("the choice of query lengths", is_set(problem.query_lengths)),
                    number("query_offset", problem.query_offsets),
                    number("key_offset", problem.key_offsets),
                    contents("the checksum of query_offset", problem.query_offsets.values),
                    contents("the checksum of key_offset", problem.key_offsets.values),
                    contents("the checksum of key_starts", problem.key_starts.values),
                    contents("the checksum of the key lengths, which count the keys of all ranks,",
                             problem.key_lengths.values),
                    contents("the checksum of the query lengths", problem.query_lengths.values),
                    contents("the checksum of the ragged starts", problem.query_starts)};
}

/// Starts a transfer in chunks of 1 GiB, as MPI counts bytes in an int.
template <class Start>
void start_in_chunks(const Array& packed, std::vector<MPI_Request>& requests, const Start& start) {
  constexpr std::int64_t max_chunk_bytes = 1 << 30;
  const std::int64_t bytes = packed.size() * packed.element_size;
  for (std::int64_t done = 0; done < bytes; done += max_chunk_bytes) {
    expect_success(start(static_cast<char*>(packed.data) + done,
                         static_cast<int>(std::min(max_chunk_bytes, bytes - done)),
                         &requests.emplace_back()));
  }
}

std::string property_text(double x) {
  const bool is_count = std::abs(x) < 0x1p53 && x == std::floor(x);
  return is_count ? concatenate({static_cast<std::int64_t>(x)}) : concatenate({x});
}

void copy_error_handler(MPI_Comm from, MPI_Comm to) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  expect_success(MPI_Comm_get_errhandler(from, &handler));
  MPI_Comm_set_errhandler(to, handler);
  MPI_Errhandler_free(&handler);
}

/// The attribute key under which a communicator holds its Group. A duplicate does not inherit the
/// attribute.
int group_key() {
  static const int key = [] {
    const auto detach = [](MPI_Comm, int, void* group, void*) {
      delete static_cast<Group*>(group);
      return MPI_SUCCESS;
    };
    int made = MPI_KEYVAL_INVALID;
    expect_success(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, detach, &made, nullptr));
    return made;
  }();
  return key;
}

}  // namespace

/// What a rank tells the others of its call: its properties, and the sizes of its shards.
struct Group::RankSummary {
  std::array<double, std::tuple_size_v<decltype(properties_of({}, false, false))>> values;
  std::int64_t queries;
  std::int64_t keys;
};

Group& Group::of(MPI_Comm communicator, const char* name) {
  int started = 0;
  MPI_Initialized(&started);
  if (started == 0) fail(name, {"MPI is not initialised; call MPI_Init_thread first"});
  if (communicator == MPI_COMM_NULL) fail(name, {"the communicator is MPI_COMM_NULL"});
  void* attached = nullptr;
  int found = 0;
  expect_success(
      MPI_Comm_get_attr(communicator, group_key(), static_cast<void*>(&attached), &found));
  if (found == 0) {
    std::unique_ptr<Group> made(new Group(communicator));
    expect_success(MPI_Comm_set_attr(communicator, group_key(), made.get()));
    attached = made.release();
  }
  Group& group = *static_cast<Group*>(attached);
  group.name_ = name;
  group.requests_.clear();  // there are some only if MPI failed in the last call
  copy_error_handler(communicator, group.communicator_);
  return group;
}

Group::Group(MPI_Comm communicator) {
  expect_success(MPI_Comm_dup(communicator, &communicator_));
  MPI_Comm_rank(communicator_, &rank_);
  MPI_Comm_size(communicator_, &size_);
  summaries_.resize(static_cast<std::size_t>(size_));
}

Group::~Group() {
  int ended = 0;
  MPI_Finalized(&ended);
  if (ended != 0) return;
  if (row_ != MPI_DATATYPE_NULL) MPI_Type_free(&row_);
  MPI_Comm_free(&communicator_);
}

void Group::locate_shards(Problem& problem, bool shards_queries, bool readable) {
  const auto properties = properties_of(problem, shards_queries, readable);
  RankSummary mine{{}, problem.queries(), problem.keys()};
  std::ranges::transform(properties, mine.values.begin(), &CallProperty::value);
  expect_success(MPI_Allgather(&mine, sizeof mine, MPI_BYTE, summaries_.data(), sizeof mine,
                               MPI_BYTE, communicator_));

  shard_starts_ = {0};
  const RankSummary& first = summaries_.front();
  for (int rank = 0; const RankSummary& summary : summaries_) {
    for (std::size_t n = 0; n < properties.size(); ++n) {
      if (summary.values[n] == first.values[n]) continue;
      fail(name_, {properties[n].name, " is ", property_text(summary.values[n]), " on rank ", rank,
                   ", expected ", property_text(first.values[n]), " as on rank 0"});
    }
    shard_starts_.push_back(shard_starts_.back() + summary.keys);
    if (shards_queries && rank < rank_) problem.shape.queries.first += summary.queries;
    if (shards_queries && rank != rank_) problem.shape.queries.total += summary.queries;
    ++rank;
  }
  problem.shape.keys = {keys_of(rank_).begin, mine.keys, shard_starts_.back()};
}

Range Group::keys_of(int rank) const {
  const auto index = static_cast<std::size_t>(rank);
  return {shard_starts_[index], shard_starts_[index + 1]};
}

void Group::try_on_all(FunctionRef<void()> action) const {
  struct Failure {
    bool is_refusal = false;
    std::array<char, 1024> message{};
  } failure;
  int first = size_;
  try {
    action();
  } catch (const std::exception& error) {
    first = rank_;
    failure.is_refusal = dynamic_cast<const Error*>(&error) != nullptr;
    std::string(error.what()).copy(failure.message.data(), failure.message.size() - 1);
  }
  expect_success(MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, communicator_));
  if (first == size_) return;
  expect_success(MPI_Bcast(&failure, sizeof failure, MPI_BYTE, first, communicator_));
  const std::string message = concatenate({failure.message.data(), ", on rank ", first});
  if (failure.is_refusal) throw Error(message);
  throw std::runtime_error(message);
}

std::vector<char> Group::exchange(const std::vector<char>& flags) const {
  std::vector<char> theirs(flags.size());
  expect_success(
      MPI_Alltoall(flags.data(), 1, MPI_CHAR, theirs.data(), 1, MPI_CHAR, communicator_));
  return theirs;
}

void Group::gather(void* all, std::int64_t rows, std::int64_t row_bytes) {
  if (rows == 0) return;
  if (row_bytes != row_bytes_) {
    row_bytes_ = 0;
    if (row_ != MPI_DATATYPE_NULL) MPI_Type_free(&row_);
    expect_success(MPI_Type_contiguous(static_cast<int>(row_bytes), MPI_BYTE, &row_));
    expect_success(MPI_Type_commit(&row_));
    row_bytes_ = row_bytes;
  }
  expect_success(
      MPI_Allgather(MPI_IN_PLACE, 0, row_, all, static_cast<int>(rows), row_, communicator_));
}

void Group::start_send(const Array& packed, int to) {
  start_in_chunks(packed, requests_, [&](void* data, int bytes, MPI_Request* request) {
    return MPI_Isend(data, bytes, MPI_BYTE, to, 0, communicator_, request);
  });
}

void Group::start_receive(const Array& packed, int from) {
  start_in_chunks(packed, requests_, [&](void* data, int bytes, MPI_Request* request) {
    return MPI_Irecv(data, bytes, MPI_BYTE, from, 0, communicator_, request);
  });
}

void Group::make_progress() {
  // This runs within a kernel, and so must not throw. Unlike MPI_Test, MPI_Request_get_status
  // leaves any failure for the wait.
  int done = 0;
  for (const MPI_Request& request : requests_)
    MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
}

void Group::await_transfers() {
  expect_success(
      MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE));
  requests_.clear();
}

}  // namespace heed::detail::mpi
