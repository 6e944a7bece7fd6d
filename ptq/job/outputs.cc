#include "ptq/job/outputs.h"

#include <set>

#include "core/error.h"
#include "core/io/file.h"
#include "core/names.h"
#include "runtime/interchange/export/export.h"
#include "runtime/interchange/import/import.h"
#include "runtime/model/model_file.h"

namespace ingot::ptq {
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

void check_output(const Job& job, const fs::path& output,
                  const std::vector<std::optional<std::string>>& inputs) {
  std::error_code ignored;  // What does not exist cannot be replaced.
  const auto refuse = [&](const fs::path& input) {
    require(!fs::equivalent(input, output, ignored), "writing {} would replace the input {}",
            output.string(), input.string());
  };
  {
    const auto remove_the_trial = job.defer_exit();
    AtomicFile::check_writable(output, 0);
  }
  job.stop_if_asked();
  for (const auto& input : inputs) {
    if (!input) continue;
    refuse(*input);
    // Another tool's file is read together with those beside it.
    const fs::path folder = fs::is_regular_file(*input, ignored) && importing::is_importable(*input)
                                ? fs::absolute(*input).parent_path()
                                : fs::path(*input);
    // Any other GGUF file beside a model may be its earlier export.
    const bool is_gguf_folder = folder == *input && !fs::exists(folder / "config.json", ignored);
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
      const bool is_part = entry.path().filename().string().find("-of-") != std::string::npos;
      if (belongs_to_model(entry.path()) ||
          (names_gguf(entry.path()) && (is_gguf_folder || is_part)))
        refuse(entry.path());
    }
  }
}

void check_outputs(const Job& job, const std::vector<std::optional<std::string>>& outputs,
                   const std::vector<std::optional<std::string>>& inputs) {
  std::set<fs::path> seen;
  for (const auto& output : outputs) {
    if (!output) continue;
    check_output(job, *output, inputs);
    require(seen.insert(fs::weakly_canonical(fs::absolute(*output))).second,
            "two outputs are both {}", *output);
  }
}

void save_text(const Job& job, const std::string& text, const std::string& output) {
  const auto remove_the_temporary = job.defer_exit();
  AtomicFile file(output);
  file.write(text);
  file.commit();
}

bool names_gguf(const fs::path& output) {
  return lower_case(output.extension().string()) == ".gguf";
}

void write_optional(std::string& failure, const std::string& output,
                    const std::function<void()>& write) {
  const auto record = [&](std::string_view cause) {
    failure +=
        failure.empty() ? format("{} is written, but: {}", output, cause) : format("; {}", cause);
  };
  try {
    write();
  } catch (const Error& error) {
    record(error.what());
  } catch (const std::bad_alloc&) {
    record("out of memory");
  }
}

int64_t save_model(const Job& job, const runtime::ModelData& model, const std::string& output,
                   bool took_long) {
  const auto remove_the_temporary = job.defer_exit();
  const Progress progress = [&, show = job.meter("writing")](int64_t done, int64_t total) {
    if (!took_long) job.stop_if_asked();
    show(done, total, "");
  };
  if (names_gguf(output)) {
    for (const std::string& note : exporting::write_gguf(output, model, progress).notes)
      job.note(note);
  } else {
    runtime::write_model_file(output, model, progress);
  }
  return static_cast<int64_t>(fs::file_size(output));
}

int64_t save_model(const Job& job, const runtime::Model& model, const std::string& output,
                   bool took_long) {
  if (model.adapter() == nullptr) return save_model(job, model.data(), output, took_long);
  check_holds_adapter(output);
  const auto remove_the_temporary = job.defer_exit();
  model.save(output);
  return static_cast<int64_t>(fs::file_size(output));
}

void check_holds_adapter(const std::string& output) {
  require(!names_gguf(output), "an adapter is written as an .ingot file, not as GGUF");
}

}  // namespace ingot::ptq
