#include <iostream>

#include "core/io/file.h"
#include "qat/job/open_model.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/token_ids.h"

namespace ingot::cli {
namespace {

runtime::Tokenizer load_tokenizer(const CommonFlags& common) {
  const runtime::ModelInfo info = qat::open_text_info(common.model, *common.job);
  return runtime::Tokenizer::from_json(info.tokenizer_json, info.tokenizer_tables)
      .with_chat(runtime::chat_settings_of(info));
}

std::vector<int32_t> tokens_of_text(const CommonFlags& common, const std::string& path) {
  // Exactly the file's bytes, so that the ids are those that any other tokenizer gives.
  const std::string bytes = read_file(path);
  const runtime::Tokenizer tokenizer = load_tokenizer(common);
  return with_subject(path, [&] { return tokenizer.encode(bytes); });
}

// This verb is for seeing what a template does, so it shows even a prompt that others refuse.
std::vector<int32_t> tokens_of_chat(const CommonFlags& common, const std::string& path,
                                    const ptq::TemplateChoice& flags) {
  const runtime::ChatPrompt prompt =
      read_chat_prompt(path, chat_format_for(load_tokenizer(common), flags));
  if (!prompt.left_out.empty())
    std::cerr << format("The chat template has no place for {}.\n", prompt.left_out);
  return prompt.ids;
}

}  // namespace

Report run_tokenize(const CommonFlags& common, const TokenizeFlags& flags) {
  const std::vector<int32_t> tokens = flags.messages_file
                                          ? tokens_of_chat(common, *flags.messages_file, flags.chat)
                                          : tokens_of_text(common, flags.text_file.value_or(""));
  if (common.json) return {{{"tokens", tokens}}};
  return {.text = token_ids_text(tokens) + "\n"};
}

}  // namespace ingot::cli
