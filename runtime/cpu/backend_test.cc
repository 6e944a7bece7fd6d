#include "runtime/cpu/backend.h"
#include "core/quant/grids.h"
#include "core/recurrence_testing.h"
#include "core/rotary.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/cpu/training_backend.h"

namespace ingot::cpu {
namespace {

using namespace ingot::testing;

#ifdef __x86_64__
constexpr bool kHasOnednn = true;
#else
constexpr bool kHasOnednn = false;
#endif

// Runs each float operation on one instruction set and on the reference.
class Kernels : public ::testing::TestWithParam<Isa> {
 protected:
  using Outputs = std::vector<Tensor>;

  void SetUp() override {
    if (std::ranges::count(supported_isas(), GetParam()) == 0) {
      GTEST_SKIP() << "this processor lacks " << name_of(GetParam());
    }
    fast_ = make_training_backend({3, GetParam()});
  }

  void expect_agreement(const std::function<Outputs(TrainingBackend&)>& run,
                        double relative = 5e-6) {
    const Outputs expected = run(*make_training_backend({.isa = Isa::kReference}));
    const Outputs actual = run(*fast_);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(Near(actual[i], expected[i], 1e-6, relative)) << "output " << i;
    }
  }

  std::shared_ptr<TrainingBackend> fast_;
};

TEST_P(Kernels, FloatLinear) {
  for (const DType type : {DType::kF32, DType::kBf16, DType::kF16}) {
    for (const Shape& shape : {Shape{1, 1, 1}, Shape{7, 101, 67}, Shape{130, 50, 96}}) {
      const LinearWeights layer = {random_tensor({shape[1], shape[2]}, 1).to(type),
                                   random_tensor({shape[1]}, 2)};
      // bf16 holds these inputs exactly, so a kernel that rounds them gives the same result.
      const Tensor input = random_tensor({shape[0], shape[2]}, 3).to(DType::kBf16).to(DType::kF32);
      expect_agreement([&](TrainingBackend& backend) {
        Tensor output = nan_tensor({shape[0], shape[1]});
        backend.forward().linear(input, {{{&layer, &output}}});
        return Outputs{output};
      });
      EXPECT_THAT(fast_->forward().kernel_name(layer, shape[0]), Not(::testing::HasSubstr("ref")));
    }
  }
}

TEST_P(Kernels, RecurrencesAgreeAndHaveTheSameBitsInAnyChunksAndOnAnyProcessor) {
  expect_agreement(
      [](TrainingBackend& backend) { return recurrent_results(backend.forward(), 7); });
  const Isa other = GetParam() == Isa::kReference ? Isa::kReference : Isa::kPortable;
  const Outputs expected = recurrent_results(*make_backend({1, other}), 7);
  for (const int64_t chunk : {1, 3}) {
    const Outputs actual = recurrent_results(fast_->forward(), chunk);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(Identical(actual[i], expected[i])) << i;
  }
}

TEST_P(Kernels, AttentionWithinTexts) {
  const std::vector<int64_t> lengths = {1, 300, 7, 33};
  const Tensor queries = random_tensor({341, 80}, 1);
  const Tensor keys = random_tensor({341, 40}, 2);
  const Tensor values = random_tensor({341, 40}, 3);
  for (const AttentionShape& shape :
       {AttentionShape{4, 2, 20, 0, true}, {4, 2, 20, 9, true}, {2, 1, 40}}) {
    for (const Tensor& bias : {Tensor(), random_tensor({shape.heads, 11}, 4)}) {
      expect_agreement([&](TrainingBackend& backend) {
        Tensor output = nan_tensor(queries.shape());
        backend.forward().attend_within(shape, {lengths, queries, keys, values, bias}, output);
        return Outputs{output};
      });
    }
  }
}

TEST_P(Kernels, EveryPresetAtAwkwardShapes) {
  for (const std::string_view preset : Scheme::preset_names()) {
    for (const Shape& shape : {Shape{1, 1, 1}, Shape{2, 17, 45}, Shape{1, 130, 576},
                               Shape{4, 40, 290}, Shape{103, 33, 576}}) {
      SCOPED_TRACE(format("{} {}", preset, to_string(shape)));
      const LayerScheme grids = Scheme::preset(preset).linear;
      LinearWeights layer = {PackedMatrix::quantize(random_tensor({shape[1], shape[2]}, 1),
                                                    grids.weights, fast_->forward().threads()),
                             random_tensor({shape[1]}, 2), grids.inputs};
      if (layer.inputs) layer.inputs = layer.inputs->fitted_to(3);
      if (shape[0] % 2 == 0) layer.input_scales = random_tensor({shape[2]}, 4);
      expect_agreement([&](TrainingBackend& backend) {
        Tensor output = nan_tensor({shape[0], shape[1]});
        backend.forward().linear(random_tensor({shape[0], shape[2]}, 3), {{{&layer, &output}}});
        return Outputs{output};
      });
      EXPECT_THAT(fast_->forward().kernel_name(layer, shape[0]), Not(::testing::HasSubstr("ref")));
    }
  }
}

TEST_P(Kernels, AListedFormatAtAwkwardShapes) {
  for (const Shape& shape : {Shape{1, 1, 1}, Shape{2, 17, 45}, Shape{103, 33, 576}}) {
    const LinearWeights layer = {PackedMatrix::quantize(random_tensor({shape[1], shape[2]}, 1),
                                                        grids::symmetric(NumberFormat::kNf4, 64),
                                                        fast_->forward().threads())};
    expect_agreement([&](TrainingBackend& backend) {
      Tensor output = nan_tensor({shape[0], shape[1]});
      backend.forward().linear(random_tensor({shape[0], shape[2]}, 3), {{{&layer, &output}}});
      return Outputs{output};
    });
  }
}

TEST_P(Kernels, NoPresetTakesAReferenceKernel) {
  for (const std::string_view preset : Scheme::preset_names()) {
    const LayerScheme grids = Scheme::preset(preset).linear;
    const LinearWeights layer = {PackedMatrix::quantize(random_tensor({64, 128}, 1), grids.weights,
                                                        fast_->forward().threads()),
                                 {},
                                 grids.inputs};
    for (const int64_t rows : {1, 4, 128}) {
      const std::string name = fast_->forward().kernel_name(layer, rows);
      EXPECT_THAT(name, Not(::testing::HasSubstr("ref")));
      if (GetParam() != Isa::kAmx) {
        EXPECT_THAT(name, ::testing::EndsWith(std::string(name_of(GetParam()))));
      }
    }
  }
}

TEST_P(Kernels, EverySmallFloatCodeIsDecodedExactly) {
  for (const QuantSpec& spec : {grids::symmetric(NumberFormat::kE4m3, kPerRow), grids::kMxfp4}) {
    const int count = 1 << bits_of(spec.format);
    Tensor codes = Tensor::empty(DType::kI8, {count, 1});
    for (int i = 0; i < count; ++i)
      codes.data<int8_t>()[i] = static_cast<int8_t>(i % 128 == 127 ? 0 : i);
    const LinearWeights layer = {pack_codes(spec, codes, 1)};
    Tensor expected = nan_tensor({1, count});
    layer.weight.read_rows(0, count, expected.data());
    Tensor output = nan_tensor({1, count});
    fast_->forward().linear(tensor_of<float>({1}, {1, 1}), {{{&layer, &output}}});
    EXPECT_TRUE(Near(output, expected, 0));
  }
}

TEST_P(Kernels, OutputsAreRoundedToTheirGrid) {
  const LinearWeights layer = {.weight = tensor_of<float>({1, 1.3f, 400}, {3, 1}),
                               .outputs = grids::per_tensor(NumberFormat::kInt8).fitted_to(254)};
  Tensor output = nan_tensor({1, 3});
  fast_->forward().linear(tensor_of<float>({4}, {1, 1}), {{{&layer, &output}}});
  EXPECT_THAT(output.values(), ::testing::ElementsAre(4, 6, 254));
}

TEST_P(Kernels, AttentionOnEightBitCaches) {
  const AttentionShape shape = {4, 2, 24};
  const auto attend = [&](TrainingBackend& backend, DType type) {
    KvLayer cache(type, 2, 24, 45);
    Tensor y = nan_tensor({45, 96});
    backend.forward().attention(shape, random_tensor({45, 96}, 1), random_tensor({45, 48}, 2),
                                random_tensor({45, 48}, 3), {{{&cache, 0, 45, 0}}}, y);
    return y;
  };
  for (const DType type : {DType::kI8, DType::kE4m3}) {
    expect_agreement([&](TrainingBackend& backend) { return Outputs{attend(backend, type)}; });
    EXPECT_TRUE(
        Near(attend(*fast_, type), attend(*fast_, DType::kF32), type == DType::kI8 ? 0.03 : 0.2));
  }
}

TEST_P(Kernels, MixedLayersInOneCall) {
  const Tensor weight = random_tensor({20, 64}, 1);
  std::vector<LinearWeights> layers = {{weight}};
  const Scheme w4a8 = Scheme::preset("w4a8");
  for (const LayerScheme& grids : {w4a8.linear, w4a8.head, Scheme::preset("8da4w").linear}) {
    layers.push_back({PackedMatrix::quantize(weight, grids.weights, fast_->forward().threads()),
                      {},
                      grids.inputs});
  }
  expect_agreement([&](TrainingBackend& backend) {
    Outputs outputs(layers.size());
    std::vector<Projection> projections;
    for (size_t i = 0; i < layers.size(); ++i) {
      projections.push_back({&layers[i], &(outputs[i] = nan_tensor({3, 20}))});
    }
    backend.forward().linear(random_tensor({3, 64}, 2), projections);
    return outputs;
  });
}

TEST_P(Kernels, NormRotateAndAdd) {
  for (const int64_t head_size : {2, 22, 64}) {
    const Shape shape = {5, 3 * head_size};
    const Tensor x = random_tensor(shape, 1, 3);
    const Tensor gain = random_tensor({shape[1]}, 2);
    expect_agreement([&](TrainingBackend& backend) {
      Outputs y = {nan_tensor(shape), nan_tensor(shape), nan_tensor(shape), x.clone()};
      backend.forward().norm({NormKind::kRms, 1e-5f, gain}, x, y[0]);
      backend.forward().norm({NormKind::kLayer, 1e-5f, gain, gain}, x, y[1]);
      backend.forward().add(x, y[0], y[2]);
      backend.forward().rotate(rotary_rotations({{0, 1, 2, 70, 900}}, head_size, 1e4), head_size,
                               y[3]);
      return y;
    });
  }
}

TEST_P(Kernels, ActivationsAndTheirGradients) {
  const Shape shape = {3, 77};
  for (const Activation kind : {Activation::kSilu, Activation::kGeluTanh, Activation::kGelu}) {
    for (const double size : {2, 200}) {
      for (const Tensor& factor : {Tensor(), random_tensor(shape, 2)}) {
        expect_agreement([&](TrainingBackend& backend) {
          const Tensor x = random_tensor(shape, 1, size);
          Outputs y = {nan_tensor(shape), nan_tensor(shape), factor ? nan_tensor(shape) : Tensor()};
          backend.forward().activate(kind, x, factor, y[0]);
          backend.activation_gradient(kind, x, factor, random_tensor(shape, 3), y[1], y[2]);
          y.resize(factor ? 3 : 2);
          return y;
        });
      }
    }
  }
}

TEST_P(Kernels, SoftCap) {
  expect_agreement([](TrainingBackend& backend) {
    Outputs y = {random_tensor({3, 77}, 1, 20), random_tensor({2, 5}, 2, 1e30)};
    for (Tensor& values : y) backend.forward().soft_cap(30, values);
    return y;
  });
}

TEST_P(Kernels, AttentionAndItsGradient) {
  if (!kHasOnednn) GTEST_SKIP() << "it needs oneDNN";
  constexpr int64_t kLength = 71;
  for (const AttentionShape shape : {AttentionShape{1, 1, 3},
                                     {6, 2, 24},
                                     {5, 1, 64},
                                     {6, 2, 24, 1},
                                     {2, 1, 8, 5},
                                     {4, 1, 64, 37}}) {
    const Shape wide = {2 * kLength, shape.heads * shape.head_size};
    const Shape narrow = {2 * kLength, shape.kv_heads * shape.head_size};
    const QueriesKeysValues x = {random_tensor(wide, 1), random_tensor(narrow, 2),
                                 random_tensor(narrow, 3)};
    expect_agreement([&](TrainingBackend& backend) {
      KvLayer half(DType::kF16, shape.kv_heads, shape.head_size, kLength);
      KvLayer full(DType::kF32, shape.kv_heads, shape.head_size, kLength);
      Tensor y = nan_tensor(wide);
      backend.forward().attention(shape, x.queries, x.keys, x.values,
                                  {{{&half, 0, 70, 0}, {&full, kLength, 3, 0}}}, y);
      backend.forward().attention(shape, x.queries, x.keys, x.values,
                                  {{{&half, 70, 1, 70}, {&full, kLength + 3, 68, 3}}}, y);
      QueriesKeysValues d = {nan_tensor(wide), nan_tensor(narrow), nan_tensor(narrow)};
      backend.attention_gradient(shape, {{kLength, 1, 5, kLength - 6}}, x, random_tensor(wide, 4),
                                 d);
      return Outputs{y, d.queries, d.keys, d.values};
    });
  }
}

TEST_P(Kernels, ALongSequenceHasTheSameBitsHoweverItIsShared) {
  constexpr int64_t kLength = 790;
  for (const AttentionShape shape : {AttentionShape{3, 1, 64}, {4, 2, 40, 300}, {1, 1, 96, 3}}) {
    const DType type = shape.head_size == 40 ? DType::kI8 : DType::kF16;
    const Tensor queries = random_tensor({kLength, shape.heads * shape.head_size}, 1);
    const Tensor keys = random_tensor({kLength, shape.kv_heads * shape.head_size}, 2, 3);
    const Tensor values = random_tensor(keys.shape(), 3);
    const auto attend = [&](Backend& backend, int64_t chunk) {
      KvLayer cache(type, shape.kv_heads, shape.head_size, kLength);
      Tensor y = nan_tensor(queries.shape());
      for (int64_t first = 0; first < kLength; first += chunk) {
        backend.attention(shape, queries, keys, values,
                          {{{&cache, first, std::min(chunk, kLength - first), first}}}, y);
      }
      return y;
    };
    expect_agreement(
        [&](TrainingBackend& backend) { return Outputs{attend(backend.forward(), kLength)}; });
    const Tensor whole = attend(fast_->forward(), kLength);
    for (const int threads : {1, 3}) {
      for (const int64_t chunk : {1, 7, 20})
        EXPECT_TRUE(Identical(attend(*make_backend({threads, GetParam()}), chunk), whole)) << chunk;
    }
  }
}

TEST_P(Kernels, Matmul) {
  if (!kHasOnednn) GTEST_SKIP() << "it needs oneDNN";
  const Tensor a = random_tensor({37, 50}, 1);
  const Tensor b = random_tensor({50, 21}, 2);
  expect_agreement([&](TrainingBackend& backend) {
    Outputs y = {nan_tensor({37, 21}), nan_tensor({21, 37}), nan_tensor({50, 50})};
    backend.matmul({a}, {b}, y[0]);
    backend.matmul({b, true}, {a, true}, y[1]);
    backend.matmul({a, true}, {a}, y[2]);
    backend.add_matmul({b}, {b, true}, y[2]);
    return y;
  });
}

TEST_P(Kernels, GradientsOfALayerFromBf16Factors) {
  if (!kHasOnednn) GTEST_SKIP() << "it needs oneDNN";
  const auto gradients = [](TrainingBackend& backend) {
    const QuantSpec& spec = grids::kQ4;
    Outputs y = {nan_tensor({37, 96}), nan_tensor({21, 96})};
    backend.linear_gradient(backend.pack(random_tensor({21, 96}, 1), spec),
                            backend.product_factor(random_tensor({37, 96}, 2), grids::kBlockInt8),
                            random_tensor({37, 21}, 3), y[0], y[1]);
    return y;
  };
  expect_agreement(gradients);
  const Tensor exact = gradients(*fast_)[1];
  fast_ = make_training_backend({3, GetParam()}, DType::kBf16);
  expect_agreement(gradients, 1e-2);
  EXPECT_FALSE(Near(gradients(*fast_)[1], exact, 0, 1e-4));
}

TEST_P(Kernels, NormGradientsOfManyRows) {
  const Shape shape = {150, 35};
  for (const NormKind kind : {NormKind::kRms, NormKind::kLayer}) {
    expect_agreement([&](TrainingBackend& backend) {
      Outputs y = {nan_tensor(shape), nan_tensor({35})};
      backend.norm_gradient({kind, 1e-5f, random_tensor({35}, 1)}, random_tensor(shape, 2),
                            random_tensor(shape, 3), y[0], y[1]);
      return y;
    });
  }
}

TEST_P(Kernels, Losses) {
  for (const int64_t classes : {3, 50257}) {
    const Tensor logits = random_tensor({3, classes}, 1, 4);
    expect_agreement([&](TrainingBackend& backend) {
      Outputs y = {nan_tensor({3}), nan_tensor(logits.shape()), nan_tensor({3}),
                   nan_tensor(logits.shape())};
      backend.cross_entropy(logits, {{2, kIgnoredTarget, 0}}, {y[0].values(), &y[1], 0.5});
      backend.kl_divergence(logits, random_tensor(logits.shape(), 2, 4),
                            {y[2].values(), &y[3], 0.5});
      return y;
    });
  }
}

TEST_P(Kernels, ALossKeepsANaN) {
  Tensor logits = random_tensor({1, 40}, 1);
  logits.data()[21] = NAN;
  float loss = 0;
  fast_->cross_entropy(logits, {{0}}, {{&loss, 1}});
  EXPECT_TRUE(std::isnan(loss));
}

#ifdef __x86_64__
INSTANTIATE_TEST_SUITE_P(Isas, Kernels,
                         ::testing::Values(Isa::kPortable, Isa::kAvx2, Isa::kAvxVnni, Isa::kAvx512,
                                           Isa::kAvx512Vnni, Isa::kAmx),
                         [](const auto& info) { return std::string(name_of(info.param)); });
#else
// Arm's sets share their float kernels.
INSTANTIATE_TEST_SUITE_P(Isas, Kernels, ::testing::Values(Isa::kNeon),
                         [](const auto& info) { return std::string(name_of(info.param)); });
#endif

TEST(Isa, OneThatTheMachineLacksIsRefused) {
  if (supported_isas().back() == Isa::kAmx) GTEST_SKIP() << "this processor has them all";
  EXPECT_THAT([] { make_backend({.isa = Isa::kAmx}); },
              FailsWith(ErrorCode::kUnsupported, "cannot run the amx kernels"));
}

}  // namespace
}  // namespace ingot::cpu
