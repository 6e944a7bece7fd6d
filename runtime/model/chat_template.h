#pragma once

#include <filesystem>
#include <string>

namespace ingot::runtime {

// The Jinja source in a Hugging Face folder: chat_template.jinja, or else the default template of
// tokenizer_config.json. Empty if there is none.
std::string read_chat_template(const std::filesystem::path& folder);

}  // namespace ingot::runtime
