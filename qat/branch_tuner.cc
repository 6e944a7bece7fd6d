#include "qat/branch_tuner.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "core/autograd/ops.h"
#include "core/cluster/exchange.h"
#include "core/quant/grids.h"
#include "core/random.h"
#include "ptq/methods/eigen_views.h"
#include "qat/error_moments.h"
#include "qat/stream_weights.h"
#include "runtime/model/transformer.h"

namespace ingot::qat {
namespace {

using ptq::view;

// A step goes this share of the way to its example's own solution, for each token that it has for
// each input. Longer ones add more noise than they learn, and past the second figure the few
// directions that all tokens share would swing.
constexpr double kRatePerTokenAndInput = 0.005;
constexpr double kHighestRate = 0.012;
// Each row's curvature grows by this share of the median one, since a probe may miss a rare neuron.
constexpr float kDamping = 0.3f;

class LinearOf final : public Linear {
 public:
  using Forward = std::function<Variable(Tape& tape, const Variable& input)>;

  LinearOf(const Linear& replaced, Forward forward)
      : Linear(replaced.weight(), replaced.bias()), forward_(std::move(forward)) {}
  Variable forward(Tape& tape, const Variable& input) override { return forward_(tape, input); }

 private:
  Forward forward_;
};

// Each token's share of the example's weight, to the power of a half.
std::vector<float> roots_of_shares(std::span<const float> weights) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<float> roots;
  for (const float weight : weights) roots.push_back(static_cast<float>(std::sqrt(weight / total)));
  return roots;
}

}  // namespace

// Puts the tuned layers, and the model's own forms of the others, into the branch.
class BranchTuner::Layers final : public ModuleVisitor {
 public:
  Layers(BranchTuner& tuner, const runtime::ModelData& model) : tuner_(tuner), model_(model) {
    const runtime::Graph graph = runtime::graph_of(model.info.spec);
    for (const runtime::LinearGroup& group : graph.linear_groups()) {
      if (group.segment == tuner.segment_)
        names_.insert(names_.end(), group.names.begin(), group.names.end());
    }
  }

  void linear(const std::string& name, std::unique_ptr<Linear>& layer) override {
    if (std::ranges::find(names_, name) == names_.end()) return;
    const auto found = tuner_.tuned_.find(name);
    layer = std::make_unique<LinearOf>(*layer, found != tuner_.tuned_.end()
                                                   ? tuned(found->second.white, layer->bias())
                                                   : fixed(name, *layer));
  }

 private:
  LinearOf::Forward tuned(const Variable& white, const Variable& bias) const {
    return [&tuner = tuner_, white, bias](Tape& tape, const Variable& input) {
      if (tuner.read_ != input) {
        Tensor whitened = tape.allocate(input.value().shape());
        tape.backend().matmul({input.value()}, {tuner.whitening_, true}, whitened);
        tuner.white_ = Variable(whitened);
        tuner.read_ = input.without_value();
      }
      return ops::quantized_linear(tape, tuner.white_, white, bias,
                                   tape.backend().pack(white.value(), grids::kQ8),
                                   grids::kBlockInt8);
    };
  }

  LinearOf::Forward fixed(const std::string& name, const Linear& layer) const {
    const LinearWeights shipped = runtime::linear_weights(model_, name);
    return [weight = layer.weight(), bias = layer.bias(), grid = shipped.inputs,
            stored = shipped.weight.on(tuner_.backend_.forward().device())](Tape& tape,
                                                                            const Variable& input) {
      return ops::quantized_linear(tape, input, weight, bias, stored, grid);
    };
  }

  BranchTuner& tuner_;
  const runtime::ModelData& model_;
  std::vector<std::string> names_;  // Of the branch's layers.
};

BranchTuner::BranchTuner(const runtime::ModelData& original, const runtime::ModelData& model,
                         const runtime::LinearGroup& layers, const ptq::InputFactor& inputs,
                         double weight, TrainingBackend& backend, Communicator& ranks)
    : original_(original),
      info_(model.info),
      segment_(layers.segment),
      backend_(backend),
      ranks_(ranks),
      root_(inputs.root()),
      whitening_(inputs.solved(root_.transposed(), backend.forward().threads())),
      taped_({original.info, original.parameters}, /*freezes_matrices=*/true),
      tape_(std::shared_ptr<TrainingBackend>(std::shared_ptr<void>(), &backend)) {
  Device* device = backend.forward().device();
  view(root_) /= static_cast<float>(std::sqrt(weight));
  view(whitening_) *= static_cast<float>(std::sqrt(weight));
  whitening_ = whitening_.on(device);
  for (const std::string& name : layers.names) {
    const Tensor values = original.parameters.at(name + ".weight").dense()->to(DType::kF32);
    tuned_[name] = {Variable(product_of(backend, values, root_).on(device), true),
                    std::vector<float>(values.rows())};
  }
  for (const auto& [name, parameter] : taped_.parameters()) {
    parameter.freeze();
    // The matrices of other branches are never read, and stay where they are.
    if (parameter.value().shape().size() == 1)
      parameter.mutable_value() = parameter.value().on(device);
  }
  Layers setter(*this, model);
  taped_.visit(setter);
}

Variable BranchTuner::run(const BranchExample& example) {
  return taped_.branch(tape_, info_, segment_, example.streams, example.lengths);
}

std::vector<float> BranchTuner::squares_of_rows(const Tensor& gradient) {
  const Tensor sums = backend_.squares_by_margin(gradient).rows;
  std::vector<float> means(sums.values().begin(), sums.values().end());
  for (float& mean : means) mean /= static_cast<float>(gradient.columns());
  return means;
}

// Under random signs for errors, the mean square of a gradient is the Gauss-Newton diagonal.
void BranchTuner::probe(const BranchExample* example, uint64_t seed) {
  if (example != nullptr) {
    Tensor signs = Tensor::empty(DType::kF32, example->target.shape());
    Random random(seed);
    for (float& sign : signs.values()) sign = random.bits() % 2 == 0 ? 1 : -1;
    signs = signs.on(example->target.device());
    backend_.scale_rows(roots_of_shares(example->weights), signs, signs);
    backend_.scale_columns(example->channel_factors, signs);
    tape_.backward_from(run(*example), std::move(signs));
  }
  probes_ += sum_over(ranks_, example != nullptr ? 1 : 0);
  for (auto& [name, layer] : tuned_) {
    Tensor squares = Tensor::zeros(DType::kF32, {std::ssize(layer.curvatures)});
    if (const Tensor gradient = std::exchange(layer.white.gradient(), {}))
      std::ranges::copy(squares_of_rows(gradient), squares.data());
    ranks_.all_reduce(squares);
    std::ranges::transform(layer.curvatures, squares.values(), layer.curvatures.begin(),
                           std::plus());
  }
}

void BranchTuner::step(const BranchExample* example, double pace) {
  double tokens = 0;
  double noise = 0;
  if (example != nullptr) {
    Variable result = run(*example);
    Tensor errors = tape_.allocate(example->target.shape());
    backend_.subtract(example->target, result.value(), errors);
    std::vector<float> roots = roots_of_shares(example->weights);
    backend_.scale_rows(roots, errors, errors);
    backend_.scale_columns(example->channel_factors, errors);
    const std::vector<float> squares = squares_of_rows(errors);
    const std::vector<float> kept = shares_to_keep(squares);
    tokens = static_cast<double>(errors.rows());
    noise = std::inner_product(squares.begin(), squares.end(), kept.begin(), 0.0) / tokens;
    std::ranges::transform(roots, kept, roots.begin(), std::multiplies());
    backend_.scale_rows(roots, errors, errors);
    backend_.scale_columns(example->channel_factors, errors);
    tape_.backward_from(std::move(result), std::move(errors));
  }
  // The ranks' steps add up as if they had followed one another, within the highest rate.
  const double steppers = sum_over(ranks_, example != nullptr ? 1 : 0);
  const double rate = std::min(kRatePerTokenAndInput * tokens / static_cast<double>(root_.rows()),
                               kHighestRate / steppers);
  for (auto& [name, layer] : tuned_) move(layer, pace * rate, noise);
}

// `noise` times a row's curvature is the mean square that its gradient has by chance. A larger one
// comes of tokens that are alike, which would pull the row too far, so it is clipped to that.
void BranchTuner::move(Tuned& layer, double rate, double noise) {
  Tensor change = std::exchange(layer.white.gradient(), {});
  if (change) {
    std::vector<float> factors = squares_of_rows(change);
    const float least = kDamping * ptq::middle_of(layer.curvatures);
    for (size_t row = 0; row < factors.size(); ++row) {
      const double curvature = (layer.curvatures[row] + least) / probes_;
      const double expected = curvature * noise;
      factors[row] = expected > 0
                         ? static_cast<float>(rate / curvature /
                                              std::sqrt(std::max(factors[row] / expected, 1.0)))
                         : 0;
    }
    backend_.scale_rows(factors, change, change);
  } else {
    change = tape_.allocate(layer.white.value().shape());
    change.fill_with_zeros();
  }
  ranks_.all_reduce(change);
  Tensor& value = layer.white.mutable_value();
  backend_.forward().add(value, change, value);
}

// Only the change goes through the inverse, which is less exact than the weight is.
Tensor BranchTuner::tuned(const std::string& name) const {
  const Tensor first = original_.parameters.at(name + ".weight").dense()->to(DType::kF32);
  Tensor change = product_of(backend_, first, root_);
  const Tensor white = tuned_.at(name).white.value().on_host();
  view(change) = view(white) - view(change);
  Tensor result = product_of(backend_, change, whitening_);
  view(result) += view(first);
  return result;
}

}  // namespace ingot::qat
