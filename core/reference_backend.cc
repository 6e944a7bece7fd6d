#include "core/reference_backend.h"

#include <algorithm>
#include <cmath>
#include <numbers>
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
  const NumberFormat format = weight.spec().format;
  const auto factor = static_cast<float>(facts_of(format).integer_factor);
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
        const Grid& grid = w_grids[first / weight_group];
        int32_t sum = 0;
        int32_t input_sum = 0;
        for (int64_t k = first; k < std::min(first + span, columns); ++k) {
          sum += x[k] * (static_cast<int>(factor * value_of(format, w[k])) - grid.zero_point);
          input_sum += x[k];
        }
        const float input_scale = x_grids[first / input_group].scale / factor;
        y = std::fma(static_cast<float>(sum), grid.scale * input_scale, y);
        if (weight.spec().is_affine())
          y = std::fma(static_cast<float>(input_sum) * input_scale, grid.offset, y);
      }
      if (input_spec.has_zero_point()) {
        const Grid grid = x_grids[0];
        y += static_cast<float>(-grid.zero_point) * grid.scale * weight.row_sums().data()[n];
      }
      output.row(m)[n] = y;
    }
  }
}

void round_rows(const std::optional<QuantSpec>& grid, Tensor& matrix) {
  for (int64_t row = 0; grid && row < matrix.rows(); ++row) {
    fake_quantize_row(*grid, matrix.row(row), matrix.columns(), matrix.row(row));
  }
}

// `biases` is empty, or has one for each position from `first` on.
void attend(const KvLayer& cache, int64_t kv_head, int64_t first, int64_t last,
            std::span<const float> query, float* output, std::span<const float> biases = {}) {
  const int64_t length = last + 1 - first;
  std::vector<float> key(query.size());
  std::vector<std::vector<float>> values(length, key);
  std::vector<double> weights(length);
  for (int64_t at = 0; at < length; ++at) {
    cache.load(kv_head, first + at, key.data(), values[at].data());
    weights[at] = std::inner_product(key.begin(), key.end(), query.begin(), 0.0);
    if (!biases.empty()) weights[at] += biases[at] * std::sqrt(query.size());
  }
  const double largest = std::ranges::max(weights);
  for (double& weight : weights) weight = std::exp((weight - largest) / std::sqrt(query.size()));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (size_t i = 0; i < query.size(); ++i) {
    double sum = 0;
    for (int64_t at = 0; at < length; ++at) sum += weights[at] * values[at][i];
    output[i] = static_cast<float>(sum / total);
  }
}

}  // namespace

void ReferenceBackend::embed(const Weight& table, std::span<const int32_t> ids, Tensor& output) {
  for (int64_t row = 0; row < output.rows(); ++row) table.read_rows(ids[row], 1, output.row(row));
}

void ReferenceBackend::linear(const Tensor& input, std::span<const Projection> projections) {
  for (const auto& [layer, output] : projections) {
    Tensor x = input.clone();
    for (int64_t i = 0; layer->input_scales && i < x.size(); ++i) {
      x.data()[i] *= layer->input_scales.data()[i % x.columns()];
    }
    const PackedMatrix* packed = layer->weight.packed();
    if (packed != nullptr && multiplies_integers(packed->spec(), layer->inputs)) {
      integer_product(x, layer->inputs.value(), *packed, *output);
    } else {
      round_rows(layer->inputs, x);
      float_product(x, layer->weight, *output);
    }
    for (int64_t i = 0; layer->bias && i < output->size(); ++i) {
      output->data()[i] += layer->bias.data()[i % output->columns()];
    }
    round_rows(layer->outputs, *output);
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

void ReferenceBackend::rotate(const Tensor& rotations, int64_t head_size, Tensor& heads) {
  const int64_t half = rotations.columns() / 2;
  for (int64_t row = 0; row < heads.rows(); ++row) {
    const float* cosines = rotations.row(row);
    const float* sines = cosines + half;
    for (int64_t first = 0; first < heads.columns(); first += head_size) {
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
    for (int64_t i = 0; i < sequence.rows; ++i) {
      const int64_t row = sequence.first_row + i;
      const int64_t position = sequence.first_position + i;
      const int64_t size = shape.head_size;
      for (int64_t head = 0; head < shape.kv_heads; ++head) {
        sequence.cache->store(head, position, keys.row(row) + head * size,
                              values.row(row) + head * size);
      }
      for (int64_t head = 0; head < shape.heads; ++head) {
        attend(*sequence.cache, head / (shape.heads / shape.kv_heads),
               shape.first_visible(position), position,
               std::span(queries.row(row) + head * size, size), output.row(row) + head * size);
      }
    }
  }
}

[[gnu::cold]] void ReferenceBackend::attend_within(const AttentionShape& shape,
                                                   const TextsToAttend& texts, Tensor& output) {
  const int64_t size = shape.head_size;
  const int64_t reach = texts.distance_bias.columns() / 2;
  for (int64_t first = 0; const int64_t length : texts.lengths) {
    KvLayer stored(DType::kF32, 1, size, length);
    for (int64_t head = 0; head < shape.heads; ++head) {
      const int64_t kv_column = head / (shape.heads / shape.kv_heads) * size;
      for (int64_t i = 0; i < length; ++i)
        stored.store(0, i, texts.keys.row(first + i) + kv_column,
                     texts.values.row(first + i) + kv_column);
      for (int64_t i = 0; i < length; ++i) {
        const int64_t begin = shape.first_visible(i);
        const int64_t end = shape.end_of_visible(i, length);
        std::vector<float> biases(texts.distance_bias ? end - begin : 0);
        for (int64_t key = begin; float& bias : biases)
          bias = texts.distance_bias.row(head)[reach + std::clamp(key++ - i, -reach, reach)];
        attend(stored, 0, begin, end - 1,
               std::span(texts.queries.row(first + i) + head * size, size),
               output.row(first + i) + head * size, biases);
      }
    }
    first += length;
  }
}

void ReferenceBackend::activate(Activation activation, const Tensor& input, const Tensor& factor,
                                Tensor& output) {
  const auto [linear, cubic, is_exact_gelu] = sigmoid_argument(activation);
  for (int64_t i = 0; i < input.size(); ++i) {
    const double x = input.data()[i];
    const double y = is_exact_gelu ? x * std::erfc(-x / std::numbers::sqrt2) / 2
                                   : x / (1 + std::exp(-x * (linear + cubic * x * x)));
    output.data()[i] = static_cast<float>(factor ? y * factor.data()[i] : y);
  }
}

void ReferenceBackend::soft_cap(float limit, Tensor& values) {
  for (float& value : values.values())
    value = static_cast<float>(limit * std::tanh(double{value} / limit));
}

void ReferenceBackend::add(const Tensor& left, const Tensor& right, Tensor& output) {
  std::ranges::transform(left.values(), right.values(), output.data(), std::plus<>());
}

}  // namespace ingot
