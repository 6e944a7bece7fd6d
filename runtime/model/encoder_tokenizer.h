#pragma once

#include <filesystem>
#include <string>

#include "runtime/model/tokenizer_files.h"

namespace ingot::runtime {

// What transformers' classes for BERT, RoBERTa and XLM-R make of a folder. They build a tokenizer
// from a vocab.txt where there is no `tokenizer_json`, and they let the settings overrule its case,
// its accents and its prefix space. For any other class or family, it does nothing.
void settle_encoder_tokenizer(const std::filesystem::path& folder,
                              const TokenizerSettings& settings, const std::string& family,
                              std::string& tokenizer_json);

}  // namespace ingot::runtime
