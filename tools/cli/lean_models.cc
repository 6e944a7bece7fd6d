// How the lean command finds and opens models. It has no downloads and no importers, so each is an
// .ingot file.

#include <filesystem>

#include "core/error.h"
#include "core/io/file.h"
#include "ptq/job/inputs.h"
#include "ptq/job/outputs.h"
#include "qat/job/open_model.h"
#include "runtime/model/model_file.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

fs::path ingot_file(const std::string& name) {
  std::error_code error;
  if (!fs::exists(name, error)) {
    fail(ErrorCode::kNotFound, "cannot read {}: {}. The command for Arm downloads nothing", name,
         error ? error.message() : "No such file or directory");
  }
  if (fs::is_directory(name, error)) {
    fail(ErrorCode::kUnsupported,
         "{} is a folder, and the command for Arm reads only .ingot files; make one on x86, with "
         "`ingot quantize` or `ingot convert`",
         name);
  }
  return name;
}

}  // namespace

fs::path ptq::locate_model(const std::string& name, const Job& /*job*/) { return ingot_file(name); }

void ptq::check_output(const Job& job, const fs::path& output,
                       const std::vector<std::optional<std::string>>& inputs) {
  std::error_code ignored;  // What does not exist cannot be replaced.
  for (const auto& input : inputs) {
    if (!input || !fs::equivalent(*input, output, ignored)) continue;
    fail(ErrorCode::kInvalidArgument, "writing {} would replace the input {}", output.string(),
         *input);
  }
  const auto remove_the_trial = job.defer_exit();
  AtomicFile::check_writable(output, 0);
}

runtime::Model qat::open_model(const std::string& name, const ptq::Job& /*job*/,
                               std::optional<DType> dtype) {
  runtime::Model model = runtime::Model::open(ingot_file(name));
  if (!dtype || model.data().is_quantized()) return model;
  model.data().verify();
  return runtime::Model(model.data().with_float_type(*dtype));
}

runtime::Model qat::with_adapter(const runtime::Model& model, const std::string& adapter) {
  runtime::AdapterData data = runtime::read_adapter_file(ingot_file(adapter));
  return with_subject(adapter, [&] { return model.with_adapter(std::move(data)); });
}

runtime::ModelInfo qat::open_text_info(const std::string& name, const ptq::Job& job) {
  const runtime::Model model = open_model(name, job);
  model.tokenizer();  // Fails if there is none.
  return model.data().info;
}

}  // namespace ingot
