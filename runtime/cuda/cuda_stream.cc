#include <cuda_runtime_api.h>

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "core/error.h"
#include "runtime/cuda/backend.h"
#include "runtime/cuda/blas.h"
#include "runtime/cuda/status.h"
#include "runtime/cuda/stream.h"

namespace ingot::cuda {
namespace {

// The program around Ingot may use other GPUs from the same thread.
class CurrentDevice {
 public:
  explicit CurrentDevice(int device) : device_(device), before_(device) {
    cudaGetDevice(&before_);
    if (before_ != device_) cudaSetDevice(device_);
  }
  ~CurrentDevice() {
    if (before_ != device_) cudaSetDevice(before_);
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

 private:
  int device_;
  int before_;
};

bool is_pinned(const void* host_memory) {
  cudaPointerAttributes attributes = {};
  check(cudaPointerGetAttributes(&attributes, host_memory), "copy memory");
  return attributes.type != cudaMemoryTypeUnregistered;
}

class CudaStream final : public Stream {
 public:
  CudaStream(int device, const cudaDeviceProp& chip)
      : device_(device),
        properties_{chip.name, chip.multiProcessorCount,
                    static_cast<int>(chip.sharedMemPerBlockOptin),
                    static_cast<int64_t>(chip.totalGlobalMem)},
        stream_(owned(cudaStreamDestroy, "start", [](cudaStream_t* stream) {
          return cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
        })) {}

  const Properties& properties() const override { return properties_; }

  void* handle() override { return stream_.get(); }

  void* allocate(int64_t bytes) override {
    const CurrentDevice current(device_);
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    check(status, "allocate memory");
    return memory;
  }

  int64_t free_bytes() override {
    const CurrentDevice current(device_);
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "report its memory");
    return static_cast<int64_t>(free);
  }

  void release(void* memory) noexcept override {
    const CurrentDevice current(device_);
    cudaStreamSynchronize(stream_.get());
    cudaFree(memory);
  }

  void copy(Direction direction, const void* source, void* target, int64_t bytes) override {
    const CurrentDevice current(device_);
    const cudaMemcpyKind kind = direction == Direction::kToDevice ? cudaMemcpyHostToDevice
                                : direction == Direction::kToHost ? cudaMemcpyDeviceToHost
                                                                  : cudaMemcpyDeviceToDevice;
    check(cudaMemcpyAsync(target, source, bytes, kind, stream_.get()), "copy memory");
    // CUDA has read pageable memory by now, but not what the program around Ingot has pinned.
    if (direction == Direction::kToHost || (direction == Direction::kToDevice && is_pinned(source)))
      check(cudaStreamSynchronize(stream_.get()), "finish its work");
  }

  void clear(void* memory, int64_t bytes) override {
    const CurrentDevice current(device_);
    check(cudaMemsetAsync(memory, 0, bytes, stream_.get()), "clear memory");
  }

  void launch(const Launch& launch, const void* arguments, size_t /*bytes*/) override {
    const CurrentDevice current(device_);
    if (!prepared_.contains(launch.entry)) prepare(launch.entry);
    const auto extent = [&](int axis) {
      return static_cast<unsigned>(std::max<int64_t>(launch.geometry.grid[axis], 1));
    };
    cudaLaunchAttribute early = {.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    const bool starts_early =
        launch.may_start_early && kernels_can_wait_ && !properties_.switches.no_early_launch;
    const cudaLaunchConfig_t config = {
        .gridDim = {extent(0), extent(1), extent(2)},
        .blockDim = {static_cast<unsigned>(launch.geometry.threads)},
        .dynamicSmemBytes = static_cast<size_t>(launch.geometry.shared_bytes),
        .stream = stream_.get(),
        .attrs = &early,
        .numAttrs = starts_early ? 1U : 0U};
    void* parameter = const_cast<void*>(arguments);
    check(cudaLaunchKernelExC(&config, launch.entry, &parameter), "launch a kernel");
  }

  void gemm(const Gemm& gemm) override {
    const CurrentDevice current(device_);
    if (!blas_) {
      blas_.emplace(stream_.get(), owned(cudaFree, "make room for cuBLAS", [](void** memory) {
                      return cudaMalloc(memory, Blas::kWorkspaceBytes);
                    }));
    }
    blas_->gemm(gemm);
  }

  Work capture(const Work& work) override {
    const CurrentDevice current(device_);
    const auto end = [&](cudaGraph_t* graph) { return cudaStreamEndCapture(stream_.get(), graph); };
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeRelaxed), "capture a graph");
    try {
      work();
    } catch (...) {
      cudaGraph_t abandoned = nullptr;
      if (end(&abandoned) == cudaSuccess) cudaGraphDestroy(abandoned);
      throw;
    }
    const auto graph = owned(cudaGraphDestroy, "capture a graph", end);
    return
        [this, ready = owned(cudaGraphExecDestroy, "build a graph", [&](cudaGraphExec_t* result) {
                 return cudaGraphInstantiate(result, graph.get());
               })] {
          const CurrentDevice replaying(device_);
          check(cudaGraphLaunch(ready.get(), stream_.get()), "launch a graph");
        };
  }

  double seconds_of(const Work& work) override {
    const CurrentDevice current(device_);
    const auto mark = [&] {
      auto event = owned(cudaEventDestroy, "make an event",
                         [](cudaEvent_t* made) { return cudaEventCreate(made); });
      check(cudaEventRecord(event.get(), stream_.get()), "record an event");
      return event;
    };
    const auto start = mark();
    work();
    const auto stop = mark();
    check(cudaEventSynchronize(stop.get()), "finish its work");
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()), "read its clock");
    return milliseconds / 1e3;
  }

 private:
  void prepare(const void* entry) {
    cudaFuncAttributes kernel = {};
    check(cudaFuncGetAttributes(&kernel, entry), "load a kernel");
    // It is the code, and not the chip, that must have the instruction.
    kernels_can_wait_ = kernel.ptxVersion >= 90;
    check(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               properties_.shared_bytes - static_cast<int>(kernel.sharedSizeBytes)),
          "load a kernel");
    // Kernels can overlap on a processor only if they divide its L1 and shared memory alike.
    if (kernels_can_wait_ && !properties_.switches.no_carve_out) {
      check(cudaFuncSetAttribute(entry, cudaFuncAttributePreferredSharedMemoryCarveout,
                                 cudaSharedmemCarveoutMaxShared),
            "load a kernel");
    }
    prepared_.insert(entry);
  }

  int device_;
  Properties properties_;
  std::shared_ptr<CUstream_st> stream_;
  std::optional<Blas> blas_;
  std::unordered_set<const void*> prepared_;
  bool kernels_can_wait_ = false;
};

}  // namespace

void choose_gpu(int rank_on_host) {
  // Without any, opening a stream says why. A launcher may also show each rank only its own.
  if (int count = 0; cudaGetDeviceCount(&count) == cudaSuccess && count > 0)
    check(cudaSetDevice(rank_on_host % count), "start");
}

std::unique_ptr<Stream> open_stream() {
  int device = 0;
  cudaDeviceProp chip = {};
  cudaError_t status = cudaGetDevice(&device);
  if (status == cudaSuccess) status = cudaGetDeviceProperties(&chip, device);
  if (status == cudaErrorInsufficientDriver) {
    fail(ErrorCode::kUnsupported,
         "no GPU can be used: this machine has no NVIDIA driver for CUDA {} or later",
         CUDART_VERSION / 1000);
  }
  if (status != cudaSuccess)
    fail(ErrorCode::kUnsupported, "no GPU can be used: {}", cudaGetErrorString(status));
  if (chip.major < 8) {
    fail(ErrorCode::kUnsupported, "{} has compute capability {}.{}, and Ingot needs 8.0 or later",
         std::string_view(chip.name), chip.major, chip.minor);
  }
  return std::make_unique<CudaStream>(device, chip);
}

}  // namespace ingot::cuda
