#pragma once

// LoRA that stays apart from the weights, so that one base serves several tasks. A layer with a
// pair computes base(x) + (x * transpose(down)) * transpose(up), with both products in f32 and in a
// fixed order.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "core/tensor.h"
#include "runtime/text/tokenizer.h"

namespace ingot::runtime {

struct AdapterData {
  struct Pair {
    Tensor down;  // f32 [rank, inputs]
    Tensor up;    // f32 [outputs, rank], with any scale multiplied in.
  };

  std::map<std::string, Pair> layers;  // By the name of a linear layer of a block.
  // The identity of the one model that it was trained over. With 0 it takes any that it fits.
  uint64_t base = 0;
  // How it was taught to speak, if that is known. These then replace the base's settings, and its
  // GenerationDefaults::rules_json.
  std::optional<ChatSettings> chat;
  std::string rules_json;
};

// Atomic.
void write_adapter_file(const std::filesystem::path& path, const AdapterData& adapter);
// Verifies every tensor. They view the mapped file.
AdapterData read_adapter_file(const std::filesystem::path& path);

// A hash of its pairs.
uint64_t identity_of(const AdapterData& adapter);

}  // namespace ingot::runtime
