#include "runtime/interchange/import/import.h"

#include <algorithm>
#include <utility>

#include "core/io/file.h"
#include "core/names.h"
#include "core/quant/grids.h"
#include "core/quant/rows.h"
#include "runtime/interchange/import/adapter.h"
#include "runtime/interchange/import/adapter_folder.h"
#include "runtime/interchange/import/compressed_layers.h"
#include "runtime/interchange/import/description.h"
#include "runtime/interchange/import/gguf_model.h"
#include "runtime/interchange/import/naming.h"
#include "runtime/interchange/import/other_quantizers.h"
#include "runtime/interchange/import/torchao_layers.h"
#include "runtime/interchange/import/weight_files.h"
#include "runtime/interchange/import/word_layers.h"
#include "runtime/model/encoder_files.h"
#include "runtime/model/family.h"
#include "runtime/model/health.h"
#include "runtime/model/hugging_face.h"
#include "runtime/model/stored_layers.h"

namespace ingot::importing {
namespace {

namespace fs = std::filesystem;
using runtime::LayerKind;
using runtime::LayerSpec;

// Turns the tensors of a checkpoint, which have our names by now, into a model's parameters.
class LayerReader {
 public:
  LayerReader(const Description& description, const Options& options, bool adjacent_pairs,
              ThreadPool& threads, std::vector<std::string>& notes)
      : description_(description),
        options_(options),
        adjacent_pairs_(adjacent_pairs),
        threads_(threads),
        notes_(notes) {}

  void read(const LayerSpec& layer, StoredLayer stored, runtime::ModelData& model) const {
    if (adjacent_pairs_ && is_rotated(layer.name)) {
      const int64_t head_size = model.info.spec.mixers<runtime::AttentionSpec>().front()->head_size;
      for (auto& [part, tensor] : stored.parts())
        tensor = with_pairs_split(tensor.reshaped(squeezed(tensor.shape())), head_size);
    }
    if (layer.kind == LayerKind::kGate) {
      LayerSpec linear = layer;
      linear.kind = LayerKind::kLinear;
      if (const std::optional<QuantizedLayer> quantized = read_quantized(linear, stored))
        model.parameters[layer.weight_name] = values_of(quantized->weight);
    } else if (const std::optional<QuantizedLayer> quantized = read_quantized(layer, stored)) {
      model.parameters[layer.name + ".weight"] = quantized->weight;
      if (quantized->activations.inputs || quantized->activations.outputs)
        model.activations[layer.name] = quantized->activations;
    }
    for (auto& [part, tensor] : stored.parts()) {
      if (part == "weight") tensor = with_shape(tensor, layer.shape, part);
      if (part == "bias") tensor = with_shape(tensor, {layer.shape[0]}, part);
      model.parameters[layer.name + "." + part] = tensor;
    }
  }

 private:
  static bool is_rotated(const std::string& name) {
    return name.ends_with(".q_proj") || name.ends_with(".k_proj") || name.ends_with(".q_norm") ||
           name.ends_with(".k_norm");
  }

  std::optional<QuantizedLayer> read_quantized(const LayerSpec& layer, StoredLayer& stored) const {
    if (!layer.takes_grid()) return std::nullopt;
    std::optional<QuantizedLayer> result =
        description_.words ? read_word_layer(*description_.words, layer, stored, threads_, notes_)
        : description_.compressed
            ? read_compressed_layer(*description_.compressed, layer, stored, threads_)
            : read_torchao_layer(layer, stored, threads_);
    if (!options_.qat_group_size) return result;
    require(!result, "it is quantized already, so it takes no scheme");
    if (layer.kind == LayerKind::kHead && options_.qat_float_head) return std::nullopt;
    // torchao leaves the embedding in float, and any layer that its groups do not divide.
    if (!layer.multiplies() || !stored.parts().contains("weight") ||
        layer.shape[1] % *options_.qat_group_size != 0) {
      return std::nullopt;
    }
    return convert_8da4w(with_shape(stored.take("weight"), layer.shape, "weight"),
                         *options_.qat_group_size, threads_);
  }

  const Description& description_;
  const Options& options_;
  bool adjacent_pairs_;
  ThreadPool& threads_;
  std::vector<std::string>& notes_;
};

void set_scheme(std::string name, runtime::ModelData& model) {
  model.info.scheme = std::move(name);
  model.info.kv_types = {runtime::fits_f16_cache(model) ? DType::kF16 : DType::kF32};
}

// For the formats that describe only weights. Their products are several times faster in integers.
void settle_weights_only(std::string_view format_name, Imported& imported) {
  runtime::ModelData& model = imported.model;
  if (!model.is_quantized()) return;
  set_scheme(lower_case(format_name), model);
  for (const LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    const PackedMatrix* weight = model.parameters.at(layer.weight_name).packed();
    if (layer.multiplies() && weight != nullptr &&
        multiplies_integers(weight->spec(), grids::kBlockInt8)) {
      model.activations[layer.name].inputs = grids::kBlockInt8;
    }
  }
  if (model.activations.empty()) return;
  imported.notes.push_back(
      format("Its {} weights keep their codes. {} layers round their inputs to {}, so as to "
             "multiply integers.",
             format_name, model.activations.size(), to_string(grids::kBlockInt8)));
}

void name_scheme(const Description& description, const Options& options, Imported& imported) {
  runtime::ModelInfo& info = imported.model.info;
  if (!imported.model.is_quantized()) {
    require(!options.qat_group_size, "groups of {} divide none of its layers",
            options.qat_group_size.value_or(0));
    return;
  }
  if (description.words && !options.qat_group_size)
    return settle_weights_only(description.words->name(), imported);
  set_scheme(description.compressed ? "compressed-tensors" : "8da4w", imported.model);
  if (description.compressed && description.compressed->kv_type) {
    info.kv_types = {*description.compressed->kv_type};
    imported.notes.push_back(
        format("The KV cache is {}, with a scale for each head of each token, and not the "
               "checkpoint's fixed scales.",
               name_of(info.kv_types.front())));
  }
}

TensorMap read_tensors(const fs::path& path, const Description& description) {
  std::string quantizer = description.other_quantizer;
  TensorMap tensors;
  try {
    tensors = read_weight_files(path, description.info.spec.width);
    if (!description.words || !quantizer.empty())
      quantizer =
          with_subject(path.string(), [&] { return other_quantizer_of(tensors, quantizer); });
  } catch (const Error& error) {
    // A quantizer may store types that Ingot does not have.
    if (quantizer.empty() || error.code() != ErrorCode::kUnsupported) throw;
  }
  if (!quantizer.empty()) with_subject(path.string(), [&] { refuse_quantizer(quantizer); });
  return tensors;
}

// Meta's params.json may leave the size out, and a config.json may predate added tokens.
void take_vocabulary_from(const Tensor& embedding, const Description& description,
                          Imported& imported) {
  runtime::ModelSpec& spec = imported.model.info.spec;
  if (!description.states_vocabulary) spec.vocabulary = embedding.size() / spec.width;
  if (embedding.rows() == spec.vocabulary || embedding.columns() != spec.width) return;
  imported.notes.push_back(format("Its embedding has {} rows, where its configuration says {}.",
                                  embedding.rows(), spec.vocabulary));
  spec.vocabulary = embedding.rows();
}

// A tied head is not stored, so nothing shows whether QAT quantized it. One that the groups do not
// divide is float either way.
void check_head_is_known(const runtime::ModelSpec& spec, const TensorMap& tensors,
                         const Options& options) {
  if (!options.qat_group_size || spec.width % *options.qat_group_size != 0) return;
  require(
      !spec.tied_head || options.qat_float_head || tensors.contains(runtime::kHeadName + ".weight"),
      "it does not say whether QAT quantized its tied head. Add --quantized-head if torchao "
      "prepared a model of transformers, or --float-head if torchtune trained it");
}

}  // namespace

Imported read_checkpoint(const fs::path& path, ThreadPool& threads, const Options& options,
                         const Progress& progress) {
  if (options.qat_group_size) Scheme::preset("8da4w", *options.qat_group_size);
  require(options.qat_group_size || !options.qat_quantized_head,
          "a quantized head needs the group size of its QAT");
  require(options.qat_group_size || !options.qat_float_head,
          "a float head needs the group size of its QAT");
  require(!options.qat_quantized_head || !options.qat_float_head,
          "the head cannot be both quantized and float");
  const std::optional<fs::path> adapter = adapter_folder_of(path);
  const fs::path source = adapter ? weights_folder_of(*adapter, options) : path;
  if (const std::optional<fs::path> file = gguf_file_of(source)) {
    require(!adapter, "{} is a GGUF file, and an adapter merges only into its own base",
            file->string());
    Imported imported = read_gguf(*file, threads, options, progress);
    settle_weights_only("GGUF", imported);
    return imported;
  }
  Description description = describe(source, adapter, options);
  TensorMap tensors = read_tensors(source, description);
  if (adapter) {
    if (description.words && has_packed_weights(tensors)) {
      fail(ErrorCode::kUnsupported, "{} is quantized with {}; a merge needs the float model",
           source.string(), description.words->name());
    }
    tensors = with_adapter(*adapter, source, std::move(tensors), description.info.spec,
                           options.download, threads, description.notes);
  } else if (adapter_folder_of(folder_of(path))) {
    description.notes.push_back(
        format("{} is read without the PEFT adapter beside it. Name the folder to merge that.",
               path.string()));
  }
  return with_subject(path.string(), [&] {
    Imported imported = {{description.info}, description.notes};
    runtime::ModelData& model = imported.model;
    runtime::ModelSpec& spec = model.info.spec;
    if (has_lora_tensors(tensors)) {
      fail(ErrorCode::kUnsupported,
           "it holds LoRA matrices, which Ingot merges only from a folder with PEFT's "
           "adapter_config.json");
    }
    // An encoder's names have parts that would be taken for a decoder's outermost layers.
    if (!spec.encoder || !spec.encoder->sees_ahead) tensors = unwrapped(std::move(tensors));
    const Naming naming = naming_of(tensors);
    tensors = runtime::family_named(spec.family).rename(renamed(std::move(tensors), naming));
    if (spec.encoder) runtime::settle_encoder_tensors(folder_of(source), spec, tensors);
    if (const auto embedding = tensors.find(runtime::kEmbeddingName + ".weight");
        embedding != tensors.end()) {
      take_vocabulary_from(embedding->second, description, imported);
      if (options.qat_quantized_head)
        tensors.emplace(runtime::kHeadName + ".weight", embedding->second);
    }
    if (description.words && description.has_adjacent_pairs(naming) &&
        has_packed_weights(tensors)) {
      fail(ErrorCode::kUnsupported, "{} models are supported only in Hugging Face's naming",
           description.words->name());
    }
    if (naming == Naming::kHuggingFace) check_head_is_known(spec, tensors, options);
    spec.check();
    if (options.tokenizer) adopt_tokenizer(*options.tokenizer, model.info);
    if (description.is_meta && !tensors.contains(runtime::kHeadName + ".weight"))
      imported.notes.emplace_back("It has no output layer, so the embedding serves as one.");

    const LayerReader reader(description, options, description.has_adjacent_pairs(naming), threads,
                             imported.notes);
    const std::vector<runtime::StoredLayerSpec> layers = runtime::stored_layers_of(spec);
    for (int64_t done = 0; const runtime::StoredLayerSpec& stored : layers) {
      const std::string prefix = stored.whole.name + ".";
      const auto first = tensors.lower_bound(prefix);
      const bool is_whole = first != tensors.end() && first->first.starts_with(prefix);
      for (const LayerSpec& layer :
           is_whole || !stored.whole.multiplies() ? std::vector{stored.whole} : stored.parts)
        with_subject(layer.name, [&] { reader.read(layer, {tensors, layer.name}, model); });
      if (progress) progress(++done, std::ssize(layers));
    }
    if (description.compressed && description.compressed->kv_type)
      std::erase_if(tensors, [](const auto& named) { return is_cache_scale(named.first); });
    model.parameters.insert(tensors.begin(), tensors.end());
    runtime::split_stored_layers(model, rows_of);
    runtime::settle_tie(model);
    model.check();
    name_scheme(description, options, imported);
    return imported;
  });
}

void check_config(const fs::path& config_json) {
  const Description description = read_description(config_json);
  const bool is_scattered = description.words && description.words->scatters_groups;
  const std::string quantizer = is_scattered ? std::string(kActOrder) : description.other_quantizer;
  // Float weights often keep the configuration of bitsandbytes, from training with QLoRA.
  if (!quantizer.empty() && quantizer != "bitsandbytes")
    with_subject(config_json.string(), [&] { refuse_quantizer(quantizer); });
}

}  // namespace ingot::importing
