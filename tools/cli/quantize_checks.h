#pragma once

// What `quantize` does with the model once it has made it: --prompts, --references and --report.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/autograd/training_backend.h"
#include "ptq/plan.h"
#include "runtime/model.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

struct Prompt {
  std::string text;
  std::optional<std::string> reference;
};

std::vector<Prompt> parse_prompts(const QuantizeFlags& flags);
// Fails now on a prompt that the model could not take later.
void check_prompts(const std::vector<Prompt>& prompts, const runtime::Model& model);

// Greedy. Fails unless each reference is the new text, or the prompt and the new text together.
Report run_prompts(const std::vector<Prompt>& prompts, const runtime::Model& model,
                   int64_t max_tokens, const std::shared_ptr<Backend>& backend);

std::string report_page(const CommonFlags& common, const QuantizeFlags& flags,
                        const ptq::Plan& plan, const std::vector<Prompt>& prompts,
                        const runtime::Model& original, const runtime::Model& quantized,
                        const std::shared_ptr<TrainingBackend>& backend);

}  // namespace ingot::cli
