#pragma once

// A family is what Ingot knows of one model_type: how its config.json and its tensors map to a
// ModelSpec and back, and what llama.cpp makes of it. Each has a file in families/.

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/tensor.h"
#include "runtime/model/config.h"
#include "runtime/model/spec.h"

namespace ingot::runtime {

// llama.cpp has a fixed graph for each architecture. These are the facts of one.
struct GgufForm {
  // It insists on each key's type: a real number, a count, or a list.
  using Numbers =
      std::map<std::string, std::variant<float, int64_t, std::vector<int32_t>, std::vector<bool>>>;
  // A file that is being read. Keys are without the architecture in front.
  class Lookup {
   public:
    virtual ~Lookup() = default;
    virtual std::optional<float> operator()(const char* key) const = 0;
    virtual std::vector<double> list(const char* key) const = 0;  // Empty if it is absent.
    virtual bool has_tensor(const char* name) const = 0;
  };

  std::string_view architecture;
  Activation activation = Activation::kSilu;  // It takes no other.
  bool stacks_qkv = false;                    // The three are one tensor.
  bool stacks_mlp = false;                    // So are the gate and the up projection.
  bool has_windows = false;
  bool lists_mlp_widths = false;   // They may differ from block to block.
  bool interleaves_heads = false;  // It rotates neighbouring values, and not a head's two halves.
  bool takes_llama3_rope = false;
  bool takes_partial_rope = false;
  bool takes_long_rope = false;
  bool masks_rope_pairs = false;  // A tensor of divisors says which pairs of its full layers turn.
  bool takes_tensor_scales = false;  // Those of NVFP4.
  std::string_view final_norm = "output_norm";
  std::string_view mlp_norm = "ffn_norm";
  // Its keys beyond or in place of those that all have, without the architecture in front. It calls
  // refuse() if the graph would go on without something that the spec has.
  Numbers (*own_keys)(const ModelSpec& spec) = nullptr;
  // The inverse: adds those to a config.json, which has the keys that all have, in Llama's
  // spelling.
  void (*read_own_keys)(const Lookup& lookup, Json& config) = nullptr;

  [[noreturn]] void refuse(std::string_view lacking) const {
    fail(ErrorCode::kUnsupported, "llama.cpp's {} has no {}; compressed-tensors takes this model",
         architecture, lacking);
  }
};

// A layer of each block that checkpoints name otherwise than Ingot does. It holds the rows of its
// parts, one below the other.
struct StoredName {
  std::string_view name;  // After "model.layers.N.".
  std::array<std::string BlockNames::*, 3> parts;
};

// The end of some tensors' names in checkpoints, and what it is in Ingot.
using StoredEnd = std::pair<std::string_view, std::string_view>;

// What opening a checkpoint takes.
struct Family {
  ModelSpec (*read_spec)(const Config& config);
  // Gives a checkpoint's tensors the names and layouts of stored_layers_of(spec), and drops its
  // buffers.
  TensorMap (*rename)(TensorMap tensors);
  std::span<const StoredName> stored_names;
  bool stores_gains_less_one = false;  // Its norms, but for a delta net's, multiply by 1 + weight.
};

// What exports and GGUF take besides. It is apart so that the embedded library links none of it.
struct Interchange {
  std::string_view class_name;  // In transformers.
  // The keys that read_spec() reads. It may assume that the spec is one of this family: an export
  // reads the config back, and refuses the model if that gives another spec.
  void (*write_config)(const ModelSpec& spec, ConfigWriter& config);
  GgufForm gguf;
  std::span<const StoredEnd> stored_ends;  // Those that Family::rename() replaces.
};

// Each family's variable, and its model_type.
#define INGOT_FAMILIES(ROW)          \
  ROW(kGemma3, "gemma3_text")        \
  ROW(kGemma4, "gemma4_text")        \
  ROW(kGpt2, "gpt2")                 \
  ROW(kGranite, "granite")           \
  ROW(kGranite4, "granitemoehybrid") \
  ROW(kLfm2, "lfm2")                 \
  ROW(kLfm3, "lfm3")                 \
  ROW(kLlama, "llama")               \
  ROW(kMinistral3, "ministral3")     \
  ROW(kMistral, "mistral")           \
  ROW(kPhi3, "phi3")                 \
  ROW(kQwen2, "qwen2")               \
  ROW(kQwen3, "qwen3")               \
  ROW(kQwen35, "qwen3_5_text")       \
  ROW(kSmolLm3, "smollm3")

// Likewise. These have no Interchange.
#define INGOT_ENCODER_FAMILIES(ROW) \
  ROW(kBert, "bert")                \
  ROW(kDistilBert, "distilbert")    \
  ROW(kModernBert, "modernbert")    \
  ROW(kMpnet, "mpnet")              \
  ROW(kRoberta, "roberta")          \
  ROW(kXlmRoberta, "xlm-roberta")

#define INGOT_DECLARE_ENCODER(variable, model_type) extern const Family variable;
INGOT_ENCODER_FAMILIES(INGOT_DECLARE_ENCODER)
#undef INGOT_DECLARE_ENCODER

#define INGOT_DECLARE_FAMILY(variable, model_type) \
  extern const Family variable;                    \
  extern const Interchange variable##Interchange;
INGOT_FAMILIES(INGOT_DECLARE_FAMILY)
#undef INGOT_DECLARE_FAMILY

// By config.json's model_type.
const Family& family_named(const std::string& model_type);
const Interchange& interchange_of(const std::string& model_type);

}  // namespace ingot::runtime
