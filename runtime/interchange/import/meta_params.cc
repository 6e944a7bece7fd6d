#include "runtime/interchange/import/meta_params.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "core/arithmetic.h"
#include "runtime/model/family.h"

namespace ingot::importing {
namespace {

using runtime::Config;

void refuse_unknown_keys(const Json& json) {
  constexpr auto kRead = std::to_array<std::string_view>({"dim",
                                                          "n_layers",
                                                          "n_heads",
                                                          "n_kv_heads",
                                                          "head_dim",
                                                          "vocab_size",
                                                          "hidden_dim",
                                                          "multiple_of",
                                                          "ffn_dim_multiplier",
                                                          "norm_eps",
                                                          "rope_theta",
                                                          "rope_freq_base",
                                                          "use_scaled_rope",
                                                          "rope_scale_factor",
                                                          "high_freq_factor",
                                                          "use_hf_rope",
                                                          "sliding_window",
                                                          "attention_qkv_bias",
                                                          "use_qk_norm",
                                                          "qk_norm_before_rope",
                                                          "max_seq_len",
                                                          "max_position_embeddings"});
  // These say how ExecuTorch runs a model, or what the tensors show anyway.
  constexpr auto kUnneeded = std::to_array<std::string_view>(
      {"quantization_args", "max_batch_size", "max_context_len", "use_kv_cache",
       "use_sdpa_with_kv_cache_op", "enable_dynamic_shape", "generate_full_logits", "bos_idx",
       "eos_idx"});
  for (const auto& [key, value] : json.items()) {
    if (!value.is_null() &&
        std::ranges::count(kRead, key) + std::ranges::count(kUnneeded, key) == 0)
      fail(ErrorCode::kUnsupported, "the key {:.80} is not supported", key);
  }
}

int64_t size_at(const Config& params, const char* key, std::optional<int64_t> fallback = {}) {
  require(params.has(key) || fallback, "{} is missing", key);
  const int64_t size = params.integer(key, fallback.value_or(0));
  require(size >= 1 && size <= INT32_MAX, "{} cannot be {}", key, size);
  return size;
}

int64_t mlp_width(const Config& params, int64_t width) {
  if (params.has("hidden_dim")) return size_at(params, "hidden_dim");
  const double multiplier = params.value("ffn_dim_multiplier", 1.0);
  require(multiplier > 0 && multiplier < 1000, "ffn_dim_multiplier cannot be {}", multiplier);
  const int64_t plain = 8 * width / 3;
  return round_up(static_cast<int64_t>(multiplier * static_cast<double>(plain)),
                  size_at(params, "multiple_of", 256));
}

// Meta's files leave the constants to its code. Llama 3.2, whose widths are these two, has a
// larger factor than 3.1 and 3.3.
Json llama3_scaling(const Config& params, int64_t width) {
  return {
      {"rope_type", "llama3"},
      {"factor", params.value("rope_scale_factor", width == 2048 || width == 3072 ? 32.0 : 8.0)},
      {"low_freq_factor", 1},
      {"high_freq_factor", params.value("high_freq_factor", 4.0)},
      {"original_max_position_embeddings", 8192}};
}

const char* model_type(const Config& params) {
  if (params.value("use_qk_norm", false)) {
    require(params.value("qk_norm_before_rope", false),
            "use_qk_norm is supported only with qk_norm_before_rope");
    require(!params.value("attention_qkv_bias", false),
            "use_qk_norm is not supported together with attention_qkv_bias");
    return "qwen3";
  }
  if (params.value("attention_qkv_bias", false)) return "qwen2";
  return params.has("sliding_window") ? "mistral" : "llama";
}

}  // namespace

bool is_meta_params(const Json& json) {
  return json.contains("dim") && !json.contains("model_type");
}

Json config_of_meta_params(const Json& json) {
  refuse_unknown_keys(json);
  const Config params(json);
  const int64_t width = size_at(params, "dim");
  const int64_t heads = size_at(params, "n_heads");
  const double theta = params.value("rope_theta", params.value("rope_freq_base", 10000.0));
  const bool scaled = params.value("use_scaled_rope", false);
  // The contexts of Llama 3.1, 3 and 2.
  const int64_t context = scaled ? 131072 : theta > 10000 ? 8192 : 4096;
  Json config = {{"model_type", model_type(params)},
                 {"hidden_size", width},
                 {"intermediate_size", mlp_width(params, width)},
                 {"num_hidden_layers", size_at(params, "n_layers")},
                 {"num_attention_heads", heads},
                 {"num_key_value_heads", size_at(params, "n_kv_heads", heads)},
                 {"head_dim", size_at(params, "head_dim", width / heads)},
                 {"max_position_embeddings", size_at(params, "max_position_embeddings",
                                                     size_at(params, "max_seq_len", context))},
                 {"rms_norm_eps", params.value("norm_eps", 1e-5)},
                 {"rope_theta", theta},
                 // They are untied again if the checkpoint holds two matrices that differ.
                 {"tie_word_embeddings", true}};
  if (params.integer("vocab_size", -1) != -1) config["vocab_size"] = size_at(params, "vocab_size");
  if (scaled) config["rope_scaling"] = llama3_scaling(params, width);
  if (params.has("sliding_window")) {
    config.update({{"sliding_window", size_at(params, "sliding_window")},
                   {"use_sliding_window", true},
                   {"max_window_layers", 0}});
  }
  return config;
}

}  // namespace ingot::importing
