// AWQ (Lin et al., 2024): enlarges the weights of busy input channels before rounding, and then
// clips each group's range. Both searches minimize the squared error of the layers' outputs, which
// the inputs' second moment gives exactly. Doing neither is always among the candidates.

#include <algorithm>
#include <cmath>
#include <utility>

#include "ptq/methods/eigen_views.h"
#include "ptq/methods/grid_search.h"
#include "ptq/methods/method.h"

namespace ingot::ptq {
namespace awq {
namespace {

constexpr int kAlphaSteps = 10;
constexpr std::array kClipFactors = {1.0f, 0.95f, 0.9f, 0.85f, 0.8f, 0.75f, 0.7f, 0.6f, 0.5f};
// Longer groups are clipped by the moment's diagonal alone.
constexpr int64_t kLongestExactGroup = 256;

// Each channel's mean magnitude, as a share of its group's largest.
Channels relative_weight_sizes(const Problem& problem) {
  Channels sums = Channels::Zero(problem.layers.front().weight.columns());
  for_each_layer(problem, [&](const Tensor& weight, const QuantSpec& grid) {
    const Tensor values = weight.to(DType::kF32);
    const int64_t length = grid.group_length(sums.size());
    for (int64_t row = 0; row < values.rows(); ++row) {
      for (int64_t first = 0; first < sums.size(); first += length) {
        const int64_t count = std::min(length, sums.size() - first);
        const auto sizes = view(values).row(row).segment(first, count).array().abs();
        sums.segment(first, count) += sizes / std::max(sizes.maxCoeff(), 1e-30f);
      }
    }
  });
  return sums;
}

class Search {
 public:
  Search(const Problem& problem, TrainingBackend& backend)
      : problem_(problem),
        backend_(backend),
        threads_(backend.forward().threads()),
        moments_(problem.layers.front().moment.on(backend.forward().device())) {}

  void try_scales(const Channels& scales) {
    keep_if_better(scales, [&](const Tensor& weight, const QuantSpec& grid) {
      return PackedMatrix::quantize(weight, grid, threads_);
    });
  }

  void try_clipping() {
    const Channels scales = best_scales_;
    keep_if_better(scales, [&](const Tensor& weight, const QuantSpec& grid) {
      return round_to(search_grids(weight, grid, kClipFactors, clip_cost(grid, scales), threads_),
                      weight, threads_);
    });
  }

  Solution result() && { return {std::move(best_), tensor_of(best_scales_)}; }

 private:
  template <class Pack>
  void keep_if_better(const Channels& scales, const Pack& pack) {
    std::vector<PackedMatrix> packed;
    double error = 0;
    for_each_layer(problem_, [&](const Tensor& weight, const QuantSpec& grid) {
      packed.push_back(pack(divide_columns(weight, scales), grid));
      error += output_error(weight, packed.back(), scales);
    });
    if (!best_.empty() && !(error < least_error_)) return;
    least_error_ = error;
    best_ = std::move(packed);
    best_scales_ = scales;
  }

  double output_error(const Tensor& weight, const PackedMatrix& packed, const Channels& scales) {
    const Tensor original = weight.to(DType::kF32);
    Tensor change = Tensor::empty(DType::kF32, weight.shape());
    packed.dequantize(0, packed.rows(), change.data());
    view(change).array() = view(change).array().rowwise() * scales - view(original).array();
    Tensor product = Tensor::empty(DType::kF32, weight.shape());
    backend_.matmul({change}, {moments_}, product);
    return view(change).cwiseProduct(view(product)).rowwise().sum().cast<double>().sum();
  }

  GroupCost clip_cost(const QuantSpec& grid, const Channels& scales) const {
    const auto moment = view(problem_.layers.front().moment);
    const int64_t length = grid.group_length(scales.size());
    if (length > kLongestExactGroup) {
      const Channels diagonal = moment.diagonal().transpose().array() * scales.square();
      return weighted_squares({diagonal.begin(), diagonal.end()});
    }
    std::vector<Eigen::MatrixXf> blocks;
    for (int64_t first = 0; first < scales.size(); first += length) {
      const int64_t count = std::min(length, scales.size() - first);
      const Eigen::VectorXf part = scales.segment(first, count).transpose();
      blocks.emplace_back(part.asDiagonal() * moment.block(first, first, count, count) *
                          part.asDiagonal());
    }
    return [blocks = std::move(blocks), length](int64_t first, std::span<const float> errors) {
      const Eigen::Map<const Eigen::VectorXf> error(errors.data(), std::ssize(errors));
      return error.dot(blocks[first / length] * error);
    };
  }

  const Problem& problem_;
  TrainingBackend& backend_;
  ThreadPool& threads_;
  Tensor moments_;  // Where the back end computes, since every candidate reads them.
  double least_error_ = 0;
  std::vector<PackedMatrix> best_;
  Channels best_scales_;
};

Solution solve(const Problem& problem, TrainingBackend& backend) {
  const Channels inputs = floored(channels_of(problem.observer->mean_magnitudes()));
  const Channels weights = floored(relative_weight_sizes(problem));
  Search search(problem, backend);
  search.try_scales(Channels::Ones(inputs.size()));
  for (int step = 0; step <= kAlphaSteps; ++step) {
    const float alpha = static_cast<float>(step) / kAlphaSteps;
    const Channels scales = weights.pow(1 - alpha) / inputs.pow(alpha);
    search.try_scales(scales / std::sqrt(scales.maxCoeff()) / std::sqrt(scales.minCoeff()));
  }
  search.try_clipping();
  return std::move(search).result();
}

}  // namespace
}  // namespace awq

const Method kAwq = {.solve = awq::solve, .needs_observer = true, .needs_moment = true};

}  // namespace ingot::ptq
