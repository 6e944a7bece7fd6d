#include "qat/checkpoint.h"

#include <string>
#include <utility>

#include "core/io/container.h"
#include "core/io/file.h"
#include "qat/prepare.h"
#include "runtime/model/model_file.h"

namespace ingot::qat {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kKind = "checkpoint";
constexpr std::string_view kMomentPrefix = "optimizer.";
constexpr const char* kStateName = "trainer_state";

}  // namespace

Scheme scheme_to_train(const ptq::Recipe& recipe) {
  ptq::Recipe rest = recipe;
  rest.clear_preset();
  rest.clear_group_size();
  if (rest.method() == "rtn") rest.clear_method();
  if (rest.ByteSizeLong() != 0) {
    fail(ErrorCode::kUnsupported,
         "QAT takes only a recipe's preset and group_size; the rest is for `quantize`");
  }
  return Scheme::preset(recipe.preset().empty() ? "w4a8" : recipe.preset(), recipe.group_size());
}

fs::path checkpoint_file(const fs::path& folder) { return folder / "checkpoint.safetensors"; }

bool is_checkpoint(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(checkpoint_file(folder), ignored);
}

void check_checkpoint_writable(const fs::path& folder, LanguageModel& model) {
  int64_t bytes = std::ssize(model.info().tokenizer_json);
  // Each parameter has two moments, and each tensor its entries in the header.
  for (const auto& named : model.parameters())
    bytes += 3 * (named.second.value().byte_size() + 512);
  AtomicFile::check_writable(checkpoint_file(folder), bytes);
}

void write_checkpoint(const fs::path& folder, LanguageModel& model, const AdamW::State& optimizer,
                      const TrainerState& state, const Progress& progress) {
  runtime::ModelData latent = {model.info()};
  for (const auto& [name, parameter] : model.parameters()) {
    latent.parameters[name] = parameter.value().on_host();
  }
  Container container = runtime::to_container(latent);
  for (const auto& [name, moment] : optimizer.moments) {
    container.tensors[std::string(kMomentPrefix) + name] = moment.on_host();
  }
  TrainerState stored = state;
  stored.set_steps_done(optimizer.steps);
  container.tensors[kStateName] = tensor_of_bytes(stored.SerializeAsString());
  make_folder(folder);
  write_container(checkpoint_file(folder), kKind, std::move(container), progress);
}

Checkpoint read_checkpoint(const fs::path& folder) {
  if (!is_checkpoint(folder)) {
    fail(ErrorCode::kNotFound,
         "{} is not a checkpoint; name the folder that `qat --checkpoint` wrote", folder.string());
  }
  Container container = read_container(checkpoint_file(folder), kKind, /*verify=*/true);
  return reading_json(checkpoint_file(folder).string(), [&] {
    TrainerState state;
    const auto stored = container.tensors.extract(kStateName);
    if (stored.empty() || !state.ParseFromString(bytes_of(stored.mapped()))) {
      fail(ErrorCode::kCorrupt, "tensor {} is missing or damaged", kStateName);
    }
    AdamW::State optimizer = {.steps = state.steps_done()};
    for (const auto& [name, tensor] : TensorMap(container.tensors)) {
      if (!name.starts_with(kMomentPrefix)) continue;
      optimizer.moments[name.substr(kMomentPrefix.size())] = tensor;
      container.tensors.erase(name);
    }
    LanguageModel model(runtime::from_container(std::move(container)));
    prepare(model, scheme_to_train(state.run().recipe()));
    return Checkpoint{std::move(model), std::move(optimizer), state};
  });
}

}  // namespace ingot::qat
