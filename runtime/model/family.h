#pragma once

// A family is what Ingot knows of one model_type: how its config.json and its tensors map to a
// ModelSpec and back, and what llama.cpp makes of it. Each has a file in families/.

#include <map>
#include <string>
#include <string_view>

#include "core/tensor.h"
#include "runtime/model/config.h"
#include "runtime/model/spec.h"

namespace ingot::runtime {

// llama.cpp has a fixed graph for each architecture. These are the facts of one.
struct GgufForm {
  using Numbers = std::map<std::string, float>;

  std::string_view architecture;
  Activation activation = Activation::kSilu;  // It takes no other.
  bool stacks_qkv = false;                    // The three are one tensor.
  bool interleaves_heads = false;  // It rotates neighbouring values, and not a head's two halves.
  bool takes_llama3_rope = false;
  bool takes_tensor_scales = false;  // Those of NVFP4.
  // Its keys beyond those that all have, without the architecture in front. It calls refuse() if
  // the graph would go on without something that the spec has.
  Numbers (*own_keys)(const ModelSpec& spec) = nullptr;

  [[noreturn]] void refuse(std::string_view lacking) const {
    fail(ErrorCode::kUnsupported, "llama.cpp's {} has no {}; compressed-tensors takes this model",
         architecture, lacking);
  }
};

struct Family {
  std::string_view class_name;  // In transformers.
  ModelSpec (*read_spec)(const Config& config);
  // The keys that read_spec() reads. It may assume that the spec is one of this family: an export
  // reads the config back, and refuses the model if that gives another spec.
  void (*write_config)(const ModelSpec& spec, ConfigWriter& config);
  // Gives a checkpoint's tensors the names and layouts of layers_of(spec), and drops its buffers.
  TensorMap (*rename)(TensorMap tensors);
  GgufForm gguf;
};

// Each family's variable, and its model_type.
#define INGOT_FAMILIES(ROW) \
  ROW(kGpt2, "gpt2")        \
  ROW(kGranite, "granite")  \
  ROW(kLlama, "llama")      \
  ROW(kMistral, "mistral")  \
  ROW(kQwen2, "qwen2")      \
  ROW(kQwen3, "qwen3")      \
  ROW(kSmolLm3, "smollm3")

#define INGOT_DECLARE_FAMILY(variable, model_type) extern const Family variable;
INGOT_FAMILIES(INGOT_DECLARE_FAMILY)
#undef INGOT_DECLARE_FAMILY

// By config.json's model_type.
const Family& family_named(const std::string& model_type);

}  // namespace ingot::runtime
