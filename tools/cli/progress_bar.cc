#include "tools/cli/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <utility>

#include "core/error.h"
#include "tools/cli/interrupt.h"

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

}  // namespace

ProgressBar::ProgressBar(std::string label) : label_(std::move(label)) {}

ProgressBar::~ProgressBar() {
  if (bar_ && !bar_->is_completed()) std::cerr << '\n';
}

void ProgressBar::update(int64_t done, int64_t total, const std::string& note) {
  stop_if_interrupted();
  show(done, total, note);
}

void ProgressBar::show(int64_t done, int64_t total, const std::string& note) {
  if (total <= 0) return;
  const double now = watch_.seconds();
  if (done_at_start_ < 0) {
    done_at_start_ = done;
    started_at_ = now;
  }
  const bool terminal = isatty(STDERR_FILENO) != 0;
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
    std::cerr << label_ << ": " << status << '\n';
    return;
  }
  namespace option = indicators::option;
  if (!bar_) {
    bar_ = std::make_unique<indicators::ProgressBar>(
        option::BarWidth(kBarWidth), option::PrefixText(label_ + " "), option::Stream(std::cerr));
  }
  // A line that wraps could not be drawn over.
  const int64_t room = terminal_width() - std::ssize(label_) - kBarWidth - 5;
  bar_->set_option(option::PostfixText(status.substr(0, std::max<int64_t>(room, 0))));
  bar_->set_progress(percent);
}

}  // namespace ingot::cli
