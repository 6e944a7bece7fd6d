#include "runtime/cuda/launch_queue.h"

#include <cstring>

#include "core/arithmetic.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kShortestGraph = 8;
constexpr size_t kMostRunsKept = 64;

}  // namespace

void LaunchQueue::submit() {
  if (count_ == 0) return;
  const std::string run = run_;
  run_.clear();
  const int64_t count = std::exchange(count_, 0);
  if (count >= kShortestGraph && !stream_.properties().switches.no_graphs) {
    if (const auto found = seen_.find(run); found != seen_.end()) {
      if (!found->second) found->second = stream_.capture([&] { launch_each(run); });
      ++launched_.graphs;
      return found->second();
    }
    if (seen_.size() == kMostRunsKept) seen_.clear();
    seen_.emplace(run, nullptr);
  }
  launched_.single_kernels += count;
  launch_each(run);
}

void LaunchQueue::launch_each(const std::string& run) {
  for (const char* next = run.data(); next < run.data() + run.size();) {
    Header header;
    std::memcpy(&header, next, sizeof header);
    stream_.launch(header.launch, next + sizeof header, header.argument_bytes);
    next += sizeof header + round_up(static_cast<int64_t>(header.argument_bytes), alignof(Header));
  }
}

}  // namespace ingot::cuda
