#include "runtime/model/model_file.h"

#include <algorithm>
#include <atomic>
#include <string>
#include <utility>

#include "core/io/container.h"
#include "core/io/json_integer.h"
#include "core/quant/scheme_json.h"
#include "runtime/model/health.h"
#include "runtime/model/json_fields.h"
#include "runtime/model/spec_json.h"
#include "runtime/model/token_rules.h"
#include "runtime/text/tokenizer.h"

namespace ingot::runtime {
namespace {

constexpr std::string_view kKind = "model";
constexpr const char* kTokenizerName = "tokenizer.json";
constexpr const char* kTablesName = "tokenizer.tables";
constexpr const char* kChatTemplateName = "chat_template.jinja";

template <class Info, class Fields>
void visit_settings(Info& info, const Fields& field) {
  field("/generation/stop_tokens", info.generation.stop_tokens);
  field("/generation/temperature", info.generation.sampling.temperature);
  field("/generation/top_k", info.generation.sampling.top_k);
  field("/generation/top_p", info.generation.sampling.top_p);
  field("/generation/min_p", info.generation.sampling.min_p);
  field("/generation/repetition_penalty", info.generation.sampling.repetition_penalty);
  field("/scheme", info.scheme);
  field("/recipe", info.recipe);
}

// Of Sampling. They are stored only if one of them has an effect, in version 2.
template <class Info, class Fields>
void visit_late_cuts(Info& info, const Fields& field) {
  field("/generation/typical_p", info.generation.sampling.typical_p);
  field("/generation/epsilon_cutoff", info.generation.sampling.epsilon_cutoff);
  field("/generation/eta_cutoff", info.generation.sampling.eta_cutoff);
}

using Texts = std::map<std::string, std::string>;

// An empty map has no key. Readers of version 1 that predate these keys have no use for them.
void write_texts(const Texts& texts, const char* key, Json& manifest) {
  for (const auto& [name, text] : texts) manifest[key][name] = text;
}

void read_texts(const Json& manifest, const char* key, Texts& texts) {
  if (!manifest.contains(key)) return;
  for (const auto& [name, text] : manifest[key].get_ref<const Json::object_t&>())
    text.get_to(texts[name]);
}

Tensor take(TensorMap& tensors, const std::string& name) {
  const auto node = tensors.extract(name);
  if (node.empty()) fail(ErrorCode::kCorrupt, "tensor {} is missing", name);
  return node.mapped();
}

}  // namespace

Container layers_to_container(const ModelData& model) {
  Container container;
  Json& manifest = container.manifest;
  TensorMap& tensors = container.tensors;
  manifest["packed"] = manifest["activations"] = Json::object();
  for (const auto& [name, weight] : model.parameters) {
    if (const PackedMatrix* packed = weight.packed()) {
      manifest["packed"][name] = {{"shape", weight.shape()}, {"grid", json_of(packed->spec())}};
      for (const auto& [part, member] : PackedMatrix::kParts) {
        if (const Tensor& tensor = packed->parts().*member) tensors[name + "." + part] = tensor;
      }
      container.version = std::max<int64_t>(container.version, packed->spec().format_version());
    } else {
      tensors[name] = *weight.dense();
    }
  }
  for (const auto& [name, grids] : model.activations) {
    if (grids.inputs) manifest["activations"][name]["inputs"] = json_of(*grids.inputs);
    if (grids.outputs) manifest["activations"][name]["outputs"] = json_of(*grids.outputs);
  }
  return container;
}

ModelData layers_from_container(Container container) {
  const Json& manifest = container.manifest;
  TensorMap& tensors = container.tensors;
  ModelData model;
  for (const auto& [name, entry] : manifest.at("packed").items()) {
    model.parameters[name] = with_subject(name, [&] {
      PackedMatrix::Parts parts;
      for (const auto& [part, member] : PackedMatrix::kParts) {
        if (const auto node = tensors.extract(name + "." + part)) parts.*member = node.mapped();
      }
      return PackedMatrix(quant_spec_from(entry.at("grid")), integer_of(entry.at("shape").at(0)),
                          integer_of(entry.at("shape").at(1)), std::move(parts));
    });
  }
  model.parameters.insert(tensors.begin(), tensors.end());
  for (const auto& [name, grids] : manifest.at("activations").items()) {
    if (grids.contains("inputs")) model.activations[name].inputs = quant_spec_from(grids["inputs"]);
    if (grids.contains("outputs"))
      model.activations[name].outputs = quant_spec_from(grids["outputs"]);
  }
  return model;
}

Container arithmetic_to_container(const ModelData& model) {
  model.check();
  Container container = layers_to_container(model);
  const ModelInfo& info = model.info;
  container.version =
      std::max<int64_t>(container.version, write_spec(info.spec, container.manifest["spec"]));
  for (const DType type : info.kv_types) container.manifest["kv_types"].push_back(name_of(type));
  return container;
}

Container to_container(const ModelData& model) {
  Container container = arithmetic_to_container(model);
  Json& manifest = container.manifest;
  TensorMap& tensors = container.tensors;
  const ModelInfo& info = model.info;
  visit_settings(info, FieldWriter{manifest});
  if (!info.origin_json.empty()) manifest["origin"] = parse_json_object(info.origin_json);
  if (info.generation.start_token) {
    manifest["generation"]["start_token"] = *info.generation.start_token;
  }
  if (info.generation.sampling.has_late_cuts()) {
    visit_late_cuts(info, FieldWriter{manifest});
    container.version = 2;
  }
  if (!info.generation.rules_json.empty()) {
    manifest["generation"]["rules"] = parse_json_object(info.generation.rules_json);
    container.version = 2;
  }
  write_texts(info.special_tokens, "special_tokens", manifest);
  write_texts(info.named_chat_templates, "chat_templates", manifest);
  if (!info.tokenizer_json.empty()) {
    tensors[kTokenizerName] = tensor_of_bytes(info.tokenizer_json);
    const Tokenizer tokenizer = Tokenizer::from_json(info.tokenizer_json, info.tokenizer_tables);
    if (info.stores_tokenizer_tables) tensors[kTablesName] = tokenizer.tables();
  }
  if (!info.chat_template.empty()) tensors[kChatTemplateName] = tensor_of_bytes(info.chat_template);
  return container;
}

ModelData from_container(Container container) {
  const Json& manifest = container.manifest;
  ModelInfo info;
  info.spec = read_spec(manifest.at("spec"));
  visit_settings(info, FieldReader{manifest});
  if (manifest.contains("origin"))
    info.origin_json = parse_json_object(manifest["origin"].dump()).dump();
  const Json& generation = manifest.at("generation");
  if (generation.contains("start_token"))
    info.generation.start_token = integer_as<int32_t>(generation["start_token"]);
  if (generation.contains("typical_p")) visit_late_cuts(info, FieldReader{manifest});
  if (generation.contains("rules")) {
    info.generation.rules_json = generation["rules"].dump();
    const TokenRules checked(info.generation);
  }
  read_texts(manifest, "special_tokens", info.special_tokens);
  read_texts(manifest, "chat_templates", info.named_chat_templates);
  info.kv_types.clear();
  for (const Json& type : manifest.at("kv_types")) info.kv_types.push_back(dtype_from(type));
  if (container.tensors.contains(kTokenizerName)) {
    const Tensor text = take(container.tensors, kTokenizerName);
    info.tokenizer_json = bytes_of(text);
    text.release_pages();
    info.stores_tokenizer_tables = container.tensors.contains(kTablesName);
  }
  if (container.tensors.contains(kTablesName))
    info.tokenizer_tables = take(container.tensors, kTablesName);
  if (container.tensors.contains(kChatTemplateName))
    info.chat_template = bytes_of(take(container.tensors, kChatTemplateName));
  ModelData model = layers_from_container(std::move(container));
  model.info = std::move(info);
  model.check();
  return model;
}

void write_model_file(const std::filesystem::path& path, const ModelData& model,
                      const Progress& progress) {
  check_values(model);
  write_container(path, kKind, to_container(model), progress);
}

int64_t model_file_size(const ModelData& model) {
  return container_size(kKind, to_container(model));
}

int64_t model_file_size_bound(const ModelData& model) {
  constexpr int64_t kBytesPerTokenizerByte = 4;  // With its tables.
  constexpr int64_t kHeaderBytesPerParameter = 2048;
  // The manifest is JSON in a JSON string, so a line end or a quote takes up to four bytes.
  int64_t manifest_text =
      std::ssize(model.info.generation.rules_json) + std::ssize(model.info.origin_json);
  for (const auto& [name, source] : model.info.named_chat_templates)
    manifest_text += std::ssize(source);
  return model.byte_size() + 4 * manifest_text +
         kBytesPerTokenizerByte * std::ssize(model.info.tokenizer_json) +
         std::ssize(model.info.chat_template) +
         kHeaderBytesPerParameter * std::ssize(model.parameters);
}

namespace {

ModelData model_in(Container container, bool is_verified, const std::string& subject) {
  std::function<void()> verify;
  if (!is_verified) {
    // Copies of the model share one check, which need pass only once.
    verify = [subject, has_passed = std::make_shared<std::atomic<bool>>(),
              stored = std::make_shared<const Container>(
                  Json{{"xxh3", std::move(container.manifest["xxh3"])}}, container.tensors)] {
      if (!*has_passed) reading_json(subject, [&] { verify_tensors(*stored); });
      *has_passed = true;
    };
  }
  ModelData model = from_container(std::move(container));
  model.unverified_source = std::move(verify);
  return model;
}

}  // namespace

ModelData view_model_file(std::span<const std::byte> bytes, bool verify) {
  const std::string subject = "the model in memory";
  return reading_json(subject, [&] {
    return model_in(container_of(view_safetensors(bytes), kKind, verify), verify, subject);
  });
}

ModelData read_model_file(const std::filesystem::path& path, bool verify) {
  Container container = read_container(path, kKind, verify);
  return reading_json(path.string(),
                      [&] { return model_in(std::move(container), verify, path.string()); });
}

}  // namespace ingot::runtime
