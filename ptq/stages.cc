#include "ptq/stages.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace ingot::ptq {
namespace {

using runtime::Stage;

void check_finite(const Tensor& values) {
  if (!std::isfinite(range_of({}, values.data(), values.size()).extreme)) {
    fail(ErrorCode::kNumeric, "its input holds a NaN or an infinity");
  }
}

// `bias` may be no tensor.
Tensor difference(const Tensor& wanted, const Tensor& actual, const Tensor& bias) {
  Tensor result = Tensor::empty(DType::kF32, wanted.shape());
  for (int64_t row = 0; row < result.rows(); ++row) {
    float* values = result.row(row);
    std::transform(wanted.row(row), wanted.row(row + 1), actual.row(row), values, std::minus<>());
    if (bias) std::transform(values, values + bias.size(), bias.data(), values, std::minus<>());
  }
  return result;
}

// total += transpose(left) * right, from nothing at first.
void accumulate(TrainingBackend& backend, const Tensor& left, const Tensor& right, Tensor& total) {
  if (total) return backend.add_matmul({left, true}, {right}, total);
  total = Tensor::empty(DType::kF32, {left.columns(), right.columns()});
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
    : original_(original), result_(result), backend_(backend), float_transformer_(original) {
  const runtime::Transformer quantized(result);
  for (const std::vector<int32_t>& window : windows) {
    float_streams_.push_back(float_transformer_.embed(backend.forward(), window));
    if (moments == Method::Moment::kOfQuantizedInputs) {
      quantized_streams_.push_back(quantized.embed(backend.forward(), window));
    }
  }
}

void StageWalker::add_output(const LinearWeights& layer, const Tensor& input, Tensor& stream) {
  Tensor output = Tensor::empty(DType::kF32, stream.shape());
  backend_.forward().linear(input, {{{&layer, &output}}});
  backend_.forward().add(stream, output, stream);
}

Moments StageWalker::gather(const StageLayers& layers, bool wants_moments,
                            const std::function<void(const Tensor&)>& watch) {
  Backend& forward = backend_.forward();
  const runtime::Transformer quantized(result_);
  const LinearWeights first = runtime::linear_weights(original_, layers.names.front());
  Moments moments;
  for (size_t i = 0; i < float_streams_.size(); ++i) {
    const Tensor exact = float_transformer_.stage_input(forward, layers.block, layers.stage,
                                                        float_streams_[i], float_workspace_);
    check_finite(exact);
    watch(exact);
    if (layers.adds_to_stream()) add_output(first, exact, float_streams_[i]);
    if (!wants_moments) continue;
    if (quantized_streams_.empty()) {
      accumulate(backend_, exact, exact, moments.inputs);
      continue;
    }
    const Tensor actual = quantized.stage_input(forward, layers.block, layers.stage,
                                                quantized_streams_[i], quantized_workspace_);
    accumulate(backend_, actual, actual, moments.inputs);
    if (layers.adds_to_stream()) {
      accumulate(backend_, difference(float_streams_[i], quantized_streams_[i], first.bias), actual,
                 moments.wanted_outputs);
    } else {
      accumulate(backend_, difference(exact, actual, {}), actual, moments.input_errors);
    }
  }
  if (moments.inputs) check_finite(moments.inputs);
  return moments;
}

void StageWalker::advance(const StageLayers& layers) {
  if (!layers.adds_to_stream()) return;
  const runtime::Transformer quantized(result_);
  const LinearWeights layer = runtime::linear_weights(result_, layers.names.front());
  for (Tensor& stream : quantized_streams_) {
    add_output(layer,
               quantized.stage_input(backend_.forward(), layers.block, layers.stage, stream,
                                     quantized_workspace_),
               stream);
  }
}

}  // namespace ingot::ptq
