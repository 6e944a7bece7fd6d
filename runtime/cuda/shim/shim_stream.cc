// A Stream whose device is the shim. Its memory comes from the heap, where AddressSanitizer watches
// it.

#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>
#include <new>
#include <vector>

#include "runtime/cuda/backend.h"
#include "runtime/cuda/shim/machine.h"
#include "runtime/cuda/shim/planted_faults.h"
#include "runtime/cuda/stream.h"

namespace ingot::cuda {
namespace {

constexpr std::align_val_t kAlignment{256};

void multiply(const Gemm& g) {
  const auto read = [&](Gemm::Factor factor, int64_t row, int64_t column, int64_t rows,
                        int64_t columns) -> double {
    const int64_t index = factor.transposed ? column * rows + row : row * columns + column;
    float value = 0;
    convert_floats(g.factor_type,
                   static_cast<const std::byte*>(factor.matrix) + index * size_of(g.factor_type),
                   DType::kF32, &value, 1);
    return value;
  };
  for (int64_t i = 0; i < g.m * g.n; ++i) {
    double sum = g.adds_to_output ? static_cast<float*>(g.output)[i] : 0;
    for (int64_t k = 0; k < g.k; ++k)
      sum += read(g.left, i / g.n, k, g.m, g.k) * read(g.right, k, i % g.n, g.k, g.n);
    const auto rounded = static_cast<float>(sum);
    convert_floats(DType::kF32, &rounded, g.output_type,
                   static_cast<std::byte*>(g.output) + i * size_of(g.output_type), 1);
  }
}

// By default so few processors that small tests reach the plans for large products, and sm_89's
// shared memory. Under an H100's, tests also take the shapes of real models.
Properties chosen_properties() {
  if (std::getenv("INGOT_SHIM_AS_H100") != nullptr)
    return {"shim as an H100", 132, 227 << 10, int64_t{8} << 30};
  return {"shim", 2, 99 << 10, int64_t{1} << 30};
}

class ShimStream final : public Stream {
 public:
  const Properties& properties() const override { return properties_; }

  void* handle() override { return nullptr; }

  void* allocate(int64_t bytes) override {
    if (bytes > free_bytes()) return nullptr;
    void* memory = std::memset(operator new(bytes, kAlignment), 0xFF, bytes);
    used_ += sizes_[memory] = bytes;
    return memory;
  }
  int64_t free_bytes() override { return properties_.memory_bytes - used_; }
  void release(void* memory) noexcept override {
    used_ -= sizes_.extract(memory).mapped();
    operator delete(memory, kAlignment);
  }
  void copy(Direction /*direction*/, const void* source, void* target, int64_t bytes) override {
    if (bytes > 0) std::memcpy(target, source, bytes);
  }
  void clear(void* memory, int64_t bytes) override { std::memset(memory, 0, bytes); }

  void launch(const Launch& launch, const void* arguments, size_t bytes) override {
    if (launch.geometry.shared_bytes > properties_.shared_bytes)
      shim::abort_with("too much shared memory");
    const auto* first = static_cast<const std::byte*>(arguments);
    run([launch, own = std::vector(first, first + bytes)] { shim::run_grid(launch, own.data()); });
  }
  void gemm(const Gemm& gemm) override {
    run([gemm] { multiply(gemm); });
  }

  Work capture(const Work& work) override {
    std::vector<Work> steps;
    captured_ = &steps;
    work();
    captured_ = nullptr;
    return [steps] {
      while (shim::is_planted("hanging_graph")) pause();
      for (const Work& step : steps) step();
    };
  }
  // The shim has no speed to measure.
  double seconds_of(const Work& work) override {
    work();
    return NAN;
  }

 private:
  void run(const Work& work) { captured_ != nullptr ? captured_->push_back(work) : work(); }

  Properties properties_ = chosen_properties();
  std::map<void*, int64_t> sizes_;
  int64_t used_ = 0;
  std::vector<Work>* captured_ = nullptr;
};

}  // namespace

void choose_gpu(int /*rank_on_host*/) {}

std::unique_ptr<Stream> open_stream() { return std::make_unique<ShimStream>(); }

}  // namespace ingot::cuda
