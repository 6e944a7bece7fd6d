#pragma once

// What the verbs that write files share.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/model/model_data.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

// Fails if `output` cannot be written, or if writing it would replace one of `inputs` or a file of
// a model's folder among them.
void check_output(const std::filesystem::path& output,
                  const std::vector<std::optional<std::string>>& inputs);

// The same for each of several that is given, and no two of them may be one file.
void check_outputs(const std::vector<std::optional<std::string>>& outputs,
                   const std::vector<std::optional<std::string>>& inputs);

// Atomic.
void save_text(const std::string& text, const std::string& output);

// Whether the output's name asks for GGUF in place of an .ingot file.
bool names_gguf(const std::filesystem::path& output);

// Runs `write`, which comes after the verb's main output is safe, and so must not take the result
// away. A failure goes into the report.
void write_optional(Report& report, const std::string& output, const std::function<void()>& write);

// In the format that the name asks for. Returns the file's size.
int64_t save_model(const runtime::ModelData& model, const std::string& output);

}  // namespace ingot::cli
