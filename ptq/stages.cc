#include "ptq/stages.h"

#include <cmath>
#include <utility>

#include "core/cluster/exchange.h"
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
                         std::shared_ptr<runtime::Split> split, const Options& options,
                         TrainingBackend& backend)
    : original_(original),
      result_(result),
      split_(std::move(split)),
      backend_(backend),
      in_fixed_order_(options.in_fixed_order && backend.forward().device() == nullptr),
      float_transformer_(
          runtime::Transformer(split_->narrow(original), split_).on(backend.forward().device())) {
  if (in_fixed_order_) float_transformer_ = float_transformer_.in_fixed_order();
  if (options.moments == Method::Moment::kOfQuantizedInputs)
    quantized_ = runtime::Transformer(result_, split_).on(backend.forward().device());
  const Communicator& replicas = *split_->mesh().replicas;
  const Cuts cuts = even_cuts(std::ssize(options.groups), replicas.size());
  for (int64_t i = cuts[replicas.rank()]; i < cuts[replicas.rank() + 1]; ++i) {
    const auto& [tokens, lengths] = options.groups[i];
    lengths_.push_back(lengths);
    float_streams_.push_back(float_transformer_.embed(backend.forward(), tokens, lengths));
    if (quantized_)
      quantized_streams_.push_back(quantized_->embed(backend.forward(), tokens, lengths));
  }
}

LinearWeights StageWalker::float_layer(const std::string& name) const {
  LinearWeights layer = runtime::linear_weights(original_, name);
  layer.weight = split_->own_rows(name, layer.weight);
  if (layer.bias) layer.bias = *split_->own_rows(name, layer.bias).dense();
  layer.fixed_order = in_fixed_order_;
  return layer.mirrored(backend_.forward().device());
}

Tensor StageWalker::output_of(const LinearWeights& layer, const Tensor& input) {
  Tensor output = Tensor::empty(
      DType::kF32, {input.rows(), split_->place_of(layer.name).rows.back()}, input.device());
  split_->multiply(backend_.forward(), input, layer, output);
  return output;
}

void StageWalker::add_output(const LinearWeights& layer, const Tensor& input, Tensor& stream) {
  backend_.forward().add(stream, output_of(layer, input), stream);
}

Moments StageWalker::no_moments(const StageLayers& layers) const {
  const Shape shape = runtime::linear_weights(original_, layers.names.front()).weight.shape();
  const auto zeros = [&](int64_t rows) {
    return Tensor::zeros(DType::kF32, {rows, shape[1]}, backend_.forward().device());
  };
  Moments moments = {zeros(shape[1])};
  if (quantized_ && layers.adds_to_stream()) moments.wanted_outputs = zeros(shape[0]);
  if (quantized_ && !layers.adds_to_stream()) moments.input_errors = zeros(shape[1]);
  return moments;
}

// Every part has all of a window's inputs, so each sums over some of its tokens.
void StageWalker::accumulate(const Tensor& left, const Tensor& right, Tensor& total) {
  const Communicator& parts = *split_->mesh().parts;
  const Cuts cuts = even_cuts(left.rows(), parts.size());
  const int64_t first = cuts[parts.rank()];
  if (const int64_t count = cuts[parts.rank() + 1] - first; count > 0)
    backend_.add_matmul({left.slice_rows(first, count), true}, {right.slice_rows(first, count)},
                        total);
}

Moments StageWalker::gather(const StageLayers& layers, bool wants_moments,
                            const std::function<void(const Tensor&)>& watch) {
  Backend& forward = backend_.forward();
  const LinearWeights first = float_layer(layers.names.front());
  const Tensor bias = runtime::linear_weights(original_, first.name).bias.on(forward.device());
  Moments moments = wants_moments ? no_moments(layers) : Moments();
  for (size_t i = 0; i < float_streams_.size(); ++i) {
    const Tensor exact = float_transformer_.stage_input(
        forward, layers.block, layers.stage, float_streams_[i], lengths_[i], float_workspace_);
    check_finite(backend_, exact);
    watch(exact);
    if (layers.adds_to_stream()) add_output(first, exact, float_streams_[i]);
    if (!wants_moments) continue;
    if (!quantized_) {
      accumulate(exact, exact, moments.inputs);
      continue;
    }
    const Tensor actual =
        quantized_->stage_input(forward, layers.block, layers.stage, quantized_streams_[i],
                                lengths_[i], quantized_workspace_);
    accumulate(actual, actual, moments.inputs);
    if (layers.adds_to_stream()) {
      accumulate(difference(backend_, float_streams_[i], quantized_streams_[i], bias), actual,
                 moments.wanted_outputs);
    } else {
      accumulate(difference(backend_, exact, actual, {}), actual, moments.input_errors);
    }
  }
  for (const Tensor& moment : {moments.inputs, moments.input_errors, moments.wanted_outputs}) {
    if (moment) split_->mesh().own_stage->all_reduce(moment);
  }
  if (moments.inputs) check_finite(backend_, moments.inputs);
  return {moments.inputs.on_host(), moments.input_errors.on_host(),
          moments.wanted_outputs.on_host()};
}

void StageWalker::pass_streams() {
  for (size_t i = 0; i < float_streams_.size(); ++i) {
    split_->pass_stream(std::exchange(float_streams_[i], {}));
    if (quantized_) split_->pass_stream(std::exchange(quantized_streams_[i], {}));
  }
}

void StageWalker::advance(const StageLayers& layers) {
  if (!quantized_ || layers.stage == Stage::kHead) return;
  quantized_->reread_block(result_, layers.block, backend_.forward().device());
  if (!layers.adds_to_stream()) return;
  const LinearWeights layer =
      runtime::linear_weights(result_, layers.names.front()).mirrored(backend_.forward().device());
  for (size_t i = 0; i < quantized_streams_.size(); ++i) {
    Tensor& stream = quantized_streams_[i];
    add_output(layer,
               quantized_->stage_input(backend_.forward(), layers.block, layers.stage, stream,
                                       lengths_[i], quantized_workspace_),
               stream);
  }
}

}  // namespace ingot::ptq
