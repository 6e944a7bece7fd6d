#include "ptq/job/inputs.h"

#include <utility>

#include "core/names.h"
#include "ptq/checkpoint_folder.h"
#include "runtime/hub/hub.h"
#include "runtime/interchange/import/import.h"
#include "runtime/model/origin.h"

namespace ingot::ptq {
namespace {

namespace fs = std::filesystem;

bool has_file_extension(const fs::path& name) {
  const std::string extension = lower_case(name.extension().string());
  return extension == ".ingot" || extension == ".gguf" || extension == ".safetensors" ||
         extension == ".json" || importing::has_pytorch_extension(name);
}

}  // namespace

fs::path fetch_model(const std::string& name, const Job& job, bool only_text) {
  std::error_code error;
  std::error_code ignored;
  if (fs::exists(name, error)) return name;
  if (const std::string file = name + ".ingot"; fs::exists(file, ignored))
    fail(ErrorCode::kNotFound, "there is no file or folder {}; did you mean {}?", name, file);
  if (!hub::is_model_id(name) || has_file_extension(name)) {
    fail(ErrorCode::kNotFound, "cannot read {}: {}", name,
         error ? error.message() : "No such file or directory");
  }
  std::string current_file;
  Progress progress;
  const auto show = [&](std::string_view file, int64_t done, int64_t total) {
    if (!progress || file != current_file) {
      current_file = file;
      progress = job.progress(current_file);
    }
    progress(done, total);
  };
  try {
    return hub::download_model(name, only_text ? hub::Files::kTokenizer : hub::Files::kModel, show,
                               importing::check_config,
                               [&](std::string_view note) { job.note(std::string(note)); });
  } catch (const Error& failure) {
    if (failure.code() != ErrorCode::kNotFound && failure.code() != ErrorCode::kIo) throw;
    fail(failure.code(), "there is no file or folder {}, and as a hub id: {}", name,
         failure.what());
  }
}

fs::path locate_model(const std::string& name, const Job& job) {
  return job.once_on_each_host([&] { return fetch_model(name, job); });
}

runtime::Model read_model(const fs::path& path, const Job& job, ThreadPool& threads) {
  if (!importing::is_importable(path)) return runtime::Model::open(path);
  importing::Imported imported = importing::read_checkpoint(
      path, threads, {.download = [&](const std::string& id) { return fetch_model(id, job); }});
  for (const std::string& note : imported.notes) job.note(note);
  record_download(path, imported.model.info);
  return with_subject(path.string(), [&] { return runtime::Model(std::move(imported.model)); });
}

runtime::Model read_float_model(const fs::path& path, const Job& job) {
  require(!is_checkpoint(path),
          "{} is a checkpoint. `convert` turns it into a file; to train it further, name the float "
          "model and add --checkpoint and --resume",
          path.string());
  verify_download(path, job);
  ThreadPool threads(1);
  runtime::Model model = read_model(path, job, threads);
  require(!model.data().is_quantized(), "{} is quantized already; start from the float model",
          path.string());
  model.data().verify();
  return model;
}

void verify_download(const fs::path& path, const Job& job) {
  hub::verify_weights(path, [&](auto...) { job.stop_if_asked(); });
}

void record_download(const fs::path& path, runtime::ModelInfo& info) {
  if (const auto snapshot = hub::snapshot_at(path))
    runtime::add_to_origin(info, {{"hub_id", snapshot->id}, {"revision", snapshot->commit}});
}

}  // namespace ingot::ptq
