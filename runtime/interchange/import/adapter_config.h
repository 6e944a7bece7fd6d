#pragma once

// The adapter_config.json of a PEFT adapter.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/io/json.h"
#include "runtime/text/regex.h"

namespace ingot::importing {

// A module is named as in transformers, such as "model.layers.0.self_attn.q_proj".
class AdapterConfig {
 public:
  // Refuses by name an adapter that is no LoRA, and any field that is set and that a merge would
  // not honour.
  explicit AdapterConfig(const Json& json);

  int64_t rank_of(const std::string& module) const;
  // What the product of the module's two matrices is multiplied by.
  double scale_of(const std::string& module) const;
  // Whether the adapter has a copy of its own of this module, by modules_to_save.
  bool has_own_copy_of(std::string_view module) const;
  // The rows of this module that the adapter replaces, by trainable_token_indices.
  std::vector<int64_t> trained_tokens_of(std::string_view module) const;

  bool uses_dora() const { return uses_dora_; }
  // Whether a tied head follows what the adapter does to the embedding.
  bool keeps_tie() const { return keeps_tie_; }

 private:
  // A module takes the value of the first pattern that matches it, or else the usual one.
  struct ByPattern {
    ByPattern(const Json& json, const char* usual_key, const char* patterns_key);
    double value_of(const std::string& module) const;

    double usual;
    std::vector<std::pair<runtime::Regex, double>> patterns;
  };

  ByPattern ranks_;
  ByPattern alphas_;
  bool uses_rslora_;
  bool uses_dora_;
  bool keeps_tie_;
  std::vector<std::string> saved_modules_;
  // By the end of a module's name. An empty one stands for the embedding and a head tied to it.
  std::vector<std::pair<std::string, std::vector<int64_t>>> trained_tokens_;
};

}  // namespace ingot::importing
