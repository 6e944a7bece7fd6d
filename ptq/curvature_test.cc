#include "ptq/curvature.h"

#include <numeric>

#include "core/cluster/ranks_testing.h"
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
    return measure_curvature(model_, {grouped(windows, 0), true, true}, *backend_, mesh);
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
  std::vector<int32_t> tokens;
  for (const auto& window : windows) tokens.insert(tokens.end(), window.begin(), window.end());
  for (const std::string name : {"model.embed_tokens", "model.layers.0.self_attn.k_proj",
                                 "model.layers.0.mlp.down_proj", "model.layers.1.mlp.gate_proj"}) {
    runtime::ModelData noisy = model_;
    const Tensor& weight = *model_.parameters.at(name + ".weight").dense();
    Tensor sum = random_tensor(weight.shape(), 2, kDeviation);
    backend_->forward().add(sum, weight, sum);
    noisy.parameters.at(name + ".weight") = sum;
    const Predictor predictor = predictor_of(Model(noisy), {forward_of(backend_)});
    const double kl = evaluate({&predictor, 1}, predictor_of(Model(model_), {forward_of(backend_)}),
                               tokens, 32, *backend_)
                          .models[0]
                          .kl.value_or(NAN);
    const std::vector<float>& columns = curvature.at(name).columns;
    const double predicted =
        kDeviation * kDeviation * std::accumulate(columns.begin(), columns.end(), 0.0);
    EXPECT_GT(kl, 0.8 * predicted) << name;
    EXPECT_LT(kl, 2.5 * predicted) << name;
  }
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
