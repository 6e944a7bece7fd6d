// A safetensors file, the manifest of an .ingot file, and the JSON files in a model's folder.

#include <algorithm>
#include <array>
#include <cmath>

#include "core/io/container.h"
#include "core/io/file.h"
#include "core/reference_backend.h"
#include "runtime/interchange/import/adapter.h"
#include "runtime/model/chat_template.h"
#include "runtime/model/generation_config.h"
#include "runtime/model/hugging_face.h"
#include "runtime/model/model_file.h"
#include "runtime/model/token_rules.h"
#include "runtime/model/tokenizer_files.h"
#include "runtime/model/transformer.h"
#include "tools/fuzz/small_model.h"
#include "tools/fuzz/targets.h"

namespace ingot::fuzz {
namespace {

constexpr size_t kDataBytes = 24;

// The first is a header alone, which can change without its length having to change to match.
std::vector<std::string> safetensors_seeds() {
  const std::filesystem::path path = file_holding("", "seed.ingot");
  write_container(path, "model",
                  {{{"note", 1}},
                   {{"a", tensor_of_bytes("odd")},
                    {"b", Tensor::zeros(DType::kBf16, {2, 3})},
                    {"c", Tensor::zeros(DType::kI64, {0, 4})}}});
  return {R"({"__metadata__": {"format": "pt"},
              "a": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]},
              "b": {"dtype": "F32", "shape": [2, 2], "data_offsets": [2, 18]},
              "c": {"dtype": "I64", "shape": [0, 1], "data_offsets": [18, 18]},
              "d": {"dtype": "F16", "shape": [], "data_offsets": [18, 20]},
              "e": {"dtype": "F8_E4M3", "shape": [4], "data_offsets": [20, 24]}})",
          read_file(path)};
}

void run_safetensors(std::string_view input) {
  std::string file(input);
  if (const uint64_t length = input.size(); input.starts_with('{')) {
    file.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
    file.append(kDataBytes, 'x');
  }
  reading_json("the input", [&] {
    const Safetensors contents = view_safetensors(std::as_bytes(std::span(file)));
    size_t bytes = 0;
    for (const auto& [name, tensor] : contents.tensors) bytes += tensor.clone().bytes().size();
    expect(bytes < file.size(), "the tensors lie inside the file");
    if (contents.metadata.size() > 1) container_of(contents, "model", /*verify=*/true);
  });
}

const Container& model_container() {
  static const Container kContainer = [] {
    runtime::ModelData model = small_quantized_model();
    model.info.special_tokens = {{"eos_token", "</s>"}};
    model.info.named_chat_templates = {{"rag", "{{ documents }}"}};
    model.info.generation.sampling.typical_p = 0.9f;
    model.info.generation.rules_json = R"({"bad_words_ids": [[1, 2]]})";
    return runtime::to_container(model);
  }();
  return kContainer;
}

// With the flat form of the spec, and with a list of blocks.
std::vector<std::string> manifest_seeds() {
  runtime::ModelData scaled = runtime::from_container(model_container());
  scaled.info.spec.blocks.front().front().factor = 0.5f;
  return {model_container().manifest.dump(), runtime::to_container(scaled).manifest.dump()};
}

// Past the manifest's checksum, which anyone can compute. A model that opens must also run.
void run_manifest(std::string_view input) {
  const runtime::ModelData model = reading_json("the input", [&] {
    return runtime::from_container({parse_json_object(input), model_container().tensors});
  });
  const runtime::Transformer transformer(model);
  const std::vector<int32_t> tokens = {1, 15, 0};
  runtime::KvCache cache = transformer.make_cache(std::ssize(tokens));
  ReferenceBackend backend;
  runtime::Workspace workspace;
  Tensor logits = Tensor::empty(DType::kF32, {1, model.info.spec.vocabulary});
  transformer.logits(backend, transformer.states(backend, {{{&cache, tokens}}}, workspace, 1),
                     logits);
  const int32_t token = choose_token(logits.values(), model.info.generation.sampling, 0.5);
  expect(token >= 0 && token < logits.size(), "the sampled token is in the vocabulary");
}

std::vector<std::string> config_seeds() {
  std::vector<std::string> seeds;
  for (const char* family :
       {"gpt2", "llama", "llama3", "mistral", "qwen2", "qwen3", "granite", "smollm3", "gemma3",
        "granite4", "ministral3", "phi3", "lfm2", "lfm3", "qwen35", "gemma4"})
    seeds.push_back(read_file(format("testdata/tiny_{}/config.json", family)));
  return seeds;
}

void run_config(std::string_view input) {
  const runtime::ModelSpec spec =
      reading_json("the input", [&] { return runtime::spec_of_config(parse_json_object(input)); });
  const runtime::Graph graph = runtime::graph_of(spec);
  // A delta net has a convolution too.
  expect(std::ssize(graph.all<runtime::op::Attend>()) +
                 std::ssize(graph.all<runtime::op::AttendWithin>()) +
                 std::ssize(graph.all<runtime::op::Convolve>()) ==
             spec.layers(),
         "each block mixes its tokens");
}

std::vector<std::string> generation_seeds() {
  return {R"({"bos_token_id": 1, "eos_token_id": [2, 3], "do_sample": true, "temperature": 0.7,
      "top_k": -1, "top_p": 0.9, "min_p": 0.01, "typical_p": 0.8, "epsilon_cutoff": 0.001,
      "eta_cutoff": 0.002, "repetition_penalty": 1.1, "suppress_tokens": [4], "min_new_tokens": 2,
      "begin_suppress_tokens": [5], "no_repeat_ngram_size": 2, "bad_words_ids": [[6], [1, 7]],
      "sequence_bias": [[[1, 8], 2.0]], "stop_strings": ["x"], "num_beams": 1})"};
}

void run_generation(std::string_view input) {
  runtime::GenerationDefaults defaults;
  reading_json("the input", [&] { runtime::read_generation(parse_json_object(input), defaults); });
  std::vector<float> logits = {0, 1, -2, 3, 0.5, 9, -1, 1, 2, 2, 0, -30};
  runtime::TokenRules(defaults).apply({{1, 9, 1}}, 0, defaults.sampling.repetition_penalty, logits);
  const int32_t token = choose_token(logits, defaults.sampling, 0.5);
  expect(std::isfinite(logits.at(token)), "the sampled token is not forbidden");
}

// One object holds tokenizer_config.json, special_tokens_map.json and added_tokens.json.
std::vector<std::string> tokenizer_settings_seeds() {
  return {R"({"config": {"tokenizer_class": "GPT2Tokenizer", "bos_token": null, "pad_token": "<p>",
      "added_tokens_decoder": {"300": {"content": "<a>", "special": true, "lstrip": true}},
      "extra_special_tokens": {"image_token": "<i>"}, "additional_special_tokens": ["<a>", "<x>"],
      "chat_template": [{"name": "default", "template": "a"}, {"name": "rag", "template": "b"}]},
      "map": {}, "added": {}})",
          R"({"config": {"chat_template": "a"}, "added": {"<e>": 301, "word": 300},
      "map": {"eos_token": {"content": "<e>", "normalized": true}, "unk_token": "a"}})"};
}

void run_tokenizer_settings(std::string_view input) {
  static const std::string kJson = read_file("testdata/tiny_llama/tokenizer.json");
  runtime::ModelInfo info = {.tokenizer_json = kJson};
  const runtime::TokenizerSettings settings = reading_json("the input", [&] {
    const Json files = parse_json_object(input);
    return runtime::TokenizerSettings{files.at("config"), files.at("map"), files.at("added")};
  });
  runtime::read_chat_templates("testdata", settings.config, info);
  runtime::apply_tokenizer_settings(settings, info);
  const auto tokenizer = runtime::Tokenizer::from_json(info.tokenizer_json, info.tokenizer_tables);
  for (const auto& [role, token] : info.special_tokens)
    expect(token.empty() || tokenizer.encode(token).size() == 1, "a named token is one token");
}

constexpr std::array kAdapters = {"peft_patterns", "peft_dora", "peft_tied", "peft_tokens"};

std::vector<std::string> adapter_seeds() {
  std::vector<std::string> seeds;
  for (const char* name : kAdapters) {
    Json config =
        parse_json_object(read_file(format("testdata/checkpoints/{}/adapter_config.json", name)));
    config["peft_version"] = name;  // It picks the tensors.
    seeds.push_back(config.dump());
  }
  return seeds;
}

void run_adapter(std::string_view input) {
  static const TensorMap kBase =
      runtime::layers_to_container(runtime::read_hugging_face_folder("testdata/tiny_llama"))
          .tensors;
  Json json = parse_json_object(input);
  const auto* named = std::ranges::find_if(
      kAdapters, [&](const char* name) { return json["peft_version"] == name; });
  const std::string file = format("testdata/checkpoints/{}/adapter_model.safetensors",
                                  named == kAdapters.end() ? kAdapters.front() : *named);
  const importing::Adapter adapter(
      reading_json("the input", [&] { return importing::AdapterConfig(json); }),
      read_safetensors(file).tensors);
  ThreadPool threads(1);
  expect(adapter.merged_into(kBase, /*tied_head=*/true, threads).size() == kBase.size() + 1,
         "a merge adds only the head");
}

}  // namespace

const Target kSafetensors = {safetensors_seeds, run_safetensors};
const Target kManifest = {manifest_seeds, run_manifest};
const Target kConfig = {config_seeds, run_config};
const Target kGeneration = {generation_seeds, run_generation};
const Target kTokenizerSettings = {tokenizer_settings_seeds, run_tokenizer_settings};
const Target kAdapter = {adapter_seeds, run_adapter};

}  // namespace ingot::fuzz
