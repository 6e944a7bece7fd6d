#pragma once

// What the small files beside a checkpoint say about it.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/interchange/import/compressed_config.h"
#include "runtime/interchange/import/import.h"
#include "runtime/interchange/import/naming.h"
#include "runtime/interchange/import/word_format.h"

namespace ingot::importing {

struct Description {
  runtime::ModelInfo info;
  bool is_meta = false;
  bool states_vocabulary = true;
  bool states_split_pairs = false;  // ExecuTorch's use_hf_rope.
  bool may_be_spinquant = false;    // Its params.json does not say whether it is.
  std::optional<bool> states_spinquant;
  std::optional<CompressedConfig> compressed;
  std::optional<WordFormat> words;
  std::string other_quantizer;  // As other_quantizer_in() or WordFormat::lacking names it.
  std::vector<std::string> notes;

  // Whether queries and keys in this naming have their rows in Meta's order.
  bool has_adjacent_pairs(Naming naming) const;
};

// From a config.json or a params.json alone.
Description read_description(const std::filesystem::path& config);

// Finds that file for a checkpoint, and adds its tokenizer and the settings for generation. The
// files in the folder of an adapter come before the checkpoint's.
Description describe(const std::filesystem::path& checkpoint,
                     const std::optional<std::filesystem::path>& adapter, const Options& options);

}  // namespace ingot::importing
