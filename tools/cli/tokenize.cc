#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"

namespace ingot::cli {

Report run_tokenize(const CommonFlags& common, const std::string& file) {
  const std::vector<int32_t> tokens =
      read_tokens(load_tokenizer(common.model), file, TextMode::kVerbatim);
  if (common.json) return {{{"tokens", tokens}}};
  std::string text;
  for (const int32_t token : tokens) text += format("{}{}", text.empty() ? "" : " ", token);
  return {.text = text + "\n"};
}

}  // namespace ingot::cli
