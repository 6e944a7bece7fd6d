#pragma once

#include <cstdlib>
#include <functional>
#include <memory>
#include <vector>

#include "core/arithmetic.h"
#include "core/quant/grids.h"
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

// Grids of a file's second version: every format, and every kind of scale.
inline std::vector<QuantSpec> version_2_grids() {
  using namespace grids;
  return {byte_scaled(kNl2),
          byte_scaled(kNl3),
          byte_scaled(kNl4),
          byte_scaled(kInt4),
          byte_scaled(kInt5),
          byte_scaled(kInt6),
          byte_scaled(kInt8),
          byte_scaled(kNl3, 64),
          byte_scaled(kInt8, 16),
          kQ4Min,
          kQ5,
          kQ5Min,
          kIq4Nl,
          kIq4Xs,
          kQ2K,
          kQ3K,
          kQ4K,
          kQ5K,
          kQ6K,
          signed_blocks(kInt2),
          signed_blocks(kInt3),
          in_two_levels(kIq4Nl, 32, 5, 64),
          symmetric(kInt5, 32),
          symmetric(kInt6, kPerRow),
          {kInt8, 512, kAffine}};
}

// The width itself, unless the grid takes only whole blocks.
inline int64_t width_for(const QuantSpec& weights, int64_t columns) {
  const bool has_half_blocks = weights.scale_bits != 0 && weights.group_size < kBlockColumns;
  return has_half_blocks ? round_up(columns, kBlockColumns) : columns;
}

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
