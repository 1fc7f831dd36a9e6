#pragma once

#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <string>

namespace heed::detail::bench {

/// Says on stderr how far a run of several rows has come. A terminal gets one line, which is wiped
/// before results are printed; anything else gets a line for each row.
class Progress {
 public:
  explicit Progress(std::size_t rows) : rows_(rows) {}

  void begin_row(const std::string& name) {
    line_ = "[" + std::to_string(begun_ + 1) + "/" + std::to_string(rows_) + "] ";
    if (begun_ > 0 && begun_ < rows_) {
      const auto left = (Clock::now() - start_) / begun_ * (rows_ - begun_);
      const auto seconds = std::chrono::ceil<std::chrono::seconds>(left).count();
      line_ += seconds < 100 ? "about " + std::to_string(seconds) + " s left, "
                             : "about " + std::to_string((seconds + 30) / 60) + " min left, ";
    }
    line_ += name;
    ++begun_;
    if (rows_ > 1 && !on_terminal_) std::fprintf(stderr, "%s\n", line_.c_str());
  }

  /// Wrapping is off while the line is written, as only one line can be wiped.
  void show() const {
    if (rows_ > 1 && on_terminal_) std::fprintf(stderr, "\033[?7l%s\033[?7h\r", line_.c_str());
  }

  void wipe() const {
    if (rows_ > 1 && on_terminal_) std::fputs("\033[K", stderr);
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::size_t rows_;
  std::size_t begun_ = 0;
  std::string line_;
  Clock::time_point start_ = Clock::now();
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
};

}  // namespace heed::detail::bench
