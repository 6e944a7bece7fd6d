#pragma once

// The parts of the extension module ingot._native. ingot/_native.pyi describes them.

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>
#include <string>

#include "core/error.h"
#include "ptq/job/job.h"
#include "tools/python/gil.h"

namespace ingot::python {

namespace nb = nanobind;

// For work that runs without the GIL, on the thread that called in. Its notes and progress go to
// sys.stderr. A signal whose Python handler raises, as that of Ctrl-C does, stops it.
class Observer {
 public:
  explicit Observer(bool is_quiet = false);
  ~Observer();

  ptq::JobObserver& of_jobs();

  // Runs `work` without the GIL. If a handler has raised, that takes the place of its failure.
  template <class Work>
  auto run(const Work& work) {
    try {
      const WithoutGil others_may_run;
      return work();
    } catch (const Error&) {
      rethrow_any_interrupt();
      throw;
    }
  }
  void rethrow_any_interrupt();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

ptq::Machine machine_of(std::optional<int> threads, const std::string& device);

void bind_commands(nb::module_& module);
void bind_models(nb::module_& module);
void bind_encoders(nb::module_& module);

}  // namespace ingot::python
