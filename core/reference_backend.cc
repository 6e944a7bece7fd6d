#include "core/reference_backend.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace ingot {
namespace {

void float_product(const Tensor& input, const Weight& weight, Tensor& output) {
  std::vector<float> row(input.columns());
  for (int64_t n = 0; n < weight.rows(); ++n) {
    weight.read_rows(n, 1, row.data());
    for (int64_t m = 0; m < input.rows(); ++m) {
      output.row(m)[n] =
          static_cast<float>(std::inner_product(row.begin(), row.end(), input.row(m), 0.0));
    }
  }
}

void integer_product(const Tensor& input, const QuantSpec& input_spec, const PackedMatrix& weight,
                     Tensor& output) {
  const int64_t columns = input.columns();
  const int64_t input_group = input_spec.group_length(columns);
  const int64_t weight_group = weight.spec().group_length(columns);
  const int64_t span = std::min(input_group, weight_group);
  std::vector<int8_t> x(columns);
  std::vector<int8_t> w(round_up(columns, kBlockColumns));
  std::vector<Grid> x_grids(input_spec.groups(columns));
  std::vector<Grid> w_grids(weight.spec().groups(columns));
  for (int64_t m = 0; m < input.rows(); ++m) {
    quantize_row(input_spec, input.row(m), columns, x.data(), x_grids.data());
    for (int64_t n = 0; n < weight.rows(); ++n) {
      weight.read_row(n, w.data(), w_grids.data());
      float y = 0;
      for (int64_t first = 0; first < columns; first += span) {
        int32_t sum = 0;
        for (int64_t k = first; k < std::min(first + span, columns); ++k) sum += x[k] * w[k];
        y = std::fma(static_cast<float>(sum),
                     w_grids[first / weight_group].scale * x_grids[first / input_group].scale, y);
      }
      if (input_spec.has_zero_point()) {
        const Grid grid = x_grids[0];
        y += static_cast<float>(-grid.zero_point) * grid.scale * weight.row_sums().data()[n];
      }
      output.row(m)[n] = y;
    }
  }
}

template <class Stored>
void attend(const AttentionShape& shape, const float* queries, const float* keys,
            const float* values, KvLayer& cache, int64_t position, float* output) {
  const int64_t size = shape.head_size;
  const auto key = [&](int64_t head, int64_t at, int64_t i) -> Stored& {
    return cache.keys.data<Stored>()[cache.key_index(head, at) + i * KvLayer::kTile];
  };
  const auto value = [&](int64_t head, int64_t at, int64_t i) -> Stored& {
    return cache.values.data<Stored>()[cache.value_index(head, at) + i];
  };
  for (int64_t i = 0; i < shape.kv_heads * size; ++i) {
    key(i / size, position, i % size) = static_cast<Stored>(keys[i]);
    value(i / size, position, i % size) = static_cast<Stored>(values[i]);
  }
  for (int64_t head = 0; head < shape.heads; ++head) {
    const int64_t kv_head = head / (shape.heads / shape.kv_heads);
    std::vector<double> weights(position + 1);
    for (int64_t at = 0; at <= position; ++at) {
      for (int64_t i = 0; i < size; ++i) {
        weights[at] += static_cast<double>(key(kv_head, at, i)) * queries[head * size + i];
      }
    }
    const double largest = std::ranges::max(weights);
    for (double& weight : weights) weight = std::exp((weight - largest) / std::sqrt(size));
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (int64_t i = 0; i < size; ++i) {
      double sum = 0;
      for (int64_t at = 0; at <= position; ++at) {
        sum += weights[at] * static_cast<double>(value(kv_head, at, i));
      }
      output[head * size + i] = static_cast<float>(sum / total);
    }
  }
}

}  // namespace

void ReferenceBackend::embed(const Weight& table, std::span<const int32_t> ids, Tensor& output) {
  for (int64_t row = 0; row < output.rows(); ++row) table.read_rows(ids[row], 1, output.row(row));
}

void ReferenceBackend::linear(const Tensor& input, std::span<const Projection> projections) {
  for (const auto& [layer, output] : projections) {
    if (const PackedMatrix* packed = layer->weight.packed()) {
      integer_product(input, layer->inputs.value(), *packed, *output);
    } else {
      float_product(input, layer->weight, *output);
    }
    for (int64_t i = 0; layer->bias && i < output->size(); ++i) {
      output->data()[i] += layer->bias.data()[i % output->columns()];
    }
  }
}

std::string ReferenceBackend::kernel_name(const LinearWeights& /*layer*/, int64_t /*rows*/) {
  return "reference";
}

void ReferenceBackend::norm(const NormWeights& weights, const Tensor& input, Tensor& output) {
  const int64_t width = input.columns();
  for (int64_t row = 0; row < input.rows(); ++row) {
    const float* x = input.row(row);
    const double mean =
        weights.kind == NormKind::kLayer ? std::accumulate(x, x + width, 0.0) / width : 0;
    double variance = 0;
    for (int64_t i = 0; i < width; ++i) variance += (x[i] - mean) * (x[i] - mean) / width;
    for (int64_t i = 0; i < width; ++i) {
      const double normalized = (x[i] - mean) / std::sqrt(variance + weights.epsilon);
      output.row(row)[i] = static_cast<float>(normalized * weights.gain.data()[i] +
                                              (weights.bias ? weights.bias.data()[i] : 0));
    }
  }
}

void ReferenceBackend::rotate(const Tensor& rotations, Tensor& heads) {
  const int64_t half = rotations.columns() / 2;
  for (int64_t row = 0; row < heads.rows(); ++row) {
    const float* cosines = rotations.row(row);
    const float* sines = cosines + half;
    for (int64_t first = 0; first < heads.columns(); first += 2 * half) {
      float* head = heads.row(row) + first;
      for (int64_t i = 0; i < half; ++i) {
        const float a = head[i];
        const float b = head[half + i];
        head[i] = a * cosines[i] - b * sines[i];
        head[half + i] = b * cosines[i] + a * sines[i];
      }
    }
  }
}

void ReferenceBackend::attention(const AttentionShape& shape, const Tensor& queries,
                                 const Tensor& keys, const Tensor& values,
                                 std::span<const SequenceRows> sequences, Tensor& output) {
  for (const SequenceRows& sequence : sequences) {
    const auto step = sequence.cache->keys.dtype() == DType::kF16 ? attend<F16> : attend<float>;
    for (int64_t i = 0; i < sequence.rows; ++i) {
      const int64_t row = sequence.first_row + i;
      step(shape, queries.row(row), keys.row(row), values.row(row), *sequence.cache,
           sequence.first_position + i, output.row(row));
    }
  }
}

void ReferenceBackend::activate(Activation activation, const Tensor& input, const Tensor& factor,
                                Tensor& output) {
  const auto [linear, cubic] = sigmoid_argument(activation);
  for (int64_t i = 0; i < input.size(); ++i) {
    const double x = input.data()[i];
    const double y = x / (1 + std::exp(-x * (linear + cubic * x * x)));
    output.data()[i] = static_cast<float>(factor ? y * factor.data()[i] : y);
  }
}

void ReferenceBackend::add(const Tensor& left, const Tensor& right, Tensor& output) {
  std::ranges::transform(left.values(), right.values(), output.data(), std::plus<>());
}

}  // namespace ingot
