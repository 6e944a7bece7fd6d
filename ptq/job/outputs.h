#pragma once

// What the jobs that write files share.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ptq/job/job.h"
#include "runtime/model.h"

namespace ingot::ptq {

// Fails if `output` cannot be written, or if writing it would replace one of `inputs` or a file of
// a model's folder among them.
void check_output(const Job& job, const std::filesystem::path& output,
                  const std::vector<std::optional<std::string>>& inputs);

// The same for each of several that is given, and no two of them may be one file.
void check_outputs(const Job& job, const std::vector<std::optional<std::string>>& outputs,
                   const std::vector<std::optional<std::string>>& inputs);

// Atomic.
void save_text(const Job& job, const std::string& text, const std::string& output);

// Whether the output's name asks for GGUF in place of an .ingot file.
bool names_gguf(const std::filesystem::path& output);

// Runs `write`, which comes after the job's main output is safe, and so must not take the result
// away. A failure is added to `failure`.
void write_optional(std::string& failure, const std::string& output,
                    const std::function<void()>& write);

// In the format that the name asks for. Returns the file's size. If the model `took_long` to make,
// a wish to stop waits until it is written.
int64_t save_model(const Job& job, const runtime::ModelData& model, const std::string& output,
                   bool took_long = false);
// The same, except that of a model with an adapter it writes the adapter alone.
int64_t save_model(const Job& job, const runtime::Model& model, const std::string& output,
                   bool took_long = false);
// Fails if the output's name asks for a format that cannot.
void check_holds_adapter(const std::string& output);

}  // namespace ingot::ptq
