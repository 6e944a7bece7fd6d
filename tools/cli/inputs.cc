#include "tools/cli/inputs.h"

#include <algorithm>
#include <iostream>
#include <memory>

#include "core/io/text_file.h"
#include "qat/checkpoint.h"
#include "qat/prepare.h"
#include "tools/cli/job.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/token_ids.h"
#include "tools/hub/hub.h"
#include "tools/import/import.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

fs::path locate(const std::string& name, hub::Files files) {
  std::error_code error;
  if (fs::exists(name, error)) return name;
  if (!hub::is_model_id(name) || name.ends_with(".ingot") || name.ends_with(".gguf") ||
      name.ends_with(".safetensors")) {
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
    return hub::download_model(name, files, show, importing::check_config);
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
    return qat::convert(checkpoint.model, threads);
  }
  runtime::Model model = open_model(path, threads);
  if (!dtype || model.data().is_quantized()) return model;
  return runtime::Model(model.data().with_float_type(*dtype));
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
