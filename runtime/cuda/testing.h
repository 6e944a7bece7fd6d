#pragma once

#include <cstdlib>
#include <functional>
#include <memory>
#include <vector>

#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/cpu/training_backend.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/training_backend.h"

namespace ingot::testing {

// Shares of the largest output. The first is for sums in f32; the others have factors that are
// rounded to 11 and to 8 bits.
inline constexpr double kF32Tolerance = 1e-5;
inline constexpr double kF16Tolerance = 1e-3;
inline constexpr double kBf16Tolerance = 1e-2;

// Runs on whichever device the test is linked with: the shim, or a GPU. Without a GPU it is
// skipped, or fails if INGOT_REQUIRE_GPU is set.
class CudaTest : public ::testing::Test {
 protected:
  using Outputs = std::vector<Tensor>;
  using Run = std::function<Outputs(TrainingBackend&)>;

  void SetUp() override {
    try {
      cuda_ = cuda::make_training_backend({2});
    } catch (const Error& error) {
      ASSERT_EQ(std::getenv("INGOT_REQUIRE_GPU"), nullptr) << error.what();
      GTEST_SKIP() << error.what();
    }
    forward_ = forward_of(cuda_);
  }

  cuda::Gpu& gpu() { return dynamic_cast<cuda::Gpu&>(*forward_->device()); }
  // The shim is too slow for the shapes of real models, and a sanitizer on a GPU nearly so.
  bool takes_large_shapes() {
    return gpu().properties().name != "shim" && std::getenv("INGOT_SMALL_SHAPES") == nullptr;
  }

  // Another back end, with one more of the Switches.
  static std::shared_ptr<Backend> backend_with(std::string_view name) {
    constexpr const char* kVariable = "INGOT_CUDA_SWITCHES";
    const char* set = std::getenv(kVariable);
    const std::string before = set == nullptr ? "" : set;
    const auto restore = [](const std::string* value) { setenv(kVariable, value->c_str(), 1); };
    const std::unique_ptr<const std::string, decltype(restore)> restored(&before);
    setenv(kVariable, format("{},{}", before, name).c_str(), 1);
    return cuda::make_backend({2});
  }

  // A tolerance of 0 asks for the same bits.
  void expect_agreement(const Run& run, double tolerance) {
    const Outputs expected = run(*reference_);
    const Outputs actual = run(*cuda_);
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      const Tensor result = actual[i].on_host();
      EXPECT_TRUE(tolerance == 0 ? Identical(result, expected[i])
                                 : Near(result, expected[i], 1e-30, tolerance))
          << "output " << i;
    }
  }

  // For large shapes. The CPU's tests tie its kernels to the reference.
  void use_cpu_kernels_as_reference() { reference_ = cpu::make_training_backend(); }

  std::shared_ptr<TrainingBackend> reference_ =
      cpu::make_training_backend({.isa = cpu::Isa::kReference});
  std::shared_ptr<TrainingBackend> cuda_;
  std::shared_ptr<Backend> forward_;
};

}  // namespace ingot::testing
