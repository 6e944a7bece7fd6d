#include "ptq/methods/method.h"
#include "qat/lora.h"
#include "tools/cli/edition.h"

namespace ingot::cli {

const Edition& edition() {
  static const Edition kWhole = {
      .models = "A hub id, a Hugging Face folder, an .ingot or GGUF file, or a checkpoint",
      .methods = ptq::method_names(),
      .default_lora_rank = qat::kDefaultLoraRank};
  return kWhole;
}

}  // namespace ingot::cli
