#include "tools/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <utility>

#include "core/error.h"
#include "core/stopwatch.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

constexpr int kBarWidth = 16;
constexpr double kQuietSeconds = 1;
constexpr double kSecondsBetweenDraws = 0.2;
constexpr double kSecondsBetweenLines = 10;

int64_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string clock_text(double seconds) {
  const auto whole = std::lround(seconds);
  return format("{}:{:02}", whole / 60, whole % 60);
}

class ProgressBar {
 public:
  ProgressBar(std::string label, std::ostream& stream, bool& is_line_open)
      : label_(std::move(label)), stream_(stream), is_line_open_(is_line_open) {}
  ~ProgressBar() {
    if (bar_ && std::exchange(is_line_open_, false)) stream_ << '\n';
  }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(int64_t done, int64_t total, const std::string& note);

 private:
  std::string label_;
  std::ostream& stream_;
  bool& is_line_open_;
  Stopwatch watch_;
  double shown_at_ = 0;
  int64_t done_at_start_ = -1;  // Not 0 in a task that is resumed.
  double started_at_ = 0;
  std::unique_ptr<indicators::ProgressBar> bar_;
};

void ProgressBar::show(int64_t done, int64_t total, const std::string& note) {
  if (total <= 0) return;
  const double now = watch_.seconds();
  if (done_at_start_ < 0) {
    done_at_start_ = done;
    started_at_ = now;
  }
  const bool terminal = &stream_ == &std::cerr && isatty(STDERR_FILENO) != 0;
  const double pause = terminal ? kSecondsBetweenDraws : kSecondsBetweenLines;
  const bool due =
      shown_at_ == 0 ? now >= kQuietSeconds : done == total || now - shown_at_ >= pause;
  if (!due || done <= done_at_start_) return;
  shown_at_ = now;

  const double left = (now - started_at_) * static_cast<double>(total - done) /
                      static_cast<double>(done - done_at_start_);
  const int64_t percent = 100 * done / total;
  const std::string status =
      format("{:3}%  {}  {}", percent,
             done == total ? "took " + clock_text(now) : clock_text(left) + " left", note);
  if (!terminal) {
    stream_ << label_ << ": " << status << '\n';
    return;
  }
  namespace option = indicators::option;
  if (!bar_) {
    bar_ = std::make_unique<indicators::ProgressBar>(
        option::BarWidth(kBarWidth), option::PrefixText(label_ + " "), option::Stream(stream_));
  }
  // A line that wraps could not be drawn over.
  const int64_t room = terminal_width() - std::ssize(label_) - kBarWidth - 5;
  bar_->set_option(option::PostfixText(status.substr(0, std::max<int64_t>(room, 0))));
  bar_->set_progress(percent);
  is_line_open_ = !bar_->is_completed();
}

}  // namespace

void Terminal::note(const std::string& message) {
  stream_ << (std::exchange(is_line_open_, false) ? "\n" : "") + printable(message) + "\n";
}

Terminal::Meter Terminal::begin_task(const std::string& label) {
  return std::bind_front(&ProgressBar::show,
                         std::make_shared<ProgressBar>(printable(label), stream_, is_line_open_));
}

bool Terminal::wants_stop() { return interrupt_mark(); }

std::shared_ptr<void> Terminal::defer_exit() { return std::make_shared<DeferInterrupts>(); }

}  // namespace ingot::cli
