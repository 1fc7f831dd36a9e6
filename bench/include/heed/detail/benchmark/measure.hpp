#pragma once

// Times a call in turn with what it is held against, so that both see the same machine.

#include <benchmark/benchmark.h>

#include <functional>
#include <memory>

#include "heed/detail/benchmark/operands.hpp"
#include "heed/detail/benchmark/options.hpp"
#include "heed/detail/reference/tiles/statistics.hpp"
#include "heed/detail/reference/verify/verification.hpp"

namespace heed::detail::bench {

/// A pipeline on its operands.
class Subject {
 public:
  explicit Subject(const Operands& given);
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  virtual ~Subject();

  virtual void call() const = 0;
  virtual Verdict verdict() const = 0;  ///< on what the last call wrote

  Operands operands;
};

/// One that can also give all the figures of a row.
class FullSubject : public Subject {
 public:
  using Subject::Subject;

  virtual TileCounts counts() const = 0;
  virtual void call_unfused(const Intermediates& between) const = 0;
};

/// Throws std::runtime_error, with its message, if the verdict is bad. So do the functions below
/// that check a subject.
void insist_on(const Verdict& verdict);

/// The loop of a benchmark that is ready to run. Google Benchmark's own time is the mean of the
/// calls, and the counters use the best.
using Timing = std::function<void(::benchmark::State&)>;

/// Checks the subject. Its timing reports the rate of useful flops, the share of peak, the share of
/// tiles skipped, and the speed-up over the same stages unfused.
Timing in_full(const std::shared_ptr<const FullSubject>& subject, const Options& options);

/// Reports the rate of a call that does `flops` in the usual type, and the share of peak.
Timing as_flops(const std::function<void()>& call, double flops, const Options& options);

/// The same for a subject, which it checks.
Timing as_flops(const std::shared_ptr<const Subject>& subject, double flops,
                const Options& options);

/// Checks the subject. Its timing reports the rate at which K and V are read, and on a CPU the
/// share that this is of the rate of a sum over an array far larger than the caches.
Timing as_reads(const std::shared_ptr<const Subject>& subject);

/// Reports a call's time as a multiple of the baseline's.
Timing against(const std::function<void()>& call, const std::function<void()>& baseline);

/// The same for two subjects, both of which it checks.
Timing against(const std::shared_ptr<const Subject>& subject,
               const std::shared_ptr<const Subject>& baseline);

}  // namespace heed::detail::bench
