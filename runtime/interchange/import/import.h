#pragma once

// Reads the checkpoints of other tools. Quantized layers keep their codes and scales.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/progress.h"
#include "core/thread_pool.h"
#include "runtime/model/adapter.h"
#include "runtime/model/model_data.h"

namespace ingot::importing {

// Fetches a model by its hub id, and returns its folder.
using Download = std::function<std::filesystem::path(const std::string& id)>;

struct Options {
  // A config.json or a params.json, for a checkpoint that has none beside it.
  std::optional<std::filesystem::path> config;
  // A tokenizer.json, in place of the one beside the checkpoint.
  std::optional<std::filesystem::path> tokenizer;
  // Says that the float weights come from torchao's 8da4w QAT, with groups of this size. They are
  // then converted as torchao converts them. Nothing in such a file tells it from a float one.
  std::optional<int> qat_group_size;
  // Says that this QAT quantized a tied head too, as in transformers and unlike in torchtune.
  bool qat_quantized_head = false;
  // For the base model of a PEFT adapter. Without it, that must be a local folder.
  Download download;
  // Says that this QAT left the head in float. A tied head in Hugging Face's naming needs either
  // this or qat_quantized_head, since both torchtune and transformers save such files.
  bool qat_float_head = false;
  // Whether Meta's quantized checkpoint is SpinQuant's. It must be set if its params.json has
  // quantization_args that do not say.
  std::optional<bool> spinquant;
};

struct Imported {
  runtime::ModelData model;
  // For people: what was assumed, and where Ingot will not compute as the other tool did.
  std::vector<std::string> notes;
};

// .pt, .pth, .ckpt or .bin.
bool has_pytorch_extension(const std::filesystem::path& file);
// Whether `path` is a folder, a GGUF or PyTorch file or another tool's safetensors, and so not
// an .ingot file.
bool is_importable(const std::filesystem::path& path);

// `path` is a GGUF file; or a PyTorch or safetensors file, or a folder of them, in Hugging Face's,
// Meta's or torchtune's naming. A PEFT adapter in a folder is merged. Other float tensors stay
// mapped. Quantized ones are packed a layer at a time, and their pages are released behind them.
Imported read_checkpoint(const std::filesystem::path& path, ThreadPool& threads,
                         const Options& options = {}, const Progress& progress = {});

// A PEFT adapter's folder, to be applied at run time to a model of that spec.
runtime::AdapterData read_peft_adapter(const std::filesystem::path& path,
                                       const runtime::ModelSpec& spec);

// What the small files say, for a folder or a checkpoint in one: the tokenizer, its special tokens,
// the chat templates and the defaults for generating. The spec has only its family.
runtime::ModelInfo read_text_info(const std::filesystem::path& path, const Download& download = {});

// Replaces the model's tokenizer. One without stop tokens or a chat template takes the tokenizer's.
void adopt_tokenizer(const std::filesystem::path& tokenizer_json, runtime::ModelInfo& info);

// Fails as read_checkpoint would on this config.json, before any weights have been downloaded.
void check_config(const std::filesystem::path& config_json);

}  // namespace ingot::importing
