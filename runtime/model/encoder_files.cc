#include "runtime/model/encoder_files.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "core/io/file.h"
#include "core/io/json_file.h"
#include "core/io/limits.h"
#include "core/io/safetensors.h"
#include "core/names.h"
#include "runtime/model/config.h"
#include "runtime/model/sentence_modules.h"

namespace ingot::runtime {
namespace {

namespace fs = std::filesystem;

constexpr Names<Pooling, 6> kModes = {{{Pooling::kFirst, "cls"},
                                       {Pooling::kMax, "max"},
                                       {Pooling::kMean, "mean"},
                                       {Pooling::kRootMean, "mean_sqrt_len_tokens"},
                                       {Pooling::kWeightedMean, "weightedmean"},
                                       {Pooling::kLast, "lasttoken"}}};
// Older files have a flag for each.
constexpr Names<Pooling, 6> kModeFlags = {
    {{Pooling::kFirst, "pooling_mode_cls_token"},
     {Pooling::kMax, "pooling_mode_max_tokens"},
     {Pooling::kMean, "pooling_mode_mean_tokens"},
     {Pooling::kRootMean, "pooling_mode_mean_sqrt_len_tokens"},
     {Pooling::kWeightedMean, "pooling_mode_weightedmean_tokens"},
     {Pooling::kLast, "pooling_mode_lasttoken"}}};
// By PyTorch's classes.
constexpr Names<DenseSpec::Activation, 4> kActivations = {
    {{DenseSpec::Activation::kNone, "Identity"},
     {DenseSpec::Activation::kTanh, "Tanh"},
     {DenseSpec::Activation::kRelu, "ReLU"},
     {DenseSpec::Activation::kGelu, "GELU"}}};
constexpr Names<Finish, 2> kScoreFunctions = {
    {{Finish::kNone, "Identity"}, {Finish::kSigmoid, "Sigmoid"}}};

std::string class_in(const std::string& path) { return path.substr(path.rfind('.') + 1); }

bool read_if_present(const fs::path& path, const std::function<void(const Config&)>& read) {
  if (!is_present(path)) return false;
  read_json_file(path, [&](const Json& json) { read(Config(json)); });
  return true;
}

void read_pooling(const Json& json, EncoderSpec& encoder) {
  const Config config(json);
  std::vector<Pooling> modes;
  if (config.has("pooling_mode")) {
    // One name, or a list of them.
    for (const Json& name : json["pooling_mode"])
      modes.push_back(value_in(kModes, name.get<std::string>(), "pooling_mode"));
  } else {
    for (const auto& [mode, key] : kModeFlags) {
      if (config.value(std::string(key).c_str(), false)) modes.push_back(mode);
    }
  }
  if (modes.size() > 1)
    fail(ErrorCode::kUnsupported, "pooling in several ways at once is not supported");
  encoder.pooling = modes.empty() ? Pooling::kMean : modes.front();
  encoder.pools_prompt = config.value("include_prompt", true);
}

void expect_pooled_rows(const Config& config) {
  for (const char* key : {"module_input_name", "module_output_name"})
    config.expect(key, "sentence_embedding");
}

DenseSpec read_dense(const Json& json) {
  const Config config(json);
  expect_pooled_rows(config);
  config.expect("use_residual", false);
  return {config.integer("out_features", 0),
          value_in(kActivations, class_in(config.value<std::string>("activation_function", "Tanh")),
                   "activation_function"),
          config.value("bias", true)};
}

// The transformer, the pooling, any dense layers, and perhaps normalizing. Dropout does nothing.
void read_modules(const fs::path& folder, const std::vector<SentenceModule>& modules,
                  EncoderSpec& encoder) {
  std::string previous;
  for (const auto& [kind, place] : modules) {
    const fs::path config = folder / place / "config.json";
    const bool is_pooled = previous == "Pooling" || previous == "Dense";
    if (kind == "Dropout") continue;
    if (kind == "Pooling" && previous == "Transformer") {
      // Whatever head the transformer has goes unused.
      encoder.task = Task::kEmbed;
      encoder.finish = Finish::kNone;
      encoder.dense.clear();
      encoder.labels.clear();
      read_json_file(config, [&](const Json& json) { read_pooling(json, encoder); });
    } else if (kind == "Dense" && is_pooled) {
      encoder.dense.push_back(read_json_file(config, read_dense));
    } else if (kind == "Normalize" && is_pooled) {
      if (!place.empty()) read_if_present(config, expect_pooled_rows);
      encoder.finish = Finish::kUnitLength;
    } else if (kind != "Transformer" || !previous.empty() || !place.empty()) {
      fail(ErrorCode::kUnsupported,
           "{}: {:.80} is not supported there; Ingot runs Transformer, Pooling, Dense and "
           "Normalize, in that order",
           (folder / kModulesFile).string(), kind);
    }
    previous = kind;
  }
}

// transformers writes 1e30 for no limit.
void read_limit(const Config& config, const char* key, const ModelSpec& spec,
                EncoderSpec& encoder) {
  if (!config.has(key)) return;
  const double limit = config.value(key, 0.0);
  require(limit >= 1, "{} cannot be {}", key, limit);
  encoder.max_tokens =
      static_cast<int64_t>(std::min(limit, static_cast<double>(spec.max_positions)));
}

// Only a reranker's counts. sentence-transformers leaves several labels as logits, where a
// classifier's user expects probabilities.
void read_score_function(const Config& config, const char* key, EncoderSpec& encoder) {
  if (config.has(key) && encoder.labels.size() == 1)
    encoder.finish = value_in(kScoreFunctions, class_in(config.value<std::string>(key, "")), key);
}

void read_reading(const Config& config, const ModelSpec& spec, EncoderSpec& encoder) {
  read_limit(config, "max_seq_length", spec, encoder);
  encoder.lowercases = config.value("do_lower_case", false);
  config.expect("transformer_task",
                encoder.task == Task::kEmbed ? "feature-extraction" : "sequence-classification");
  config.expect("processing_kwargs", Json::object());
  for (const char* key : {"query_length", "document_length"}) config.expect(key, nullptr);
  if (config.value("modality_config", Json::object_t()).contains("message"))
    fail(ErrorCode::kUnsupported, "modality_config: laying out texts as messages is not supported");
}

void read_prompts(const Config& config, EncoderSpec& encoder) {
  const Json prompts = config.value("prompts", Json::object_t());
  limits::check(prompts.size(), limits::kNamedTokens, "prompts");
  for (const auto& [name, text] : prompts.items())
    encoder.prompts[name] = text.is_null() ? "" : text.get<std::string>();
  encoder.default_prompt = config.value<std::string>("default_prompt_name", "");
  encoder.kept_width = config.integer("truncate_dim", 0);
}

}  // namespace

void read_encoder_files(const fs::path& folder, ModelSpec& spec) {
  const std::vector<SentenceModule> modules = read_sentence_modules(folder);
  if (!spec.encoder && std::ranges::count(modules, "Pooling", &SentenceModule::kind) == 0) return;
  EncoderSpec& encoder = spec.encoder ? *spec.encoder : spec.encoder.emplace();
  spec.tied_head = false;
  read_modules(folder, modules, encoder);
  read_if_present(folder / "config.json", [&](const Config& config) {
    config.expect("auto_map", Json::object());  // Code of the model's own.
    read_score_function(config, "sbert_ce_default_activation_function", encoder);
    const Json own = config.value("sentence_transformers", Json::object_t());
    read_score_function(Config(own), "activation_fn", encoder);
  });
  read_if_present(folder / "tokenizer_config.json", [&](const Config& config) {
    config.expect("truncation_side", "right");
    for (const char* key : {"max_len", "model_max_length"}) read_limit(config, key, spec, encoder);
  });
  if (!modules.empty()) {
    for (const char* name : kTransformerFiles) {
      if (read_if_present(folder / name,
                          [&](const Config& config) { read_reading(config, spec, encoder); }))
        break;
    }
    read_if_present(folder / kPromptsFile, [&](const Config& config) {
      read_prompts(config, encoder);
      read_score_function(config, "activation_fn", encoder);
    });
  }
  with_subject(folder.string(), [&] { spec.check(); });
}

void settle_encoder_tensors(const fs::path& folder, const ModelSpec& spec, TensorMap& tensors) {
  const EncoderSpec& encoder = spec.encoder.value();
  const bool embeds = encoder.task == Task::kEmbed;
  for (const auto& [name, tensor] : std::exchange(tensors, {})) {
    if (name.starts_with(kHeadName) || (embeds && name.starts_with(kClassifierName)) ||
        ((embeds || encoder.dense.size() == 1) && name.starts_with(kPoolerName)))
      continue;
    // A decoder that is saved without its head lacks the "model." of its layers.
    const bool is_bare = !encoder.sees_ahead && !name.starts_with("model.");
    tensors[is_bare ? "model." + name : name] = tensor;
  }
  for (size_t index = 0; const auto& [kind, place] : read_sentence_modules(folder)) {
    if (kind != "Dense") continue;
    const std::string layer = dense_name(encoder, index++);
    for (const auto& [name, tensor] :
         read_safetensors(folder / place / "model.safetensors").tensors)
      tensors[layer + (name.starts_with("linear.") ? name.substr(name.find('.')) : "." + name)] =
          tensor;
  }
}

}  // namespace ingot::runtime
