#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <utility>

#include "runtime/cuda/kernels/kernel.h"
#include "runtime/cuda/stream.h"

namespace ingot::cuda {

// Holds launches back until they are submitted. A long run that has been seen before, to the last
// argument, goes out as one graph. So nothing above knows of graphs: a decode step becomes one
// because all that changes between steps is in device memory.
class LaunchQueue {
 public:
  explicit LaunchQueue(Stream& stream) : stream_(stream) {}

  template <class Arguments>
  void add(Kernel<Arguments> kernel, const Geometry& geometry, const Arguments& arguments) {
    append(Header{{kernel.entry, geometry, !std::exchange(serializes_next_, false)},
                  sizeof arguments});
    append(arguments);
  }
  // The next kernel waits for all before it. Needed after one that writes packed weights.
  void serialize() { serializes_next_ = true; }
  void submit();

  struct Counts {
    int64_t graphs = 0;
    int64_t single_kernels = 0;
  };
  const Counts& launched() const { return launched_; }

 private:
  struct Header {
    Launch launch;
    size_t argument_bytes;
  };

  template <class T>
  void append(T value) {
    // Runs are compared as bytes.
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&value);
#endif
    run_.append(reinterpret_cast<const char*>(&value), sizeof value);
    run_.append(-run_.size() % alignof(Header), '\0');
    count_ += std::is_same_v<T, Header> ? 1 : 0;
  }
  void launch_each(const std::string& run);

  Stream& stream_;
  std::string run_;  // A Header and the arguments, for each launch.
  int64_t count_ = 0;
  bool serializes_next_ = false;
  std::unordered_map<std::string, Stream::Work> seen_;  // With no graph until the second time.
  Counts launched_;
};

}  // namespace ingot::cuda
