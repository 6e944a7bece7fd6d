#pragma once

// All that Ingot asks of CUDA. cuda_stream.cc is the real thing; tests link the shim's instead.

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "core/dtype.h"
#include "runtime/cuda/switches.h"

namespace ingot::cuda {

struct Properties {
  std::string name;
  int processors;
  int shared_bytes;  // The most that one block may have.
  int64_t memory_bytes;
  Switches switches = Switches::of_environment();
};

struct Geometry {
  std::array<int64_t, 3> grid;  // A 0 after the first counts as 1.
  int64_t threads;
  int64_t shared_bytes = 0;
};

struct Launch {
  const void* entry;
  Geometry geometry;
  bool may_start_early;  // See wait_for_earlier_kernels().
};

// Row-major: output [m, n] = left [m, k] * right [k, n], with sums in f32.
struct Gemm {
  struct Factor {
    const void* matrix;
    bool transposed = false;  // It is stored the other way round.
  };
  Factor left;
  Factor right;
  DType factor_type;  // Any float type. The output has this one, or f32.
  void* output;
  DType output_type;
  int64_t m, n, k;
  bool adds_to_output = false;
};

// Work runs in order. Calls return at once, apart from those that hand something to the host. Use
// it from one thread at a time.
class Stream {
 public:
  enum class Direction : uint8_t { kToDevice, kToHost, kWithinDevice };
  using Work = std::function<void()>;

  virtual ~Stream() = default;
  virtual const Properties& properties() const = 0;
  // The cudaStream_t, for a library that queues work of its own.
  virtual void* handle() = 0;

  // Null if there is no room.
  virtual void* allocate(int64_t bytes) = 0;
  virtual int64_t free_bytes() = 0;
  // Waits for the work so far.
  virtual void release(void* memory) noexcept = 0;
  // The host may change a source of its own as soon as this returns.
  virtual void copy(Direction direction, const void* source, void* target, int64_t bytes) = 0;
  virtual void clear(void* memory, int64_t bytes) = 0;

  virtual void launch(const Launch& launch, const void* arguments, size_t bytes) = 0;
  // On cuBLAS, which is loaded by the first call.
  virtual void gemm(const Gemm& gemm) = 0;

  // Turns the launches and products that `work` asks for into a graph, and runs none. Each call of
  // the result launches that graph.
  virtual Work capture(const Work& work) = 0;
  // By the device's clock.
  virtual double seconds_of(const Work& work) = 0;
};

// On the thread's current GPU. Fails with kUnsupported if there is none, or it is too old.
std::unique_ptr<Stream> open_stream();

}  // namespace ingot::cuda
