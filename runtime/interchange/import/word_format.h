#pragma once

// What the configuration of a GPTQ, AWQ or MLX model says. All three pack codes into 32-bit words.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/io/json.h"

namespace ingot::importing {

// Each layer's bits follow from its tensors' shapes, so the tools' lists of exceptions are not
// read.
struct WordFormat {
  enum class Tool : uint8_t { kGptq, kAwq, kMlx };

  Tool tool;
  int64_t group_size = 0;              // Of most layers. Nothing else tells of a short last group.
  bool stores_zeros_less_one = false;  // As GPTQ's first format does.
  bool scatters_groups = false;        // GPTQ's act-order, without static groups.
  int gptqmodel_version = -1;          // The major one, if GPTQModel wrote the files.
  // Unless this is empty, the files are of a kind that Ingot lacks, such as "AWQ's gemv packing".
  std::string lacking;

  std::string_view name() const {
    return tool == Tool::kGptq ? "GPTQ" : tool == Tool::kAwq ? "AWQ" : "MLX";
  }
};

// From a config.json. None if it names none of the three.
std::optional<WordFormat> word_format_in(const Json& config);

// From the settings themselves, which older models keep in a file of their own.
WordFormat gptq_format(const Json& settings);
WordFormat awq_format(const Json& settings);

inline constexpr std::string_view kActOrder = "GPTQ's act-order (desc_act without static_groups)";

}  // namespace ingot::importing
