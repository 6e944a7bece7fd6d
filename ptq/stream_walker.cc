#include "ptq/stream_walker.h"

#include <cmath>
#include <utility>

#include "core/cluster/exchange.h"
#include "core/error.h"

namespace ingot::ptq {
namespace {

void check_finite(TrainingBackend& backend, const Tensor& values) {
  if (!std::isfinite(backend.sums_of_squares({&values, 1}).front())) {
    fail(ErrorCode::kNumeric, "its input holds a NaN or an infinity");
  }
}

Tensor difference(TrainingBackend& backend, const Tensor& wanted, const Tensor& actual) {
  Tensor result = Tensor::empty(DType::kF32, wanted.shape(), wanted.device());
  backend.subtract(wanted, actual, result);
  return result;
}

}  // namespace

StreamWalker::StreamWalker(const runtime::ModelData& original, const runtime::ModelData& result,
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
    float_streams_.push_back(
        float_transformer_.embed(backend.forward(), tokens, lengths, float_workspace_));
    if (quantized_)
      quantized_streams_.push_back(
          quantized_->embed(backend.forward(), tokens, lengths, quantized_workspace_));
  }
}

LinearWeights StreamWalker::float_layer(const std::string& name) const {
  LinearWeights layer = runtime::linear_weights(original_, name);
  layer.weight = split_->own_rows(name, layer.weight);
  if (layer.bias) layer.bias = *split_->own_rows(name, layer.bias).dense();
  layer.fixed_order = in_fixed_order_;
  return layer.mirrored(backend_.forward().device());
}

Tensor StreamWalker::output_of(const LinearWeights& layer, const Tensor& input) {
  Tensor output = Tensor::empty(
      DType::kF32, {input.rows(), split_->place_of(layer.name).rows.back()}, input.device());
  split_->multiply(backend_.forward(), input, layer, output);
  return output;
}

Moments StreamWalker::no_moments(const runtime::LinearGroup& layers) const {
  const Shape shape = runtime::linear_weights(original_, layers.names.front()).weight.shape();
  const auto zeros = [&](int64_t rows) {
    return Tensor::zeros(DType::kF32, {rows, shape[1]}, backend_.forward().device());
  };
  Moments moments = {zeros(shape[1])};
  if (quantized_ && layers.stream_factor) moments.wanted_outputs = zeros(shape[0]);
  if (quantized_ && !layers.stream_factor) moments.input_errors = zeros(shape[1]);
  return moments;
}

// Every part has all of a window's inputs, so each sums over some of its tokens.
void StreamWalker::accumulate(const Tensor& left, const Tensor& right, Tensor& total) {
  const Communicator& parts = *split_->mesh().parts;
  const Cuts cuts = even_cuts(left.rows(), parts.size());
  const int64_t first = cuts[parts.rank()];
  if (const int64_t count = cuts[parts.rank() + 1] - first; count > 0)
    backend_.add_matmul({left.slice_rows(first, count), true}, {right.slice_rows(first, count)},
                        total);
}

Moments StreamWalker::gather(const runtime::LinearGroup& layers, bool wants_moments,
                             const std::function<void(const Tensor&)>& watch) {
  Backend& forward = backend_.forward();
  const Tensor bias =
      runtime::linear_weights(original_, layers.names.front()).bias.on(forward.device());
  Moments moments = wants_moments ? no_moments(layers) : Moments();
  for (size_t i = 0; i < float_streams_.size(); ++i) {
    const Tensor exact = float_transformer_.input_of(forward, layers, float_streams_[i],
                                                     lengths_[i], float_workspace_);
    check_finite(backend_, exact);
    watch(exact);
    if (wants_moments && !quantized_) accumulate(exact, exact, moments.inputs);
    // This may overwrite `exact`.
    if (layers.stream_factor) float_transformer_.finish_branch(forward, layers, float_workspace_);
    if (!wants_moments || !quantized_) continue;
    const Tensor actual = quantized_->input_of(forward, layers, quantized_streams_[i], lengths_[i],
                                               quantized_workspace_);
    accumulate(actual, actual, moments.inputs);
    if (!layers.stream_factor) {
      accumulate(difference(backend_, exact, actual), actual, moments.input_errors);
      continue;
    }
    // The product that would bring the quantized stream back to the float one.
    Tensor wanted = difference(backend_, float_streams_[i], quantized_streams_[i]);
    if (layers.stream_factor != 1) forward.scale(1 / *layers.stream_factor, wanted);
    if (bias) backend_.subtract(wanted, bias, wanted);
    accumulate(wanted, actual, moments.wanted_outputs);
  }
  for (const Tensor& moment : {moments.inputs, moments.input_errors, moments.wanted_outputs}) {
    if (moment) split_->mesh().own_stage->all_reduce(moment);
  }
  if (moments.inputs) check_finite(backend_, moments.inputs);
  return {moments.inputs.on_host(), moments.input_errors.on_host(),
          moments.wanted_outputs.on_host()};
}

void StreamWalker::pass_streams() {
  for (size_t i = 0; i < float_streams_.size(); ++i) {
    split_->pass_stream(std::exchange(float_streams_[i], {}));
    if (quantized_) split_->pass_stream(std::exchange(quantized_streams_[i], {}));
  }
}

void StreamWalker::advance(const runtime::LinearGroup& layers) {
  if (!quantized_ || layers.names.front() == runtime::kHeadName) return;
  Backend& forward = backend_.forward();
  quantized_->reread(result_, layers, forward.device());
  for (size_t i = 0; layers.stream_factor && i < quantized_streams_.size(); ++i) {
    quantized_->input_of(forward, layers, quantized_streams_[i], lengths_[i], quantized_workspace_);
    quantized_->finish_branch(forward, layers, quantized_workspace_);
  }
}

}  // namespace ingot::ptq
