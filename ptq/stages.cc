#include "ptq/stages.h"

#include <cmath>

#include "core/error.h"

namespace ingot::ptq {
namespace {

using runtime::Stage;

void check_finite(TrainingBackend& backend, const Tensor& values) {
  if (!std::isfinite(backend.sums_of_squares({&values, 1}).front())) {
    fail(ErrorCode::kNumeric, "its input holds a NaN or an infinity");
  }
}

// `bias` may be no tensor.
Tensor difference(TrainingBackend& backend, const Tensor& wanted, const Tensor& actual,
                  const Tensor& bias) {
  Tensor result = Tensor::empty(DType::kF32, wanted.shape(), wanted.device());
  backend.subtract(wanted, actual, result);
  if (bias) backend.subtract(result, bias, result);
  return result;
}

// total += transpose(left) * right, from nothing at first.
void accumulate(TrainingBackend& backend, const Tensor& left, const Tensor& right, Tensor& total) {
  if (total) return backend.add_matmul({left, true}, {right}, total);
  total = Tensor::empty(DType::kF32, {left.columns(), right.columns()}, left.device());
  backend.matmul({left, true}, {right}, total);
}

}  // namespace

std::vector<StageLayers> stages_of(const runtime::ModelSpec& spec) {
  std::vector<StageLayers> stages;
  for (int64_t block = 0; block < spec.layers; ++block) {
    const runtime::BlockNames names(block);
    stages.push_back({block, Stage::kAttentionInput, {names.query, names.key, names.value}});
    stages.push_back({block, Stage::kAttentionOutput, {names.attention_output}});
    stages.push_back({block, Stage::kMlpInput, {names.up}});
    if (spec.gated_mlp) stages.back().names.push_back(names.gate);
    stages.push_back({block, Stage::kMlpOutput, {names.down}});
  }
  stages.push_back({0, Stage::kHead, {runtime::kHeadName}});
  return stages;
}

StageWalker::StageWalker(const runtime::ModelData& original, const runtime::ModelData& result,
                         const Windows& windows, Method::Moment moments, TrainingBackend& backend)
    : original_(original),
      result_(result),
      backend_(backend),
      float_transformer_(runtime::Transformer(original).on(backend.forward().device())) {
  if (moments == Method::Moment::kOfQuantizedInputs) follow_result();
  for (const std::vector<int32_t>& window : windows) {
    float_streams_.push_back(float_transformer_.embed(backend.forward(), window));
    if (quantized_) quantized_streams_.push_back(quantized_->embed(backend.forward(), window));
  }
}

void StageWalker::follow_result() {
  // The old one goes last, so that a device keeps the weights that have not changed.
  quantized_ = runtime::Transformer(result_).on(backend_.forward().device());
}

void StageWalker::add_output(const LinearWeights& layer, const Tensor& input, Tensor& stream) {
  Tensor output = Tensor::empty(DType::kF32, stream.shape(), stream.device());
  backend_.forward().linear_and_add(input, layer, output, stream);
}

Moments StageWalker::gather(const StageLayers& layers, bool wants_moments,
                            const std::function<void(const Tensor&)>& watch) {
  Backend& forward = backend_.forward();
  const LinearWeights first =
      runtime::linear_weights(original_, layers.names.front()).mirrored(forward.device());
  Moments moments;
  for (size_t i = 0; i < float_streams_.size(); ++i) {
    const Tensor exact = float_transformer_.stage_input(forward, layers.block, layers.stage,
                                                        float_streams_[i], float_workspace_);
    check_finite(backend_, exact);
    watch(exact);
    if (layers.adds_to_stream()) add_output(first, exact, float_streams_[i]);
    if (!wants_moments) continue;
    if (!quantized_) {
      accumulate(backend_, exact, exact, moments.inputs);
      continue;
    }
    const Tensor actual = quantized_->stage_input(forward, layers.block, layers.stage,
                                                  quantized_streams_[i], quantized_workspace_);
    accumulate(backend_, actual, actual, moments.inputs);
    if (layers.adds_to_stream()) {
      accumulate(backend_,
                 difference(backend_, float_streams_[i], quantized_streams_[i], first.bias), actual,
                 moments.wanted_outputs);
    } else {
      accumulate(backend_, difference(backend_, exact, actual, {}), actual, moments.input_errors);
    }
  }
  if (moments.inputs) check_finite(backend_, moments.inputs);
  return {moments.inputs.on_host(), moments.input_errors.on_host(),
          moments.wanted_outputs.on_host()};
}

void StageWalker::advance(const StageLayers& layers) {
  if (!quantized_) return;
  follow_result();
  if (!layers.adds_to_stream()) return;
  const LinearWeights layer =
      runtime::linear_weights(result_, layers.names.front()).mirrored(backend_.forward().device());
  for (Tensor& stream : quantized_streams_) {
    add_output(layer,
               quantized_->stage_input(backend_.forward(), layers.block, layers.stage, stream,
                                       quantized_workspace_),
               stream);
  }
}

}  // namespace ingot::ptq
