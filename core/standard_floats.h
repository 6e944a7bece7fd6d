#pragma once

#include <cfenv>

namespace ingot {

// While it lives, this thread rounds to the nearest, keeps subnormal numbers and traps nothing,
// whatever the host has set. The host's mode and exception flags then come back.
class StandardFloats {
 public:
  StandardFloats() {
    std::fegetenv(&host_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardFloats() { std::fesetenv(&host_); }
  StandardFloats(const StandardFloats&) = delete;
  StandardFloats& operator=(const StandardFloats&) = delete;

 private:
  std::fenv_t host_ = {};
};

}  // namespace ingot
