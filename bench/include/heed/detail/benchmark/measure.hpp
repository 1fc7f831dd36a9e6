#pragma once

// Times a call alternately with its baseline, so that both see the same state of the machine.

#include <benchmark/benchmark.h>

#include <functional>
#include <memory>

#include "heed/detail/benchmark/operands.hpp"
#include "heed/detail/benchmark/options.hpp"
#include "heed/detail/reference/tiles/statistics.hpp"
#include "heed/detail/reference/verify/verification.hpp"

namespace heed::detail::bench {

/// What a row times: a pipeline on its operands, without its type.
class Subject {
 public:
  explicit Subject(const Operands& its_operands);
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  virtual ~Subject();

  virtual void call() const = 0;
  virtual Verdict verdict() const = 0;  ///< checks the output of the last call

  Operands operands;
};

/// A Subject that can also count its tiles and run unfused, for `in_full`.
class FullSubject : public Subject {
 public:
  using Subject::Subject;

  virtual TileCounts counts() const = 0;
  virtual void call_unfused(const Intermediates& intermediates) const = 0;
};

/// Throws std::runtime_error with the verdict's message, if the verdict is false. The functions
/// below that check a subject throw in the same way.
void throw_if_wrong(const Verdict& verdict);

/// The loop of a benchmark that is ready to run. Google Benchmark's own time is the mean of the
/// calls, and the counters use the best.
using Timing = std::function<void(::benchmark::State&)>;

/// Checks the subject. Its timing reports the rate of useful flops, the share of peak, the share of
/// tiles skipped, and the speed-up over the same stages unfused.
Timing in_full(const std::shared_ptr<const FullSubject>& subject, const Options& options);

/// The work of a forward pass: two matrix products, at a multiply and an add for each kept pair and
/// feature.
double useful_flops(const TileCounts& counts, const Shape& shape);

/// Reports the rate of a call that does `flops` on operands of type `element`, and its share of
/// that type's peak. With a baseline, this and the next two also report what `against` does.
Timing as_flops(const std::function<void()>& call, Element element, double flops,
                const Options& options, const std::function<void()>& baseline = {});

/// Checks a subject, and reports its rate and share of peak.
Timing as_flops(const std::shared_ptr<const Subject>& subject, double flops, const Options& options,
                const std::shared_ptr<const Subject>& baseline = {});

/// Checks the subject. Its timing reports the rate at which K and V are read, and on a CPU the
/// share that this is of the rate of a sum over an array far larger than the caches.
Timing as_reads(const std::shared_ptr<const Subject>& subject,
                const std::shared_ptr<const Subject>& baseline = {});

/// Reports a call's time as a multiple of the baseline's.
Timing against(const std::function<void()>& call, const std::function<void()>& baseline);

/// Checks both subjects, and reports the first's time as a multiple of the baseline's.
Timing against(const std::shared_ptr<const Subject>& subject,
               const std::shared_ptr<const Subject>& baseline);

}  // namespace heed::detail::bench
