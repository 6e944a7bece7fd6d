#include <exception>
#include <ostream>
#include <streambuf>
#include <utility>

#include "core/stopwatch.h"
#include "tools/cli/terminal.h"
#include "tools/python/bindings.h"

namespace ingot::python {
namespace {

// Taking the GIL may mean a wait for another thread.
constexpr double kSecondsBetweenLooks = 0.05;

// Passes whole lines on to sys.stderr, which a notebook or a test may have replaced.
class PythonErrors final : public std::streambuf {
 public:
  PythonErrors(bool is_quiet, std::exception_ptr& raised) : is_quiet_(is_quiet), raised_(raised) {}

 private:
  int_type overflow(int_type letter) override {
    if (is_quiet_) return letter;
    line_ += traits_type::to_char_type(letter);
    if (letter != '\n') return letter;
    const WithGil held;
    const std::string line = std::exchange(line_, {});
    try {
      const nb::object stream = nb::module_::import_("sys").attr("stderr");
      if (!stream.is_none())
        stream.attr("write")(
            nb::bytes(line.data(), line.size()).attr("decode")("utf-8", "replace"));
    } catch (const nb::python_error& error) {
      // A handler of a signal may have run in there. A broken stream is no reason to lose the job.
      if (!error.matches(PyExc_Exception)) raised_ = std::current_exception();
    }
    return letter;
  }

  bool is_quiet_;
  std::exception_ptr& raised_;
  std::string line_;
};

bool has_own_terminal() {
  const nb::module_ sys = nb::module_::import_("sys");
  const nb::object stream = sys.attr("stderr");
  return !stream.is_none() && stream.is(sys.attr("__stderr__")) &&
         nb::cast<bool>(stream.attr("isatty")());
}

}  // namespace

struct Observer::Parts {
  class Watcher final : public cli::Terminal {
   public:
    Watcher(std::ostream& stream, std::exception_ptr& raised) : Terminal(stream), raised_(raised) {}

    bool wants_stop() override {
      if (raised_ || since_look_.seconds() < kSecondsBetweenLooks) return raised_ != nullptr;
      const WithGil held;
      if (PyErr_CheckSignals() != 0) raised_ = std::make_exception_ptr(nb::python_error());
      since_look_ = {};
      return raised_ != nullptr;
    }
    // No signal ends the process here.
    std::shared_ptr<void> defer_exit() override { return nullptr; }

   private:
    std::exception_ptr& raised_;
    Stopwatch since_look_;
  };

  explicit Parts(bool is_quiet)
      : errors(is_quiet, raised),
        watcher(!is_quiet && has_own_terminal() ? std::cerr : stream, raised) {}

  std::exception_ptr raised;
  PythonErrors errors;
  std::ostream stream{&errors};
  Watcher watcher;
};

Observer::Observer(bool is_quiet) : parts_(std::make_unique<Parts>(is_quiet)) {}

Observer::~Observer() = default;

ptq::JobObserver& Observer::of_jobs() { return parts_->watcher; }

void Observer::rethrow_any_interrupt() {
  if (parts_->raised) std::rethrow_exception(std::exchange(parts_->raised, nullptr));
}

}  // namespace ingot::python
