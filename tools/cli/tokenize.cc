#include <iostream>

#include "core/io/file.h"
#include "tools/cli/commands.h"
#include "tools/cli/data_files.h"
#include "tools/cli/inputs.h"
#include "tools/cli/token_ids.h"

namespace ingot::cli {
namespace {

runtime::Tokenizer load_tokenizer(const std::string& model) {
  const runtime::ModelInfo info = load_text_info(model);
  return runtime::Tokenizer::from_json(info.tokenizer_json, info.tokenizer_tables)
      .with_chat(runtime::chat_settings_of(info));
}

std::vector<int32_t> tokens_of_text(const std::string& model, const std::string& path) {
  // Exactly the file's bytes, so that the ids are those that any other tokenizer gives.
  const std::string bytes = read_file(path);
  const runtime::Tokenizer tokenizer = load_tokenizer(model);
  return with_subject(path, [&] { return tokenizer.encode(bytes); });
}

// This verb is for seeing what a template does, so it shows even a prompt that others refuse.
std::vector<int32_t> tokens_of_chat(const std::string& model, const std::string& path,
                                    const TemplateFlags& flags) {
  const runtime::ChatPrompt prompt =
      read_chat_prompt(path, chat_format_for(load_tokenizer(model), flags));
  if (!prompt.left_out.empty())
    std::cerr << format("The chat template has no place for {}.\n", prompt.left_out);
  return prompt.ids;
}

}  // namespace

Report run_tokenize(const CommonFlags& common, const TokenizeFlags& flags) {
  const std::vector<int32_t> tokens =
      flags.messages_file ? tokens_of_chat(common.model, *flags.messages_file, flags.chat)
                          : tokens_of_text(common.model, flags.text_file.value_or(""));
  if (common.json) return {{{"tokens", tokens}}};
  return {.text = token_ids_text(tokens) + "\n"};
}

}  // namespace ingot::cli
