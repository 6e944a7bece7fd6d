#pragma once

// What `quantize` does with the model once it has made it: --prompts and --references.

#include <memory>
#include <string>
#include <vector>

#include "ptq/job/request.h"
#include "runtime/model.h"

namespace ingot::ptq {

// Fails now on a prompt that the model could not take later.
void check_prompts(const std::vector<Prompt>& prompts, const runtime::Model& model);

// Greedy.
std::string continuation(const runtime::Model& model, const std::string& prompt, int64_t max_tokens,
                         const std::shared_ptr<Backend>& backend);

// Returns the new text after each. Fails unless each reference is the new text, or the prompt and
// the new text together.
std::vector<std::string> run_prompts(const std::vector<Prompt>& prompts,
                                     const runtime::Model& model, int64_t max_tokens,
                                     const std::shared_ptr<Backend>& backend);

}  // namespace ingot::ptq
