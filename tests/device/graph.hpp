#pragma once

// Stream capture into a CUDA or HIP graph. Without a GPU, a replay makes the calls again, which
// leaves only the tests' own logic to be checked.

#include <Kokkos_Core.hpp>
#include <functional>
#include <stdexcept>
#include <utility>

#if defined(KOKKOS_ENABLE_CUDA)
#define HEED_TEST_API(name) cuda##name
#elif defined(KOKKOS_ENABLE_HIP)
#define HEED_TEST_API(name) hip##name
#endif

namespace heed::test {

class Graph {
 public:
  using Space = Kokkos::DefaultExecutionSpace;

  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

#if defined(HEED_TEST_API)
  /// Captures what `enqueue` puts on an instance that has a stream of its own. In this mode, any
  /// wait or allocation that a graph could not repeat is an error.
  Graph(const Space& space, const std::function<void()>& enqueue) : space_(space) {
    check(HEED_TEST_API(StreamBeginCapture)(stream(), HEED_TEST_API(StreamCaptureModeGlobal)));
    HEED_TEST_API(Graph_t) graph = nullptr;
    try {
      enqueue();
    } catch (...) {
      static_cast<void>(HEED_TEST_API(StreamEndCapture)(stream(), &graph));
      throw;
    }
    check(HEED_TEST_API(StreamEndCapture)(stream(), &graph));
    check(HEED_TEST_API(GraphInstantiateWithFlags)(&executable_, graph, 0));
    check(HEED_TEST_API(GraphDestroy)(graph));
  }
  ~Graph() { static_cast<void>(HEED_TEST_API(GraphExecDestroy)(executable_)); }

  void replay() const {
    check(HEED_TEST_API(GraphLaunch)(executable_, stream()));
    space_.fence();
  }

 private:
  static void check(HEED_TEST_API(Error_t) status) {
    if (status != HEED_TEST_API(Success))
      throw std::runtime_error(HEED_TEST_API(GetErrorString)(status));
  }
  HEED_TEST_API(Stream_t) stream() const { return space_.HEED_TEST_API(_stream)(); }

  HEED_TEST_API(GraphExec_t) executable_ = nullptr;
#else
  Graph(const Space& space, std::function<void()> enqueue)
      : enqueue_(std::move(enqueue)), space_(space) {}
  ~Graph() = default;

  void replay() const {
    enqueue_();
    space_.fence();
  }

 private:
  std::function<void()> enqueue_;
#endif

  Space space_;
};

}  // namespace heed::test
