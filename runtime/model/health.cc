#include "runtime/model/health.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>
#include <vector>

#include "core/error.h"
#include "core/quant/quantizer.h"
#include "runtime/model/transformer.h"

namespace ingot::runtime {
namespace {

constexpr double kLargestF16 = 65504;

bool holds_finite_values(const Tensor& tensor) {
  if (!tensor || !is_float(tensor.dtype())) return true;
  constexpr int64_t kPiece = 4096;
  constexpr int64_t kResident = 1024 * kPiece;
  const Tensor flat = tensor.reshaped({tensor.size()});
  std::array<float, kPiece> values = {};
  for (int64_t first = 0; first < flat.size(); first += kPiece) {
    const int64_t count = std::min(kPiece, flat.size() - first);
    convert_floats(flat.dtype(), flat.bytes().data() + first * size_of(flat.dtype()), DType::kF32,
                   values.data(), count);
    if (!std::isfinite(largest_magnitude(std::span(values).first(count)))) return false;
    if (first > 0 && first % kResident == 0)
      flat.slice_rows(first - kResident, kResident).release_pages();
  }
  flat.release_pages();
  return true;
}

void check_finite(const ModelData& model) {
  for (const auto& [name, weight] : model.parameters) {
    if (!is_finite(weight)) fail(ErrorCode::kNumeric, "{} holds a NaN or an infinity", name);
  }
}

// The largest output that a layer can give for any output of `norm`. Before its gain, that is a
// vector no longer than the square root of its size.
double largest_output(const ModelData& model, const std::string& norm, const std::string& name) {
  const LinearWeights layer = linear_weights(model, name);
  const LinearWeights gain = linear_weights(model, norm);
  const Tensor gains = gain.weight.dense()->to(DType::kF32);
  std::vector<float> row(layer.weight.columns());
  double largest = 0;
  for (int64_t i = 0; i < layer.weight.rows(); ++i) {
    layer.weight.read_rows(i, 1, row.data());
    double squares = 0;
    double constant = layer.bias ? layer.bias.data()[i] : 0;
    for (size_t j = 0; j < row.size(); ++j) {
      const double weight = row[j] * (layer.input_scales ? layer.input_scales.data()[j] : 1);
      squares += weight * gains.data()[j] * weight * gains.data()[j];
      if (gain.bias) constant += weight * gain.bias.data()[j];
    }
    largest = std::max(largest,
                       std::sqrt(squares * static_cast<double>(row.size())) + std::abs(constant));
  }
  if (const Tensor* dense = layer.weight.dense()) dense->release_pages();
  return largest;
}

struct Overflow {
  std::string layer;
  double largest;
};

std::optional<Overflow> find_overflow(const ModelData& model, std::span<const DType> kv_types) {
  if (model.info.spec.encoder) return std::nullopt;  // It has no cache.
  for (int64_t block = 0; block < model.info.spec.layers(); ++block) {
    const AttentionSpec* attention = model.info.spec.attention_of(block);
    if (attention == nullptr || kv_types[kv_types.size() == 1 ? 0 : block] != DType::kF16) continue;
    const AttentionSpec& spec = *attention;
    if (spec.shared_block) continue;
    const BlockNames names(block);
    double keys = 0;
    if (spec.query_key_norm) {
      const Tensor gains = model.parameters.at(names.key_norm + ".weight").dense()->to(DType::kF32);
      keys = std::sqrt(spec.head_size) * largest_magnitude(gains.values());
    } else {
      keys = largest_output(model, names.attention_norm, names.key);
    }
    // RoPE mixes two of a key's elements.
    keys *= std::numbers::sqrt2 *
            std::max(spec.rope.value_or(RopeSpec()).scaling.attention_factor, 1.0f);
    if (keys > kLargestF16) return Overflow{names.key, keys};
    if (spec.value_norm) continue;
    const double values = largest_output(model, names.attention_norm, names.value);
    if (values > kLargestF16) return Overflow{names.value, values};
  }
  return std::nullopt;
}

}  // namespace

bool is_finite(const Weight& weight) {
  if (weight.dense() != nullptr) return holds_finite_values(*weight.dense());
  // A code that is a NaN shows in its row's sum.
  return std::ranges::all_of(PackedMatrix::kParts, [&](const auto& part) {
    return part.second == &PackedMatrix::Parts::codes ||
           holds_finite_values(weight.packed()->parts().*part.second);
  });
}

void check_values(const ModelData& model) {
  model.verify();
  check_finite(model);
}

bool fits_f16_cache(const ModelData& model) { return !find_overflow(model, {{DType::kF16}}); }

void check_cache_range(const ModelData& model, std::span<const DType> kv_types) {
  if (const std::optional<Overflow> overflow = find_overflow(model, kv_types)) {
    fail(ErrorCode::kNumeric,
         "{}: its outputs can reach {:.3g}, and the f16 KV cache holds at most {}; quantize with "
         "--kv-cache f32",
         overflow->layer, overflow->largest, kLargestF16);
  }
}

void fail_on_logits_of(const ModelData& model) {
  with_subject("the model's logits are not finite", [&] {
    check_finite(model);
    check_cache_range(model, model.info.kv_types);
  });
  fail(ErrorCode::kNumeric, "the model's logits are not finite; its weights may be damaged");
}

}  // namespace ingot::runtime
