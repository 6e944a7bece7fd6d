#pragma once

// Once the interpreter has ended, Python ends any daemon thread that asks for the GIL by unwinding
// its stack. That would abort in nanobind's guards, so these let the thread sleep until the exit.

#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

namespace ingot::python {

template <class Take>
auto take_gil_or_sleep(const Take& take) {
  try {
    return take();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    take_gil_or_sleep([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class WithGil {
 public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = take_gil_or_sleep(PyGILState_Ensure);
};

}  // namespace ingot::python
