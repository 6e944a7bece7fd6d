#include "core/io/file.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/token_ids.h"

namespace ingot::cli {

Report run_tokenize(const CommonFlags& common, const std::string& file) {
  // Exactly the file's bytes, so that the ids are those that any other tokenizer gives.
  const std::string bytes = read_file(file);
  const runtime::ModelInfo info = load_text_info(common.model);
  const auto tokenizer = runtime::Tokenizer::from_json(info.tokenizer_json, info.tokenizer_tables);
  const std::vector<int32_t> tokens = with_subject(file, [&] { return tokenizer.encode(bytes); });
  if (common.json) return {{{"tokens", tokens}}};
  return {.text = token_ids_text(tokens) + "\n"};
}

}  // namespace ingot::cli
