// A quantized model's logits are the same bits on every CPU, however the work is divided.

#include <cmath>

#include "core/rotary.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "ptq/quantize_model.h"
#include "ptq/testing.h"
#include "runtime/cpu/training_backend.h"
#include "runtime/session.h"

namespace ingot::ptq {
namespace {

using namespace ingot::testing;

// Without the reference, which sums in doubles.
std::vector<cpu::Isa> kernel_sets() {
  std::vector<cpu::Isa> isas = cpu::supported_isas();
  std::erase(isas, cpu::Isa::kReference);
  return isas;
}

void expect_same_bits(const runtime::ModelData& original, const std::string& recipe,
                      int64_t length) {
  SCOPED_TRACE(recipe);
  const auto backend = cpu::make_training_backend({2});
  const runtime::Model model(quantize_model(original,
                                            plan_of(recipe_of(recipe), original.info.spec),
                                            *backend, {random_windows(1, 40, 1)}));
  const std::vector<int32_t> tokens = random_windows(1, length, 2).front();
  const Tensor expected = runtime::Session(model, {forward_of(backend)}).feed_all(tokens);
  for (const cpu::Isa isa : kernel_sets()) {
    for (const auto& [threads, chunk] : {std::pair(1, 1), {3, 2}, {2, 23}}) {
      runtime::Session session(model,
                               {.backend = cpu::make_backend({threads, isa}), .chunk = chunk});
      ASSERT_TRUE(Identical(session.feed_all(tokens), expected))
          << name_of(isa) << ", " << threads << " threads, chunks of " << chunk;
    }
  }
}

TEST(SameBits, InEveryPreset) {
  // GPT-2's widths are no multiples of any vector's.
  for (const std::string name : {"tiny_llama", "tiny_gpt2"}) {
    const runtime::ModelData model = runtime::Model::open("testdata/" + name).data();
    for (const std::string_view preset : Scheme::preset_names())
      expect_same_bits(model, format("preset: '{}' method: 'rtn'", preset), 50);
    for (const char* rule : {"weights: 'none' inputs: 'none'", "weights: 'nf4/32' inputs: 'none'",
                             "kv_cache: 'int8'", "kv_cache: 'fp8'", "kv_cache: 'f32'"})
      expect_same_bits(model, format("method: 'rtn' rules {{ layers: '*' {} }}", rule), 50);
  }
}

TEST(SameBits, InAMixOfGrids) {
  expect_same_bits(runtime::Model::open("testdata/tiny_llama").data(), kManyGrids, 50);
}

TEST(SameBits, InEveryFamily) {
  for (const std::string& name : tiny_models())
    expect_same_bits(runtime::Model::open("testdata/" + name).data(), "preset: 'int4wo'", 60);
}

TEST(SameBits, PastSeveralSegmentsOfAttention) {
  runtime::ModelData model = runtime::Model::open("testdata/tiny_qwen2").data();
  model.info.spec.max_positions = 600;
  model.info.spec.mixers<runtime::AttentionSpec>().back()->window = 300;
  expect_same_bits(model, "preset: 'int8wo'", 600);
}

TEST(SameBits, InLongRowsOfFloatWeights) {
  const LinearWeights layer = {.weight = random_tensor({13, 2500}, 1).to(DType::kBf16),
                               .fixed_order = true};
  const Tensor input = random_tensor({7, 2500}, 2);
  const auto product = [&](cpu::Isa isa, int64_t rows) {
    Tensor output = nan_tensor({rows, 13});
    cpu::make_backend({2, isa})->linear(input.slice_rows(0, rows), {{{&layer, &output}}});
    return output;
  };
  const Tensor expected = product(cpu::Isa::kPortable, 7);
  EXPECT_TRUE(Near(expected, product(cpu::Isa::kReference, 7), 0, 5e-6));
  for (const cpu::Isa isa : kernel_sets()) {
    for (const int64_t rows : {1, 2, 7})
      EXPECT_TRUE(Identical(product(isa, rows), expected.slice_rows(0, rows))) << name_of(isa);
  }
}

// The products lie just beside half of the addend's last place, by less than a double can add to
// it.
TEST(SameBits, AMultiplyAddIsRoundedOnce) {
  for (const float sign : {1.0f, -1.0f}) {
    for (const float start : {1.0f, 1 + 0x1p-23f}) {
      const float factor = sign * (1 + 0x1p-20f) * 0x1p-24f;
      const float other = 1 - 0x1p-20f;
      // Rotating gives start * 1 - other * factor.
      const Tensor rotations = tensor_of<float>({1, factor}, {1, 2});
      for (const cpu::Isa isa : kernel_sets()) {
        Tensor head = tensor_of<float>({start, other}, {1, 2});
        cpu::make_backend({1, isa})->rotate(rotations, 2, head);
        EXPECT_EQ(head.data()[0], std::fma(-other, factor, start)) << name_of(isa);
      }
    }
  }
}

TEST(Rotations, AreThoseOfTheCLibraryToAFloatsPrecision) {
  const std::vector<int32_t> positions = {0, 1, 2, 355, 4097, 131071, 16777215};
  const std::vector<float> frequencies = rotary_frequencies(128, 5e5f);
  const Tensor rotations = rotary_rotations(positions, 128, 5e5f);
  for (int64_t row = 0; row < rotations.rows(); ++row) {
    for (int i = 0; i < 64; ++i) {
      const double angle = static_cast<float>(positions[row]) * frequencies[i];
      EXPECT_NEAR(rotations.row(row)[i], std::cos(angle), 4e-8);
      EXPECT_NEAR(rotations.row(row)[64 + i], std::sin(angle), 4e-8);
    }
  }
}

}  // namespace
}  // namespace ingot::ptq
