#include "ptq/stream_walker.h"

#include <algorithm>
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

}  // namespace

StreamWalker::StreamWalker(const runtime::ModelData& model, std::shared_ptr<runtime::Split> split,
                           const Options& options, TrainingBackend& backend)
    : model_(model),
      split_(std::move(split)),
      backend_(backend),
      in_fixed_order_(options.in_fixed_order && backend.forward().device() == nullptr),
      transformer_(
          runtime::Transformer(split_->narrow(model), split_).on(backend.forward().device())) {
  if (in_fixed_order_) transformer_ = transformer_.in_fixed_order();
  const Communicator& replicas = *split_->mesh().replicas;
  const Cuts cuts = even_cuts(std::ssize(options.groups), replicas.size());
  for (int64_t i = 0; i < cuts[replicas.rank()]; ++i)
    first_token_ += std::ssize(options.groups[i].tokens);
  for (int64_t i = cuts[replicas.rank()]; i < cuts[replicas.rank() + 1]; ++i) {
    const auto& [tokens, lengths, types] = options.groups[i];
    lengths_.push_back(lengths);
    streams_.push_back(transformer_.embed(backend.forward(), tokens, lengths, workspace_, types));
  }
}

LinearWeights StreamWalker::float_layer(const std::string& name) const {
  LinearWeights layer = runtime::linear_weights(model_, name);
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

// Every part has all of a window's inputs, so each sums over some of its tokens.
void StreamWalker::accumulate(const Tensor& inputs, TokenWeights weights, Tensor& moment) {
  const Communicator& parts = *split_->mesh().parts;
  const Cuts cuts = even_cuts(inputs.rows(), parts.size());
  const int64_t first = cuts[parts.rank()];
  const int64_t count = cuts[parts.rank() + 1] - first;
  if (count == 0) return;
  const Tensor rows = inputs.slice_rows(first, count);
  if (weights.empty()) return backend_.add_second_moment(rows, moment);
  std::vector<float> roots(count);
  std::ranges::transform(weights.subspan(first, count), roots.begin(),
                         [](float weight) { return std::sqrt(weight); });
  Tensor scaled = Tensor::empty(DType::kF32, rows.shape(), rows.device());
  backend_.scale_rows(roots, rows, scaled);
  backend_.add_second_moment(scaled, moment);
}

std::vector<Tensor> StreamWalker::gather(const runtime::LinearGroup& layers,
                                         std::span<const TokenWeights> weightings,
                                         const std::function<void(const Tensor&)>& watch) {
  Backend& forward = backend_.forward();
  const int64_t size = runtime::linear_weights(model_, layers.names.front()).weight.columns();
  std::vector<Tensor> moments(weightings.size());
  for (Tensor& moment : moments)
    moment = Tensor::zeros(DType::kF32, {size, size}, forward.device());
  int64_t token = first_token_;
  for (size_t i = 0; i < streams_.size(); token += streams_[i++].front().rows()) {
    const Tensor inputs =
        transformer_.input_of(forward, layers, streams_[i], lengths_[i], workspace_);
    check_finite(backend_, inputs);
    watch(inputs);
    for (size_t k = 0; k < moments.size(); ++k)
      accumulate(inputs, weightings[k].subspan(weightings[k].empty() ? 0 : token), moments[k]);
    if (layers.ends_branch) transformer_.finish_branch(forward, layers, workspace_);
  }
  for (Tensor& moment : moments) {
    split_->mesh().own_stage->all_reduce(moment);
    check_finite(backend_, moment);
    moment = moment.on_host();
    make_symmetric(moment);
  }
  return moments;
}

void StreamWalker::pass_streams() {
  for (runtime::Streams& own : streams_) split_->pass_streams(std::exchange(own, {}));
}

}  // namespace ingot::ptq
