// GGUF files, and the layers of GPTQ, AWQ and MLX.

#include "core/io/file.h"
#include "core/io/json.h"
#include "runtime/interchange/export/export.h"
#include "runtime/interchange/export/gguf_file.h"
#include "runtime/interchange/gguf/blocks.h"
#include "runtime/interchange/import/import.h"
#include "runtime/text/tokenizer.h"
#include "tools/fuzz/small_model.h"
#include "tools/fuzz/targets.h"

namespace ingot::fuzz {
namespace {

namespace fs = std::filesystem;

// A model that opens must have every value that its spec calls for.
void expect_whole(const fs::path& path, const importing::Options& options = {}) {
  ThreadPool threads(1);
  const runtime::ModelData model = importing::read_checkpoint(path, threads, options).model;
  for (const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    const Weight& weight = model.parameters.at(layer.weight_name);
    expect(weight.shape() == layer.shape, "a weight has its layer's shape");
    std::vector<float> row(weight.columns());
    weight.read_rows(weight.rows() - 1, 1, row.data());
  }
}

// Between them they have each type of 32 values to a block, and each scaling of RoPE.
std::vector<std::string> gguf_seeds() {
  using enum RopeScaling::Kind;
  ThreadPool threads(1);
  std::vector<QuantSpec> grids;
  for (const gguf::Type& type : gguf::types()) {
    if (type.block_values == kBlockColumns) grids.push_back(type.grid.value_or(QuantSpec()));
  }
  std::vector<std::string> seeds;
  for (const RopeScaling& scaling : {RopeScaling{kLinear, 2}, RopeScaling{kYarn, 2, 4, 1, 32},
                                     RopeScaling{kLlama3, 4, 64, 1, 8}}) {
    runtime::ModelData model = small_float_model();
    model.info.spec.mixers<runtime::AttentionSpec>().front()->rope = {.scaling = scaling};
    for (size_t next = seeds.size(); auto& [name, weight] : model.parameters) {
      if (weight.shape().size() == 2)
        weight = PackedMatrix::quantize(*weight.dense(), grids[next++ % grids.size()], threads);
    }
    const fs::path file = file_holding("", "seed.gguf");
    exporting::write_gguf(file, model);
    seeds.push_back(read_file(file));
  }
  return seeds;
}

void run_gguf(std::string_view input) { expect_whole(file_holding(input, "input.gguf")); }

// Files without tensors, with a tokenizer of each style.
std::vector<std::string> gguf_text_seeds() {
  std::vector<std::string> seeds;
  for (const char* style : {"llama", "gpt2"}) {
    exporting::GgufMetadata keys;
    keys.set_text("tokenizer.ggml.model", style);
    keys.set_text("tokenizer.ggml.pre", "llama-bpe");
    keys.set_list("tokenizer.ggml.tokens",
                  std::vector<std::string>{"<unk>", "<s>", "</s>", "<0x0A>", "\u2581", "a", "b",
                                           "ab", "\u2581a", "<|im_end|>", "<x>", "[PAD]"});
    keys.set_list("tokenizer.ggml.token_type",
                  std::vector<int32_t>{2, 3, 3, 6, 1, 1, 1, 1, 1, 3, 4, 5});
    keys.set_list("tokenizer.ggml.scores", std::vector<float>(12, -1));
    keys.set_list("tokenizer.ggml.merges", std::vector<std::string>{"a b"});
    keys.set_count("tokenizer.ggml.bos_token_id", 1);
    keys.set_count("tokenizer.ggml.eos_token_id", 2);
    keys.set_flag("tokenizer.ggml.add_eos_token", true);
    keys.set_text("tokenizer.chat_template", "{{ messages }}");
    keys.set_text("tokenizer.chat_template.rag", "{{ documents }}");
    keys.set_real("general.sampling.temp", 0.5f);
    keys.set_integer("general.sampling.top_k", 3);
    const fs::path file = file_holding("", "seed.gguf");
    exporting::write_gguf_file(file, keys, {}, {});
    seeds.push_back(read_file(file));
  }
  return seeds;
}

void run_gguf_text(std::string_view input) {
  require(input.starts_with("GGUF"), "any other file stands for its folder");
  const runtime::ModelInfo info = importing::read_text_info(file_holding(input, "input.gguf"));
  const auto tokenizer = runtime::Tokenizer::from_json(info.tokenizer_json, info.tokenizer_tables);
  for (const int32_t token : tokenizer.encode("ab a\n<x>"))
    expect(token >= 0 && token < tokenizer.size(), "a token is in the vocabulary");
}

// An input adds to the small model's config.json, and lists the types and shapes of the tensors
// that stand for one of its layers.
std::vector<std::string> words_seeds() {
  return {R"({"config": {"quantization_config": {"quant_method": "gptq", "group_size": -1,
                         "desc_act": false, "checkpoint_format": "gptq"}},
              "layer": {"qweight": ["I32", 3, 32], "qzeros": ["I32", 1, 3], "g_idx": ["I32", 32],
                        "scales": ["F16", 1, 32], "bias": ["F16", 32]}})",
          R"({"config": {"quantization_config": {"quant_method": "awq", "group_size": 32,
                         "version": "gemm"}},
              "layer": {"qweight": ["I32", 32, 4], "qzeros": ["I32", 1, 4],
                        "scales": ["F32", 1, 32]}})",
          R"({"config": {"quantization": {"bits": 5, "mode": "affine", "lm_head": {"bits": 4}}},
              "layer": {"weight": ["U32", 32, 5], "scales": ["BF16", 32, 1],
                        "biases": ["BF16", 32, 1]}})"};
}

// Of zeros, with one layer's tensors as `layer` lists them.
std::string safetensors_with(const Json& layer) {
  constexpr int64_t kMostBytes = 1 << 20;
  const std::string name = "model.layers.0.mlp.up_proj.";
  Json header;
  int64_t end = 0;
  const auto add = [&](const std::string& tensor, const std::string& type, const Shape& shape) {
    const int64_t bytes = byte_size(type.ends_with("32") ? DType::kF32 : DType::kF16, shape);
    require(bytes <= kMostBytes - end, "its tensors are too large");
    header[tensor] = {{"dtype", type}, {"shape", shape}, {"data_offsets", {end, end + bytes}}};
    end += bytes;
  };
  static const runtime::ModelData kModel = small_float_model();
  for (const auto& [tensor, weight] : kModel.parameters) {
    if (!tensor.starts_with(name)) add(tensor, "F32", weight.shape());
  }
  for (const auto& [part, form] : layer.items()) {
    Shape shape;
    for (size_t i = 1; i < form.size(); ++i) shape.push_back(integer_of(form.at(i)));
    add(name + part, form.at(0), shape);
  }
  const std::string text = header.dump();
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text +
         std::string(end, '\0');
}

void run_words(std::string_view input) {
  Json config = {{"model_type", "llama"},    {"vocab_size", 16},
                 {"hidden_size", 32},        {"intermediate_size", 32},
                 {"num_attention_heads", 2}, {"num_key_value_heads", 1},
                 {"num_hidden_layers", 1},   {"tie_word_embeddings", true}};
  const std::string tensors = reading_json("the input", [&] {
    const Json given = parse_json_object(input);
    config.update(given.at("config"));
    return safetensors_with(given.at("layer"));
  });
  expect_whole(file_holding(tensors, "words.safetensors"),
               {.config = file_holding(config.dump(), "words.json")});
}

}  // namespace

const Target kGguf = {gguf_seeds, run_gguf};
const Target kGgufText = {gguf_text_seeds, run_gguf_text};
const Target kWords = {words_seeds, run_words};

}  // namespace ingot::fuzz
