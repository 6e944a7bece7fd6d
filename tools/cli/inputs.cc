#include "tools/cli/inputs.h"

#include <algorithm>
#include <iostream>

#include "core/io/text_file.h"
#include "ptq/data/reader.h"
#include "tools/cli/token_ids.h"

namespace ingot::cli {

std::vector<int32_t> read_token_ids(const runtime::Model& model, const std::string& path,
                                    int64_t minimum) {
  const std::string text = read_text_file(path);
  std::vector<int32_t> tokens = with_subject(path, [&] { return parse_token_ids(text); });
  require(std::ssize(tokens) >= minimum, "{} is too short: it has {} tokens, and {} are needed",
          path, tokens.size(), minimum);
  with_subject(path, [&] { model.check_rows(tokens); });
  const int32_t largest = std::ranges::max(tokens);
  require(largest < model.spec().vocabulary,
          "{} has token {}, outside the model's vocabulary of {}", path, largest,
          model.spec().vocabulary);
  return tokens;
}

void note_unused_dtype(const std::optional<DType>& dtype, bool any_float_model) {
  if (dtype && !any_float_model) std::cerr << "--dtype is for float models, so it went unused.\n";
}

runtime::ChatFormat chat_format_for(const runtime::Tokenizer& tokenizer,
                                    const ptq::TemplateChoice& flags) {
  return runtime::ChatFormat(tokenizer, flags.format.value_or(""), flags.date.value_or(""),
                             flags.variables_json());
}

runtime::ChatPrompt read_chat_prompt(const std::string& path, const runtime::ChatFormat& format,
                                     int64_t most_tokens) {
  const std::string json = read_settings_file(path);
  return with_subject(path,
                      [&] { return format.prompt(ptq::parse_conversation(json), most_tokens); });
}

}  // namespace ingot::cli
