#include "ptq/curvature.h"

#include <numeric>

#include "core/cluster/ranks_testing.h"
#include "core/quant/grids.h"
#include "core/tensor_testing.h"
#include "ptq/evaluate.h"
#include "ptq/testing.h"
#include "runtime/cpu/training_backend.h"

namespace ingot::ptq {
namespace {

using namespace ingot::testing;
using runtime::Model;

class Curvatures : public ::testing::Test {
 protected:
  Curvature measured(const Windows& windows, const Mesh& mesh = {}) {
    return measure_curvature(model_,
                             {grouped(windows, 0), true, true, false, {}, {&grids::kBlockInt8, 1}},
                             *backend_, mesh);
  }

  // The windows have one length.
  double kl_of(const runtime::ModelData& changed, const Windows& windows) {
    std::vector<int32_t> tokens;
    for (const auto& window : windows) tokens.insert(tokens.end(), window.begin(), window.end());
    const Predictor predictor = predictor_of(Model(changed), {forward_of(backend_)});
    return evaluate({&predictor, 1}, predictor_of(Model(model_), {forward_of(backend_)}), tokens,
                    std::ssize(windows.front()), *backend_)
        .models[0]
        .kl.value_or(NAN);
  }

  runtime::ModelData model_ =
      Model::open("testdata/tiny_llama").data().with_float_type(DType::kF32);
  std::shared_ptr<TrainingBackend> backend_ = cpu::make_training_backend({1});
};

// Noise is not made up for as GPTQ's errors are, so it costs more, but by a small factor.
TEST_F(Curvatures, PredictTheKlOfNoiseInAMatrix) {
  constexpr double kDeviation = 0.002;
  const Windows windows = random_windows(24, 32, 1);
  const Curvature curvature = measured(windows);
  for (const std::string name : {"model.embed_tokens", "model.layers.0.self_attn.k_proj",
                                 "model.layers.0.mlp.down_proj", "model.layers.1.mlp.gate_proj"}) {
    runtime::ModelData noisy = model_;
    const Tensor& weight = *model_.parameters.at(name + ".weight").dense();
    Tensor sum = random_tensor(weight.shape(), 2, kDeviation);
    backend_->forward().add(sum, weight, sum);
    noisy.parameters.at(name + ".weight") = sum;
    const double kl = kl_of(noisy, windows);
    const std::vector<float>& columns = curvature.at(name).columns;
    const double predicted =
        kDeviation * kDeviation * std::accumulate(columns.begin(), columns.end(), 0.0);
    EXPECT_GT(kl, 0.8 * predicted) << name;
    EXPECT_LT(kl, 2.5 * predicted) << name;
  }
}

TEST_F(Curvatures, PredictTheKlOfRoundingALayersInputs) {
  const std::string name = "model.layers.0.mlp.up_proj";
  // A huge input that nothing reads, which coarsens the steps of the others in its group.
  const auto change = [&](const std::string& parameter, float value) {
    Tensor values = model_.parameters.at(parameter + ".weight").dense()->to(DType::kF32).clone();
    for (int64_t i = 0; i < values.size(); i += model_.info.spec.width) values.data()[i] = value;
    model_.parameters.at(parameter + ".weight") = values;
  };
  change("model.layers.0.post_attention_layernorm", 50);
  change("model.layers.0.mlp.gate_proj", 0);
  change(name, 0);
  std::vector<QuantSpec> grids(3, grids::kBlockInt8);
  grids[1].group_size = 64;
  grids[2].group_size = 256;
  const Windows windows = random_windows(24, 32, 1);
  const std::vector<float> predicted =
      measure_curvature(model_, {grouped(windows, 0), true, true, false, {}, grids}, *backend_, {})
          .at(name)
          .inputs;
  for (const int i : {0, 1}) {
    runtime::ModelData rounded = model_;
    rounded.activations[name].inputs = grids[i];
    EXPECT_NEAR(kl_of(rounded, windows) / predicted.at(i), 1, 0.25) << i;
  }
  EXPECT_GT(predicted[1], 1.5 * predicted[0]);
  EXPECT_EQ(predicted[2], 0);
}

TEST_F(Curvatures, AreTheSameFromSeveralRanks) {
  const Windows windows = random_windows(5, 16, 1);
  const Curvature expected = measured(windows);
  const auto near = [](const std::vector<float>& actual, const std::vector<float>& wanted) {
    return Near(tensor_of(actual, {std::ssize(actual)}), tensor_of(wanted, {std::ssize(wanted)}), 0,
                1e-3);
  };
  on_ranks(3, [&](const auto& ranks) {
    for (const auto& [name, actual] : measured(windows, Mesh::of(ranks))) {
      EXPECT_TRUE(actual.moment || near(actual.token_weights, expected.at(name).token_weights))
          << name;
      EXPECT_TRUE(near(actual.rows, expected.at(name).rows)) << name;
      EXPECT_TRUE(near(actual.columns, expected.at(name).columns)) << name;
      // The embedding's is that of the head.
      EXPECT_GT(actual.inputs.at(0), 0) << name;
      EXPECT_TRUE(near(actual.inputs, expected.at(name).inputs)) << name;
    }
  });
}

TEST_F(Curvatures, RecomputingBlocksChangesNothingAndTakesLess) {
  const Windows windows = random_windows(2, 16, 1);
  const Curvature kept = measured(windows);
  for (const auto& [name, again] :
       measure_curvature(model_, {grouped(windows, 0), true, true, true}, *backend_, {}))
    EXPECT_EQ(again.columns, kept.at(name).columns) << name;
  EXPECT_LT(curvature_memory(model_, 512, 512, true, true),
            curvature_memory(model_, 512, 512, true, false));
}

TEST_F(Curvatures, TokensCountAlikeWhereNothingDependsOnALayer) {
  Weight& down = model_.parameters.at("model.layers.1.mlp.down_proj.weight");
  down = Tensor::zeros(DType::kF32, down.shape());
  const MatrixCurvature unused =
      measured(random_windows(2, 16, 1)).at("model.layers.1.mlp.up_proj");
  EXPECT_THAT(unused.token_weights, ::testing::Each(0.5f));
  EXPECT_THAT(unused.columns, ::testing::Each(0));
}

}  // namespace
}  // namespace ingot::ptq
