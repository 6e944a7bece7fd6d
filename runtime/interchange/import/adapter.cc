#include "runtime/interchange/import/adapter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "core/arithmetic.h"
#include "runtime/interchange/import/naming.h"
#include "runtime/model/family.h"
#include "runtime/model/stored_layers.h"

namespace ingot::importing {
namespace {

constexpr const char* kHead = "lm_head";
// Enough to tell merged weights from others, and few enough to take no time.
constexpr int kSampledLayers = 8;

// Without the wrappers of training, and without the adapter's own name, which only a state dict
// has.
std::string plain_name(const std::string& stored) {
  std::string name = unwrapped(stored) + ".";
  if (const size_t at = name.find(".default."); at != std::string::npos) name.erase(at, 8);
  name.pop_back();
  return name;
}

// The matrices in GPT-2's blocks have a row for each input, as an embedding has.
bool is_conv1d(const std::string& name) { return name.starts_with("transformer.h."); }

const Tensor& tensor_in(const TensorMap& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  require(found != tensors.end(), "the base model has no {}", name);
  if (!is_float(found->second.dtype())) {
    fail(ErrorCode::kUnsupported, "the base model's {} is quantized; a merge needs the float model",
         name);
  }
  return found->second;
}

Tensor f32_copy(const Tensor& tensor) {
  Tensor copy = tensor.dtype() == DType::kF32 ? tensor.clone() : tensor.to(DType::kF32);
  tensor.release_pages();
  return copy;
}

void expect_shape(const Tensor& tensor, const Shape& shape, std::string_view part) {
  require(static_cast<bool>(tensor), "its {} is missing", part);
  require(tensor.shape() == shape,
          "its {} has the shape {}, but the base model and the rank call for {}", part,
          to_string(tensor.shape()), to_string(shape));
}

INGOT_VECTORIZED void add_scaled(float factor, const float* values, int64_t count, float* sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] += factor * values[i];
}

// Rows beyond the matrix's end extend it, as long as they leave no gap.
Tensor with_rows(const Tensor& matrix, const std::vector<int64_t>& indices, const Tensor& rows) {
  expect_shape(rows, {std::ssize(indices), matrix.columns()}, "trainable_tokens_delta");
  int64_t count = matrix.rows();
  for (const int64_t index : std::set(indices.begin(), indices.end())) {
    require(index >= 0 && index <= count, "it trains token {}, and the base model has {} rows",
            index, matrix.rows());
    count = std::max(count, index + 1);
  }
  Tensor result = Tensor::empty(DType::kF32, {count, matrix.columns()});
  matrix.to(DType::kF32).copy_to(result.slice_rows(0, matrix.rows()));
  const Tensor values = rows.to(DType::kF32);
  for (int64_t i = 0; i < values.rows(); ++i)
    std::copy_n(values.row(i), values.columns(), result.row(indices[i]));
  return result;
}

}  // namespace

bool has_lora_tensors(const TensorMap& tensors) {
  return std::ranges::any_of(
      tensors, [](const auto& named) { return named.first.find(".lora_") != std::string::npos; });
}

Adapter::Adapter(AdapterConfig config, const TensorMap& tensors) : config_(std::move(config)) {
  constexpr auto kParts = std::to_array<std::pair<std::string_view, Tensor Module::*>>({
      {".lora_A.weight", &Module::lora_a},
      {".lora_B.weight", &Module::lora_b},
      {".lora_B.bias", &Module::lora_bias},
      {".lora_embedding_A", &Module::lora_a},
      {".lora_embedding_B", &Module::lora_b},
      {".lora_magnitude_vector", &Module::magnitudes},
      {".lora_magnitude_vector.weight", &Module::magnitudes},
      {".token_adapter.trainable_tokens_delta", &Module::token_rows},
  });
  for (const auto& [stored, tensor] : tensors) {
    if (is_beside_the_model(stored)) continue;
    std::string name = plain_name(stored);
    const auto cut = [&](std::string_view end) {
      const bool ends_so = name.ends_with(end);
      if (ends_so) name.resize(name.size() - end.size());
      return ends_so;
    };
    const auto module = [&]() -> Module& { return modules_[name]; };
    const auto* part =
        std::ranges::find_if(kParts, [&](const auto& entry) { return cut(entry.first); });
    if (part != kParts.end()) {
      require(is_float(tensor.dtype()), "tensor {} is {}", stored, name_of(tensor.dtype()));
      module().*part->second = tensor;
      module().is_embedding |= part->first.starts_with(".lora_embedding");
      continue;
    }
    const char* kind = cut(".weight") ? "weight" : cut(".bias") ? "bias" : nullptr;
    if (kind == nullptr || name.find(".lora_") != std::string::npos)
      fail(ErrorCode::kUnsupported, "tensor {} is no part of a LoRA that Ingot can merge", stored);
    const bool is_of_base = cut(".original_module") || cut(".base_layer");
    cut(".token_adapter");
    const bool is_copy = cut(".modules_to_save") || (!is_of_base && config_.has_own_copy_of(name));
    (is_copy ? module().own_copy : module().replaced)[kind] = tensor;
  }
  require(!modules_.empty(), "the adapter holds no tensors");
}

Tensor Adapter::with_update(const std::string& name, const Module& module, const Tensor& weight,
                            ThreadPool& threads) const {
  require(weight.shape().size() == 2, "it is no matrix in the base model");
  const bool is_transposed = module.is_embedding || is_conv1d(name);
  Tensor result = f32_copy(is_transposed ? weight.transposed() : weight);
  const int64_t rank = config_.rank_of(name);
  const int64_t inputs = result.columns();
  expect_shape(module.lora_a, {rank, inputs}, "lora_A");
  expect_shape(module.lora_b, {result.rows(), rank}, "lora_B");
  require(config_.uses_dora() || !module.magnitudes, "it has DoRA's magnitudes, without use_dora");
  if (config_.uses_dora()) expect_shape(module.magnitudes, {result.rows()}, "magnitude vector");
  const Tensor a = module.lora_a.to(DType::kF32);
  const Tensor b = module.lora_b.to(DType::kF32);
  const Tensor magnitudes = module.magnitudes ? module.magnitudes.to(DType::kF32) : Tensor();
  const auto scale = static_cast<float>(config_.scale_of(name));
  threads.for_ranges(result.rows(), rank * inputs, [&](int64_t begin, int64_t end) {
    std::vector<float> update;
    for (int64_t output = begin; output < end; ++output) {
      update.assign(inputs, 0);
      for (int64_t i = 0; i < rank; ++i)
        add_scaled(b.row(output)[i], a.row(i), inputs, update.data());
      const std::span<float> row(result.row(output), inputs);
      add_scaled(scale, update.data(), inputs, row.data());
      if (!magnitudes) continue;
      const double length = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
      for (float& value : row) value *= static_cast<float>(magnitudes.data()[output] / length);
    }
  });
  return is_transposed ? result.transposed() : result;
}

void Adapter::merge(const std::string& name, const Module& module, TensorMap& tensors,
                    ThreadPool& threads) const {
  const std::string weight = name + ".weight";
  for (const auto& [kind, tensor] : module.own_copy) tensors[format("{}.{}", name, kind)] = tensor;
  if (module.token_rows) {
    tensors[weight] =
        with_rows(tensor_in(tensors, weight), config_.trained_tokens_of(name), module.token_rows);
  }
  if (module.lora_a || module.lora_b || module.magnitudes)
    tensors[weight] = with_update(name, module, tensor_in(tensors, weight), threads);
  if (module.lora_bias) {
    Tensor bias = f32_copy(tensor_in(tensors, name + ".bias"));
    expect_shape(module.lora_bias, bias.shape(), "lora_B.bias");
    add_scaled(static_cast<float>(config_.scale_of(name)), module.lora_bias.to(DType::kF32).data(),
               bias.size(), bias.data());
    tensors[name + ".bias"] = bias;
  }
}

TensorMap Adapter::merged_into(TensorMap base, bool tied_head, ThreadPool& threads) const {
  const std::string head = format("{}.weight", kHead);
  const bool is_gpt2 =
      base.contains("transformer.wpe.weight") || modules_.contains("transformer.wpe");
  const std::string embedding_module = is_gpt2 ? "transformer.wte" : "model.embed_tokens";
  const std::string embedding = embedding_module + ".weight";
  TensorMap replaced;
  for (const auto& [name, module] : modules_) {
    for (const auto& [kind, tensor] : module.replaced)
      replaced[format("{}.{}", name, kind)] = tensor;
  }
  // A tied matrix may be stored under either name.
  const auto tie = [&](TensorMap& tensors) {
    if (tensors.contains(embedding)) tensors.emplace(head, tensors[embedding]);
    if (tensors.contains(head)) tensors.emplace(embedding, tensors[head]);
  };
  if (tied_head) {
    tie(base);
    tie(replaced);
  }
  replaced.merge(base);
  TensorMap tensors = std::move(replaced);

  const auto module_named = [&](const std::string& name) {
    return modules_.contains(name) ? modules_.at(name) : Module();
  };
  const Module of_embedding = module_named(embedding_module);
  Module of_head = module_named(kHead);
  // Trained tokens reach a tied head, and other changes to the embedding only if peft is told so.
  if (tied_head && !of_head.token_rows) of_head.token_rows = of_embedding.token_rows;
  const bool head_follows = tied_head && config_.keeps_tie() && !of_head.magnitudes &&
                            (of_embedding.lora_a || !of_embedding.own_copy.empty());
  for (const auto& [name, module] : modules_) {
    if (name != kHead) with_subject(name, [&] { merge(name, module, tensors, threads); });
  }
  if (head_follows) {
    tensors[head] = tensors[embedding];
  } else {
    with_subject(kHead, [&] { merge(kHead, of_head, tensors, threads); });
  }
  return tensors;
}

runtime::AdapterData Adapter::apart(const runtime::ModelSpec& spec) const {
  const auto refuse = [](const std::string& part) {
    fail(ErrorCode::kUnsupported,
         "{} cannot be applied at run time. To merge the adapter instead, name its folder as the "
         "model",
         part);
  };
  if (uses_dora()) refuse("DoRA");
  const std::vector<runtime::StoredLayerSpec> layers = runtime::stored_layers_of(spec);
  runtime::AdapterData adapter;
  for (const auto& [name, module] : modules_) {
    if (module.is_embedding || name == kHead || module.lora_bias || module.token_rows ||
        module.magnitudes || !module.replaced.empty() || !module.own_copy.empty())
      refuse(format("what it does to {}", name));
    with_subject(name, [&] {
      const int64_t rank = config_.rank_of(name);
      expect_shape(module.lora_a, {rank, module.lora_a.columns()}, "lora_A");
      expect_shape(module.lora_b, {module.lora_b.rows(), rank}, "lora_B");
      const Tensor down = f32_copy(module.lora_a);
      Tensor up = f32_copy(module.lora_b);
      const auto scale = static_cast<float>(config_.scale_of(name));
      for (float& value : up.values()) value *= scale;
      // Its rows are the layer's outputs, so the family renames and divides them as it would those.
      for (const auto& [stored, rows] :
           runtime::family_named(spec.family)
               .rename({{name + ".weight", is_conv1d(name) ? up.transposed() : up}})) {
        const auto layer = std::ranges::find(
            layers, stored,
            [](const runtime::StoredLayerSpec& each) { return each.whole.weight_name; });
        require(layer != layers.end(), "the model has no such layer");
        expect_shape(rows, {layer->whole.shape[0], rank}, "lora_B");
        for (int64_t first = 0; const runtime::LayerSpec& part : layer->parts) {
          adapter.layers[part.name] = {down, rows.slice_rows(first, part.shape[0]).clone()};
          first += part.shape[0];
        }
      }
    });
  }
  return adapter;
}

double Adapter::share_in(const TensorMap& weights, const TensorMap* base,
                         ThreadPool& threads) const {
  double along = 0;
  double whole = 0;
  int sampled = 0;
  for (const auto& [name, module] : modules_) {
    // The embedding and the head may have been resized, or be stored as one.
    if (!module.lora_a || module.is_embedding || name == kHead) continue;
    if (++sampled > kSampledLayers) break;
    with_subject(name, [&] {
      const Tensor theirs = tensor_in(weights, name + ".weight").to(DType::kF32);
      const Tensor before = base ? tensor_in(*base, name + ".weight").to(DType::kF32) : theirs;
      expect_shape(theirs, before.shape(), "weight");
      const Tensor after = with_update(name, module, before, threads);
      for (int64_t i = 0; i < after.size(); ++i) {
        const double update = after.data()[i] - before.data()[i];
        along += update * (theirs.data()[i] - (base ? before.data()[i] : 0));
        whole += update * update;
      }
    });
  }
  return whole > 0 ? along / whole : 0;
}

}  // namespace ingot::importing
