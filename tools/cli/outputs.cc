#include "tools/cli/outputs.h"

#include <iostream>
#include <set>

#include "core/error.h"
#include "core/io/file.h"
#include "core/names.h"
#include "runtime/interchange/export/export.h"
#include "runtime/interchange/import/import.h"
#include "runtime/model/model_file.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/progress_bar.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

bool belongs_to_model(const fs::path& file) {
  const std::string name = file.filename().string();
  if (name.ends_with(".safetensors")) {
    return name.starts_with("model") || name.starts_with("checkpoint") ||
           name.starts_with("consolidated") || name.starts_with("adapter_");
  }
  return name.ends_with(".json") || name.ends_with(".jinja") ||
         (importing::has_pytorch_extension(file) && importing::is_importable(file));
}

}  // namespace

void check_output(const fs::path& output, const std::vector<std::optional<std::string>>& inputs) {
  std::error_code ignored;  // What does not exist cannot be replaced.
  const auto refuse = [&](const fs::path& input) {
    require(!fs::equivalent(input, output, ignored), "writing {} would replace the input {}",
            output.string(), input.string());
  };
  {
    const DeferInterrupts remove_the_trial;
    AtomicFile::check_writable(output, 0);
  }
  stop_if_interrupted();
  for (const auto& input : inputs) {
    if (!input) continue;
    refuse(*input);
    // Another tool's file is read together with those beside it.
    const fs::path folder = fs::is_regular_file(*input, ignored) && importing::is_importable(*input)
                                ? fs::absolute(*input).parent_path()
                                : fs::path(*input);
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
      if (belongs_to_model(entry.path())) refuse(entry.path());
    }
  }
}

void check_outputs(const std::vector<std::optional<std::string>>& outputs,
                   const std::vector<std::optional<std::string>>& inputs) {
  std::set<fs::path> seen;
  for (const auto& output : outputs) {
    if (!output) continue;
    check_output(*output, inputs);
    require(seen.insert(fs::weakly_canonical(fs::absolute(*output))).second,
            "two outputs are both {}", *output);
  }
}

void save_text(const std::string& text, const std::string& output) {
  const DeferInterrupts remove_the_temporary;
  AtomicFile file(output);
  file.write(text);
  file.commit();
}

bool names_gguf(const fs::path& output) {
  return lower_case(output.extension().string()) == ".gguf";
}

void write_optional(Report& report, const std::string& output, const std::function<void()>& write) {
  const auto record = [&](std::string_view cause) {
    report.failure += report.failure.empty() ? format("{} is written, but: {}", output, cause)
                                             : format("; {}", cause);
  };
  try {
    write();
  } catch (const Error& error) {
    record(error.what());
  } catch (const std::bad_alloc&) {
    record("out of memory");
  }
}

int64_t save_model(const runtime::ModelData& model, const std::string& output) {
  const DeferInterrupts remove_the_temporary;
  ProgressBar bar("writing");
  if (names_gguf(output)) {
    for (const std::string& note : exporting::write_gguf(output, model, bar.callback()).notes)
      std::cerr << note << "\n";
  } else {
    runtime::write_model_file(output, model, bar.callback());
  }
  return static_cast<int64_t>(fs::file_size(output));
}

}  // namespace ingot::cli
