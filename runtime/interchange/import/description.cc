#include "runtime/interchange/import/description.h"

#include "core/io/file.h"
#include "core/io/json_file.h"
#include "runtime/interchange/import/adapter_folder.h"
#include "runtime/interchange/import/gguf_model.h"
#include "runtime/interchange/import/meta_params.h"
#include "runtime/interchange/import/other_quantizers.h"
#include "runtime/interchange/import/weight_files.h"
#include "runtime/model/encoder_files.h"
#include "runtime/model/family.h"
#include "runtime/model/generation_config.h"
#include "runtime/model/hugging_face.h"
#include "runtime/model/multimodal.h"
#include "runtime/model/sentence_modules.h"
#include "runtime/model/tokenizer_files.h"
#include "runtime/text/tokenizer.h"

namespace ingot::importing {
namespace {

namespace fs = std::filesystem;

fs::path find_config(const fs::path& checkpoint, const fs::path& folder) {
  for (const char* name : {"config.json", "params.json"}) {
    if (is_present(folder / name)) return folder / name;
  }
  if (!is_present(checkpoint))
    fail(ErrorCode::kNotFound, "cannot read {}: No such file or directory", checkpoint.string());
  fail(ErrorCode::kNotFound,
       "{} comes with neither a config.json nor a params.json; `convert` takes one as --config",
       checkpoint.string());
}

// Keeps the tables, so that they are not built again when the model is run or saved.
runtime::Tokenizer parse_tokenizer(runtime::ModelInfo& info) {
  runtime::Tokenizer tokenizer =
      runtime::Tokenizer::from_json(info.tokenizer_json, info.tokenizer_tables);
  info.tokenizer_tables = tokenizer.tables();
  return tokenizer;
}

// For checkpoints that leave these to the code that runs them.
void infer_special_tokens(const runtime::Tokenizer& tokenizer,
                          runtime::GenerationDefaults& generation) {
  if (generation.stop_tokens.empty()) {
    for (const char* text :
         {"</s>", "<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>"}) {
      const std::vector<int32_t> ids = tokenizer.encode(text, {.post_process = false});
      if (ids.size() == 1 && tokenizer.is_special(ids[0])) generation.stop_tokens.push_back(ids[0]);
    }
  }
  if (const std::vector<int32_t> around = tokenizer.encode("");
      !generation.start_token && !around.empty()) {
    generation.start_token = around.front();
  }
}

// SpinQuant's other rotations are folded into the weights, which look like any others.
void settle_spinquant(std::optional<bool> given, Description& description) {
  const std::optional<bool> stated = description.states_spinquant;
  require(given || !description.may_be_spinquant,
          "it does not say whether this is a SpinQuant checkpoint, which needs a Hadamard "
          "transform at run "
          "time; `convert` it with --spinquant yes or --spinquant no");
  require(!given || !stated || given == stated, "it says spinquant = {}, unlike --spinquant",
          stated == true);
  for (runtime::MlpSpec* mlp : description.info.spec.mixers<runtime::MlpSpec>())
    mlp->hadamard = given.value_or(stated.value_or(false));
  description.info.spec.check();
}

void adopt_words(const WordFormat& words, Description& description) {
  description.words = words;
  description.other_quantizer = description.info.spec.family == "gpt2"
                                    ? format("{} for GPT-2's Conv1D layers", words.name())
                                    : words.lacking;
}

// Before transformers read these models, AutoGPTQ and AutoAWQ each kept a file of their own.
void read_older_quantizer_files(const fs::path& folder, Description& description) {
  for (const auto& [name, read] :
       {std::pair("quantize_config.json", &gptq_format), {"quant_config.json", &awq_format}}) {
    if (description.words || description.compressed || !description.other_quantizer.empty()) return;
    if (is_present(folder / name)) adopt_words(read_json_file(folder / name, read), description);
  }
}

void settle_encoder(const fs::path& folder, const std::optional<fs::path>& adapter,
                    Description& description) {
  runtime::ModelSpec& spec = description.info.spec;
  runtime::read_encoder_files(folder, spec);
  if (adapter && (spec.encoder || is_present(*adapter / runtime::kModulesFile)))
    fail(ErrorCode::kUnsupported,
         "an encoder's adapter is not supported; merge it with PEFT first");
  if (!spec.encoder) return;
  if (spec.encoder->sees_ahead && (description.words || description.compressed))
    fail(ErrorCode::kUnsupported, "a {} model is read only in float", spec.family);
  if (spec.task() == runtime::Task::kEmbed && !is_present(folder / runtime::kModulesFile)) {
    description.notes.push_back(format(
        "It has no {} and no classifier, so its embedding is the mean of its tokens' states.",
        runtime::kModulesFile));
  }
}

}  // namespace

bool Description::has_adjacent_pairs(Naming naming) const {
  // torchtune's Qwen is built with Hugging Face's RoPE, and its other models with Meta's.
  if (naming == Naming::kTorchtune) return !info.spec.family.starts_with("qwen");
  return naming == Naming::kMeta && !states_split_pairs;
}

Description read_description(const fs::path& config) {
  return read_json_file(config, [](Json json) {
    Description description;
    if (runtime::is_multimodal(json))
      description.notes.emplace_back("Only its language model is read, so it takes no images.");
    json = runtime::text_config_of(json);
    runtime::read_generation(json, description.info.generation);
    if (is_meta_params(json)) {
      description.is_meta = true;
      description.states_split_pairs = runtime::Config(json).value("use_hf_rope", false);
      const Json quantization = runtime::Config(json).value("quantization_args", Json::object_t());
      if (runtime::Config(quantization).has("spinquant"))
        description.states_spinquant = runtime::Config(quantization).value("spinquant", false);
      description.may_be_spinquant = !quantization.empty() && !description.states_spinquant;
      json = config_of_meta_params(json);
      description.states_vocabulary = json.contains("vocab_size");
    }
    description.info.spec = runtime::spec_of_config(json);
    if (std::optional<WordFormat> words = word_format_in(json)) {
      adopt_words(*words, description);
      return description;
    }
    description.other_quantizer = other_quantizer_in(json);
    if (!description.other_quantizer.empty()) return description;
    for (const char* key : {"quantization_config", "compression_config"}) {
      if (description.compressed || !runtime::Config(json).has(key)) continue;
      description.compressed = reading_json(key, [&] { return CompressedConfig(json[key]); });
    }
    return description;
  });
}

Description describe(const fs::path& checkpoint, const std::optional<fs::path>& adapter,
                     const Options& options) {
  const fs::path folder = folder_of(checkpoint);
  const fs::path config = options.config ? *options.config
                          : adapter && is_present(*adapter / "config.json")
                              ? *adapter / "config.json"
                              : find_config(checkpoint, folder);
  Description description = read_description(config);
  read_older_quantizer_files(folder, description);
  with_subject(config.string(), [&] { settle_spinquant(options.spinquant, description); });
  settle_encoder(folder, adapter, description);
  runtime::ModelInfo& info = description.info;
  // A model that is saved beside its adapter often has no tokenizer.
  if (adapter == folder && !options.tokenizer && runtime::tokenizer_in(folder).empty()) {
    if (const auto base = base_if_found(folder, options.download))
      runtime::read_tokenizer_files(*base, runtime::tokenizer_in(*base), info);
  }
  // Each folder's files replace those of the folders before it.
  std::vector<fs::path> folders = {config.parent_path()};
  for (const fs::path& place : {folder, adapter.value_or(folder)}) {
    std::erase(folders, place);
    folders.push_back(place);
  }
  for (const fs::path& place : folders) {
    runtime::read_generation_config(place, info.generation);
    // A tokenizer that is being replaced may well be one that Ingot cannot read.
    runtime::read_tokenizer_files(
        place, options.tokenizer ? fs::path() : runtime::tokenizer_in(place), info);
  }
  if (!options.tokenizer && description.is_meta && !info.tokenizer_json.empty())
    infer_special_tokens(parse_tokenizer(info), info.generation);
  return description;
}

runtime::ModelInfo read_text_info(const fs::path& path, const Download& download) {
  if (runtime::tokenizer_in(path).empty() && !adapter_folder_of(path)) {
    if (const std::optional<fs::path> file = gguf_file_of(path)) return read_gguf_text_info(*file);
  }
  const fs::path folder = folder_of(path);
  std::vector<fs::path> folders = {folder};
  if (const std::optional<fs::path> adapter = adapter_folder_of(path)) {
    if (runtime::tokenizer_in(folder).empty()) {
      folders.insert(folders.begin(), named_base_of(*adapter, download));
    } else if (!has_model_weights(folder)) {
      if (const auto base = base_if_found(*adapter, download))
        folders.insert(folders.begin(), *base);
    }
  }
  runtime::ModelInfo info;
  for (const fs::path& place : folders) {
    // The model itself may be one that Ingot cannot run.
    if (const fs::path config = place / "config.json"; is_present(config)) {
      read_json_file(config, [&](const Json& whole) {
        const Json json = runtime::text_config_of(whole);
        info.spec.family = runtime::Config(json).value<std::string>("model_type", "");
        runtime::read_generation(json, info.generation);
      });
    }
    runtime::read_generation_config(place, info.generation);
    runtime::read_tokenizer_files(place, runtime::tokenizer_in(place), info);
  }
  if (info.tokenizer_json.empty()) {
    fail(ErrorCode::kNotFound, "cannot read {}: No such file or directory",
         (folder / "tokenizer.json").string());
  }
  with_subject((folder / "tokenizer.json").string(), [&] {
    const runtime::Tokenizer tokenizer = parse_tokenizer(info);
    if (is_present(folder / "params.json")) infer_special_tokens(tokenizer, info.generation);
    runtime::derive_special_tokens(tokenizer, info);
  });
  return info;
}

void adopt_tokenizer(const fs::path& tokenizer_json, runtime::ModelInfo& info) {
  const std::string own_template = info.chat_template;
  const auto own_named_templates = info.named_chat_templates;
  runtime::read_tokenizer_files(tokenizer_json.parent_path(), tokenizer_json, info);
  if (!own_template.empty()) {
    info.chat_template = own_template;
    info.named_chat_templates = own_named_templates;
  }
  with_subject(tokenizer_json.string(), [&] {
    const runtime::Tokenizer tokenizer = parse_tokenizer(info);
    // A few tokens are often added without rows of their own. Many more are another model's.
    const int64_t rows = info.spec.vocabulary;
    for (int64_t id = rows + rows / 32; id < tokenizer.size(); ++id) {
      require(tokenizer.is_special(static_cast<int32_t>(id)),
              "it has {} tokens, and the model only {}", tokenizer.size(), rows);
    }
    infer_special_tokens(tokenizer, info.generation);
  });
}

}  // namespace ingot::importing
