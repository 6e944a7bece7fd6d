#pragma once

// sentence-transformers' modules.json, which lists the steps of a model.

#include <array>
#include <filesystem>
#include <string>
#include <vector>

namespace ingot::runtime {

inline constexpr const char* kModulesFile = "modules.json";

// The settings of its first module are in the first of these that a folder has.
inline constexpr std::array kTransformerFiles = {
    "sentence_bert_config.json", "sentence_roberta_config.json", "sentence_distilbert_config.json",
    "sentence_xlm-roberta_config.json"};
inline constexpr const char* kPromptsFile = "config_sentence_transformers.json";

struct SentenceModule {
  std::string kind;    // Its class without the package, such as "Pooling".
  std::string folder;  // That holds its files, within the model's. Empty for that folder itself.
};

// In order. Empty if the folder has no such file.
std::vector<SentenceModule> read_sentence_modules(const std::filesystem::path& folder);

}  // namespace ingot::runtime
