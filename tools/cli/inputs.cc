#include "tools/cli/inputs.h"

#include <algorithm>
#include <iostream>
#include <memory>

#include "core/io/text_file.h"
#include "core/names.h"
#include "qat/checkpoint.h"
#include "qat/prepare.h"
#include "runtime/hub/hub.h"
#include "runtime/interchange/import/import.h"
#include "runtime/model/origin.h"
#include "tools/cli/job.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/token_ids.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

bool has_file_extension(const fs::path& name) {
  const std::string extension = lower_case(name.extension().string());
  return extension == ".ingot" || extension == ".gguf" || extension == ".safetensors" ||
         extension == ".json" || importing::has_pytorch_extension(name);
}

fs::path locate(const std::string& name, hub::Files files) {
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
  std::unique_ptr<ProgressBar> bar;
  const auto show = [&](std::string_view file, int64_t done, int64_t total) {
    if (!bar || file != current_file) {
      current_file = file;
      bar = std::make_unique<ProgressBar>(current_file);
    }
    bar->update(done, total);
  };
  try {
    return hub::download_model(name, files, show, importing::check_config,
                               [](std::string_view note) { std::cerr << note << "\n"; });
  } catch (const Error& failure) {
    if (failure.code() != ErrorCode::kNotFound && failure.code() != ErrorCode::kIo) throw;
    fail(failure.code(), "there is no file or folder {}, and as a hub id: {}", name,
         failure.what());
  }
}

fs::path download_base(const std::string& id) { return locate(id, hub::Files::kModel); }

runtime::Model open_model(const fs::path& path, ThreadPool& threads) {
  if (!importing::is_importable(path)) return runtime::Model::open(path);
  importing::Imported imported =
      importing::read_checkpoint(path, threads, {.download = download_base});
  for (const std::string& note : imported.notes) std::cerr << note << "\n";
  record_download(path, imported.model.info);
  return with_subject(path.string(), [&] { return runtime::Model(std::move(imported.model)); });
}

}  // namespace

fs::path locate_model(const std::string& name) { return locate(name, hub::Files::kModel); }

fs::path locate_model(const std::string& name, Job& job) {
  return job.once_on_each_host([&] { return locate_model(name); });
}

runtime::Model load_model(const fs::path& path, ThreadPool& threads, std::optional<DType> dtype) {
  if (qat::is_checkpoint(path)) {
    qat::Checkpoint checkpoint = qat::read_checkpoint(path);
    return qat::result_of(checkpoint, threads);
  }
  runtime::Model model = open_model(path, threads);
  if (!dtype || model.data().is_quantized()) return model;
  model.data().verify();
  return runtime::Model(model.data().with_float_type(*dtype));
}

void record_download(const fs::path& path, runtime::ModelInfo& info) {
  if (const auto snapshot = hub::snapshot_at(path))
    runtime::add_to_origin(info, {{"hub_id", snapshot->id}, {"revision", snapshot->commit}});
}

void note_unused_dtype(const std::optional<DType>& dtype, bool any_float_model) {
  if (dtype && !any_float_model) std::cerr << "--dtype is for float models, so it went unused.\n";
}

runtime::Model load_float_model(const fs::path& path) {
  require(!qat::is_checkpoint(path),
          "{} is a checkpoint. `convert` turns it into a file; to train it further, name the float "
          "model and add --checkpoint and --resume",
          path.string());
  ThreadPool threads(1);
  runtime::Model model = open_model(path, threads);
  require(!model.data().is_quantized(), "{} is quantized already; start from the float model",
          path.string());
  model.data().verify();
  return model;
}

runtime::ModelInfo load_text_info(const std::string& name) {
  const fs::path path = locate(name, hub::Files::kTokenizer);
  if (importing::is_importable(path) && !qat::is_checkpoint(path)) {
    return importing::read_text_info(
        path, [](const std::string& id) { return locate(id, hub::Files::kTokenizer); });
  }
  ThreadPool threads(1);
  const runtime::Model model = load_model(path, threads);
  model.tokenizer();  // Fails if there is none.
  return model.data().info;
}

std::vector<int32_t> read_token_ids(const runtime::Model& model, const std::string& path,
                                    int64_t minimum) {
  const std::string text = read_text_file(path);
  std::vector<int32_t> tokens = with_subject(path, [&] { return parse_token_ids(text); });
  require(std::ssize(tokens) >= minimum, "{} is too short: it has {} tokens, and {} are needed",
          path, tokens.size(), minimum);
  with_subject(path, [&] { model.check_rows(tokens); });
  const int32_t largest = std::ranges::max(tokens);
  require(largest < model.spec().vocabulary,
          "{} has token {}, outside the model's vocabulary of {}", path, largest,
          model.spec().vocabulary);
  return tokens;
}

}  // namespace ingot::cli
