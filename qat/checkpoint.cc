#include "qat/checkpoint.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/io/container.h"
#include "core/io/file.h"
#include "ptq/job/request.h"
#include "ptq/plan.h"
#include "ptq/recipe.h"
#include "qat/fake_quant.h"
#include "qat/lora.h"
#include "qat/new_tokens.h"
#include "qat/prepare.h"
#include "runtime/model/identity.h"
#include "runtime/model/model_file.h"
#include "runtime/model/origin.h"

namespace ingot::qat {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kKind = "checkpoint";
constexpr std::string_view kMomentPrefix = "optimizer.";
constexpr const char* kStateName = "trainer_state";

constexpr std::string_view kStartPrefix = "start.";
constexpr std::string_view kExtraPrefix = "learned.";
constexpr const char* kStartKey = "start";
constexpr const char* kBlocksKey = "blocks";
constexpr std::string_view kTextPrefix = "text.";

Scheme scheme_of(const ptq::Recipe& recipe) {
  return Scheme::preset(recipe.preset().empty() ? "w4a8" : recipe.preset(), recipe.group_size());
}

// Moves out the tensors whose names have a prefix, and takes it off.
TensorMap extract(TensorMap& tensors, std::string_view prefix) {
  TensorMap found;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
  }
  std::erase_if(tensors, [&](const auto& named) { return named.first.starts_with(prefix); });
  return found;
}

void insert(TensorMap& tensors, std::string_view prefix, const TensorMap& added) {
  for (const auto& [name, tensor] : added) tensors[std::string(prefix) + name] = tensor.on_host();
}

// Codes that cannot change need no latent matrix.
bool needs_latents(const Run& run, const runtime::ModelData& start, const std::string& name) {
  const auto found = start.parameters.find(name);
  if (found != start.parameters.end() && found->second.packed() != nullptr &&
      ptq::never_trains(start.info.spec, name))
    return false;
  const bool is_table =
      name.starts_with(runtime::kEmbeddingName + ".") || name.starts_with(runtime::kHeadName + ".");
  return !keeps_codes(train_of(run)) || found == start.parameters.end() ||
         found->second.packed() == nullptr || (is_table && !run.new_tokens().empty());
}

Latents first_latents(const Run& run) {
  const bool moves_away = loss_of(run) == Loss::kCrossEntropy || train_of(run) == Train::kLora;
  return moves_away ? Latents::kSpread : Latents::kCentred;
}

TrainerState extract_state(Container& container) {
  TrainerState state;
  const auto stored = container.tensors.extract(kStateName);
  if (stored.empty() || !state.ParseFromString(bytes_of(stored.mapped())))
    fail(ErrorCode::kCorrupt, "tensor {} is missing or damaged", kStateName);
  return state;
}

ptq::Windows windows_in(TensorMap text, int64_t vocabulary, int64_t longest) {
  const auto tokens = text.extract("tokens");
  const auto lengths = text.extract("lengths");
  const auto check = [](bool holds) {
    if (!holds) fail(ErrorCode::kCorrupt, "its text is missing or damaged");
  };
  check(!tokens.empty() && !lengths.empty() && tokens.mapped().dtype() == DType::kI32 &&
        lengths.mapped().dtype() == DType::kI32);
  std::span<const int32_t> rest = tokens.mapped().values<int32_t>();
  check(std::ranges::all_of(rest, [&](int32_t id) { return id >= 0 && id < vocabulary; }));
  ptq::Windows windows;
  for (const int32_t length : lengths.mapped().values<int32_t>()) {
    check(length >= 1 && length <= std::min(longest, std::ssize(rest)));
    windows.emplace_back(rest.begin(), rest.begin() + length);
    rest = rest.subspan(length);
  }
  return windows;
}

BlockCheckpoint blocks_in(Container container) {
  BlockCheckpoint saved = {.state = extract_state(container)};
  TensorMap text = extract(container.tensors, kTextPrefix);
  saved.student = runtime::from_container(std::move(container));
  const runtime::ModelSpec& spec = saved.student.info.spec;
  saved.windows = windows_in(text, spec.vocabulary, spec.max_positions);
  if (const int64_t done = saved.state.blocks_done(); done < 0 || done > spec.layers())
    fail(ErrorCode::kCorrupt, "it has done {} of {} blocks", done, spec.layers());
  return saved;
}

Checkpoint steps_in(Container container) {
  const TrainerState state = extract_state(container);
  AdamW::State optimizer = {state.steps_done(), extract(container.tensors, kMomentPrefix)};
  TensorMap extras = extract(container.tensors, kExtraPrefix);
  std::optional<runtime::ModelData> start;
  if (container.manifest.contains(kStartKey))
    start = runtime::from_container(
        {container.manifest.at(kStartKey), extract(container.tensors, kStartPrefix)});
  const runtime::ModelData latents = runtime::from_container(std::move(container));
  LanguageModel model = prepared_for(state.run(), latents, start);
  // A start knows nothing of how the run has taught the model to speak.
  model.adopt(runtime::chat_settings_of(latents.info));
  for (const auto& [name, parameter] : model.parameters()) {
    if (!is_extra_parameter(name)) continue;
    const auto extra = extras.extract(name);
    if (extra.empty() || extra.mapped().shape() != parameter.value().shape())
      fail(ErrorCode::kCorrupt, "tensor {}{} is missing or misshapen", kExtraPrefix, name);
    extra.mapped().copy_to(parameter.mutable_value());
  }
  if (!extras.empty())
    fail(ErrorCode::kCorrupt, "tensor {}{} is unexpected", kExtraPrefix, extras.begin()->first);
  return {std::move(model), std::move(optimizer), state};
}

runtime::Model with_origin(runtime::ModelData model, const TrainerState& state) {
  const Run& run = state.run();
  if (!run.has_identities()) return runtime::Model(std::move(model));
  Json training = {{"steps", state.ships_start() ? 0 : state.steps_done()},
                   {"loss", run.loss()},
                   {"train", run.train()}};
  if (run.distils_blocks()) training["blocks"] = state.blocks_done();
  if (run.data() != 0) {
    training["data"] = {{"records", run.data_records()},
                        {"tokens", run.data_tokens()},
                        {"xxh3", runtime::identity_text(run.data())}};
  }
  Json runs = runtime::origin_of(model.info).value("training", Json::array());
  if (!runs.is_array()) runs = Json::array();
  runs.push_back(training);
  runtime::add_to_origin(model.info,
                         {{"base", runtime::identity_text(run.model())}, {"training", runs}});
  return runtime::Model(std::move(model));
}

}  // namespace

Loss loss_of(const Run& run) {
  return run.loss().empty() ? Loss::kKl : value_in(kLossNames, run.loss(), "loss");
}

Train train_of(const Run& run) {
  return run.train().empty() ? Train::kAll : value_in(kTrainNames, run.train(), "kind of training");
}

bool needs_start(const Run& run) {
  const ptq::Recipe& recipe = run.recipe();
  if (run.given_start() != 0 || run.keeps_grids() || keeps_codes(train_of(run)) ||
      !recipe.rules().empty() || !recipe.mix().empty() || ptq::has_budget(recipe) ||
      !recipe.weights().empty() || (!recipe.method().empty() && recipe.method() != "rtn"))
    return true;
  const std::optional<QuantSpec> inputs = scheme_of(recipe).linear.inputs;
  return inputs && inputs->is_calibrated();
}

LanguageModel prepared_for(const Run& run, const runtime::ModelData& latents,
                           const std::optional<runtime::ModelData>& start) {
  require(start || !needs_start(run), "this run needs a quantized model to start from");
  const bool is_lora = train_of(run) == Train::kLora;
  const bool is_frozen = keeps_codes(train_of(run));
  runtime::ModelData described = latents;
  for (auto& [name, weight] : described.parameters) {
    // Zeros that are never read take no memory.
    if (start && !needs_latents(run, *start, name) && name != runtime::kLayerTableName + ".weight")
      weight = Tensor::zeros(DType::kF32, weight.shape());
  }
  if (start) described = latents_of(described, first_latents(run));
  described.info.recipe = ptq::to_text(run.recipe());
  LanguageModel model(described, is_lora || is_frozen ? LanguageModel::Matrices::kFrozen
                                                      : LanguageModel::Matrices::kCopied);
  if (start) {
    prepare(model, *start, is_frozen ? Trained::kScales : Trained::kAll);
  } else {
    prepare(model, scheme_of(run.recipe()));
  }
  if (is_lora) add_lora(model, run.lora_rank(), run.seed());
  if (train_of(run) == Train::kAdapter) add_adapter(model, run.lora_rank(), run.seed());
  train_new_tokens(model, run.new_tokens());
  return model;
}

runtime::Model result_of(Checkpoint& checkpoint, ThreadPool& threads) {
  if (train_of(checkpoint.state.run()) == Train::kAdapter) {
    runtime::Model adapted = convert(checkpoint.model, threads);
    if (!checkpoint.state.ships_start()) return adapted;
    return adapted.with_adapter({.base = adapted.adapter()->base});
  }
  const std::optional<runtime::ModelData>& start = checkpoint.model.start();
  return with_origin(
      checkpoint.state.ships_start() && start ? *start : convert(checkpoint.model, threads).data(),
      checkpoint.state);
}

runtime::Model result_of(const BlockCheckpoint& checkpoint) {
  return with_origin(checkpoint.student, checkpoint.state);
}

void check_checkpoint_writable(const fs::path& folder, const Run& run,
                               const runtime::ModelData& quantized, int ranks, bool replaces_own) {
  const bool has_start = needs_start(run);
  int64_t bytes = std::ssize(quantized.info.tokenizer_json) +
                  (has_start ? runtime::model_file_size_bound(quantized) : 0);
  if (run.distils_blocks()) bytes += 8 * run.calibration_windows() * ptq::kCalibrationWindowLength;
  // What trains has two moments, and each tensor its entries in the header.
  for (const auto& [name, weight] : quantized.parameters) {
    if (run.steps() == 0) break;
    if (name == runtime::kLayerTableName + ".weight") {
      bytes += weight.byte_size() + 1024;
      continue;
    }
    const bool is_packed = weight.packed() != nullptr;
    const bool is_lean = run.has_lean_moments() && AdamW::can_be_lean(weight.shape());
    if (has_low_rank(train_of(run)))
      bytes += 3 * (4 * run.lora_rank() * (weight.rows() + weight.columns()) + 1024);
    const int64_t each = !needs_latents(run, quantized, name)        ? 2
                         : is_packed && train_of(run) != Train::kAll ? 4
                         : is_lean                                   ? 5
                                                                     : 12;
    bytes += each * (weight.rows() * weight.columns() + 128);
    if (is_lean) bytes += 4 * (weight.rows() + weight.columns()) + 1024;
    if (is_packed && has_start) bytes += 3 * (4 * weight.packed()->scales().size() + 512);
  }
  // The embedding and the head each have a row that trains for each new token.
  bytes += int64_t{2} * 3 * 4 * (run.new_tokens_size() + 1) * quantized.info.spec.width;
  // Each checkpoint is written while the one before it still stands, and the other ranks' shares
  // wait in a scratch file beside it.
  AtomicFile::check_writable(checkpoint_file(folder),
                             (replaces_own ? 1 : 2) * bytes + bytes / ranks * (ranks - 1));
}

void write_checkpoint(const fs::path& folder, LanguageModel& model, const AdamW::State& optimizer,
                      const TrainerState& state, const Progress& progress) {
  runtime::ModelData latent = {model.info(), model.constants()};
  TensorMap extras;
  for (const auto& [name, parameter] : model.parameters()) {
    if (is_extra_parameter(name)) {
      extras[name] = parameter.value();
    } else if (const auto& start = model.start();
               start && !needs_latents(state.run(), *start, name)) {
      latent.parameters[name] = start->parameters.at(name);
    } else {
      latent.parameters[name] = parameter.value().on_host();
    }
  }
  Container container = runtime::to_container(latent);
  insert(container.tensors, kMomentPrefix, optimizer.moments);
  insert(container.tensors, kExtraPrefix, extras);
  if (model.start()) {
    const Container start = runtime::to_container(*model.start());
    container.manifest[kStartKey] = start.manifest;
    container.version = std::max(container.version, start.version);
    insert(container.tensors, kStartPrefix, start.tensors);
  }
  // A reader of version 1 would go on with other batches, miss the rows of new tokens, or convert
  // to something else than the run has shipped.
  if (state.run().data() != 0 || keeps_codes(train_of(state.run())) ||
      state.run().has_lean_moments() || state.ships_start())
    container.version = 2;
  TrainerState stored = state;
  stored.set_steps_done(optimizer.steps);
  container.tensors[kStateName] = tensor_of_bytes(stored.SerializeAsString());
  make_folder(folder);
  write_container(checkpoint_file(folder), kKind, std::move(container), progress);
}

void write_checkpoint(const fs::path& folder, const BlockCheckpoint& checkpoint,
                      const Progress& progress) {
  Container container = runtime::to_container(checkpoint.student);
  container.manifest[kBlocksKey] = true;
  container.version = 2;
  std::vector<int32_t> tokens;
  std::vector<int32_t> lengths;
  for (const std::vector<int32_t>& window : checkpoint.windows) {
    tokens.insert(tokens.end(), window.begin(), window.end());
    lengths.push_back(static_cast<int32_t>(window.size()));
  }
  insert(container.tensors, kTextPrefix,
         {{"tokens", Tensor::from<int32_t>(tokens, {std::ssize(tokens)})},
          {"lengths", Tensor::from<int32_t>(lengths, {std::ssize(lengths)})}});
  container.tensors[kStateName] = tensor_of_bytes(checkpoint.state.SerializeAsString());
  make_folder(folder);
  write_container(checkpoint_file(folder), kKind, std::move(container), progress);
}

std::variant<BlockCheckpoint, Checkpoint> read_any_checkpoint(const fs::path& folder) {
  if (!is_checkpoint(folder)) {
    fail(ErrorCode::kNotFound,
         "{} is not a checkpoint; name the folder that `qat --checkpoint` wrote", folder.string());
  }
  Container container = read_container(checkpoint_file(folder), kKind, /*verify=*/true);
  return reading_json(checkpoint_file(folder).string(),
                      [&]() -> std::variant<BlockCheckpoint, Checkpoint> {
                        if (container.manifest.contains(kBlocksKey))
                          return blocks_in(std::move(container));
                        return steps_in(std::move(container));
                      });
}

Checkpoint read_checkpoint(const fs::path& folder) {
  std::variant<BlockCheckpoint, Checkpoint> saved = read_any_checkpoint(folder);
  if (const auto* blocks = std::get_if<BlockCheckpoint>(&saved))
    return {prepared_for(blocks->state.run(), blocks->student, blocks->student), {}, blocks->state};
  return std::get<Checkpoint>(std::move(saved));
}

}  // namespace ingot::qat
