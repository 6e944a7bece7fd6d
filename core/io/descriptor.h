#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace ingot {

// Owns a file descriptor, which is never that of a standard stream: if the process has closed one,
// what it prints there must not land in our file.
class Descriptor {
 public:
  // Takes the result of open(). After a failure it is false, and errno says why.
  explicit Descriptor(int opened = -1) : value_(opened) {
    if (opened < 0 || opened > STDERR_FILENO) return;
    value_ = fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const int cause = errno;
    close(opened);
    errno = cause;
  }
  Descriptor(Descriptor&& other) noexcept : value_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Descriptor() {
    if (value_ >= 0) close(value_);
  }

  explicit operator bool() const { return value_ >= 0; }
  int get() const { return value_; }
  int release() { return std::exchange(value_, -1); }

 private:
  int value_;
};

}  // namespace ingot
