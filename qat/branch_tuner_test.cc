#include "qat/branch_tuner.h"

#include "core/tensor_testing.h"
#include "core/testing.h"
#include "ptq/methods/eigen_views.h"
#include "qat/error_moments.h"
#include "runtime/cpu/training_backend.h"
#include "runtime/model.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;
using ptq::view;
using runtime::ModelData;

constexpr int64_t kTokens = 128;
constexpr int kSteps = 800;

// The parameter is the first of the branch's two groups of layers.
class Tuning : public ::testing::TestWithParam<int> {
 protected:
  Tensor stream_after(const ModelData& model, const Tensor& before) {
    const runtime::Transformer transformer(model);
    Tensor stream = before.clone();
    transformer.input_of(backend_->forward(), groups_[GetParam() + 1], {stream}, lengths_,
                         workspace_);
    transformer.finish_branch(backend_->forward(), groups_[GetParam() + 1], workspace_);
    return stream;
  }

  Tensor random_stream(int seed) const { return random_tensor({kTokens, width_}, seed); }

  // The original, after steps towards what `goal` computes.
  ModelData tuned_towards(const ModelData& goal) {
    const runtime::LinearGroup& layers = groups_[GetParam()];
    const std::vector<float> weights(kTokens, 1);
    ErrorMoments moments(width_, 0, *backend_);
    for (int i = 0; i < 16; ++i) {
      const Tensor stream = random_stream(i);
      const Tensor inputs = runtime::Transformer(original_).input_of(
          backend_->forward(), layers, {stream}, lengths_, workspace_);
      moments.add(inputs.clone(), {}, weights, i % 2);
    }
    moments.finish(*ranks_, 16 * kTokens);
    BranchTuner tuner(original_, original_, layers, moments.factor(), moments.weight(), *backend_,
                      *ranks_);
    for (int i = 0; i < kSteps; ++i) {
      const Tensor stream = random_stream(i);
      const BranchExample example = {lengths_,
                                     {stream},
                                     stream_after(goal, stream),
                                     weights,
                                     tensor_of(std::vector<float>(width_, 1), {width_})};
      if (i == 0) tuner.probe(&example, 1);
      tuner.step(&example, 1 - static_cast<double>(i) / kSteps);
    }
    ModelData result = original_;
    for (const std::string& name : layers.names)
      result.parameters.at(name + ".weight") = tuner.tuned(name);
    return result;
  }

  double error_of(const ModelData& model, const ModelData& goal) {
    const Tensor unseen = random_stream(kSteps);
    const Tensor result = stream_after(model, unseen);
    const Tensor wanted = stream_after(goal, unseen);
    return (view(result) - view(wanted)).squaredNorm();
  }

  ModelData with_noise() const {
    ModelData model = original_;
    for (uint64_t seed = 1000; const std::string& name : groups_[GetParam()].names) {
      Tensor weight = model.parameters.at(name + ".weight").dense()->to(DType::kF32).clone();
      const double size = view(weight).norm() / std::sqrt(weight.size());
      const Tensor noise = random_tensor(weight.shape(), ++seed, size / 4);
      view(weight) += view(noise);
      model.parameters.at(name + ".weight") = weight;
    }
    return model;
  }

  std::shared_ptr<TrainingBackend> backend_ = cpu::make_training_backend({1}, DType::kI8);
  std::shared_ptr<Communicator> ranks_ = alone();
  ModelData original_ = runtime::Model::open("testdata/tiny_llama").data();
  int64_t width_ = original_.info.spec.width;
  std::vector<runtime::LinearGroup> groups_ =
      runtime::graph_of(original_.info.spec).linear_groups();
  std::vector<int64_t> lengths_ = std::vector<int64_t>(4, kTokens / 4);
  runtime::Workspace workspace_;
};

TEST_P(Tuning, FindsWeightsThatGiveTheTargetOnUnseenText) {
  const ModelData goal = with_noise();
  EXPECT_LT(error_of(tuned_towards(goal), goal), 0.3 * error_of(original_, goal));
}

TEST_P(Tuning, LeavesWeightsThatAreRightWhereTheyAre) {
  EXPECT_LT(error_of(tuned_towards(original_), original_),
            0.002 * error_of(with_noise(), original_));
}

INSTANTIATE_TEST_SUITE_P(AttentionAndMlp, Tuning, ::testing::Values(0, 2));

}  // namespace
}  // namespace ingot::qat
