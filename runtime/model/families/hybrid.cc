#include "runtime/model/families/hybrid.h"

#include <algorithm>

#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {

std::vector<std::string> read_layer_types(const Config& config, int64_t layers,
                                          std::span<const std::string_view> known,
                                          const std::function<const char*(int64_t)>& usual) {
  auto types = config.value("layer_types", std::vector<std::string>());
  for (int64_t block = 0; !config.has("layer_types") && block < layers; ++block)
    types.emplace_back(usual(block));
  require(std::ssize(types) == layers, "layer_types has {} entries for {} layers", types.size(),
          layers);
  for (const std::string& type : types) {
    if (std::ranges::count(known, type) == 0)
      fail(ErrorCode::kUnsupported, "layer_types: {:.80} is not supported", type);
  }
  return types;
}

void write_layer_types(const ModelSpec& spec, const char* recurrent, ConfigWriter& config) {
  Json types;
  for (int64_t block = 0; block < spec.layers(); ++block) {
    const AttentionSpec* attention = spec.attention_of(block);
    types.push_back(attention == nullptr    ? recurrent
                    : attention->window > 0 ? kSlidingAttention
                                            : kFullAttention);
  }
  config.set("layer_types", types);
}

TensorMap in_own_form(TensorMap tensors, std::span<const StoredEnd> ends) {
  TensorMap own;
  for (auto& [stored, tensor] : drop_rotary_buffers(std::move(tensors))) {
    std::string name = stored;
    for (const auto& [theirs, ours] : ends) {
      if (name.ends_with(theirs)) name.replace(name.size() - theirs.size(), theirs.size(), ours);
    }
    // PyTorch has [channels, 1, taps], and MLX [channels, taps, 1].
    const Shape& shape = tensor.shape();
    if (shape.size() == 3 && (shape[1] == 1 || shape[2] == 1) &&
        name.find(".conv") != std::string::npos)
      tensor = tensor.reshaped({tensor.rows(), tensor.columns()});
    if (!own.emplace(name, std::move(tensor)).second)
      fail(ErrorCode::kCorrupt, "two tensors stand for {}", name);
  }
  return own;
}

}  // namespace ingot::runtime
