#include "runtime/interchange/export/gguf_tensors.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "core/error.h"
#include "core/quant/grids.h"
#include "core/rotary.h"
#include "runtime/interchange/export/architecture.h"
#include "runtime/interchange/export/gguf_blocks.h"

namespace ingot::exporting {
namespace {

using runtime::LayerKind;
using runtime::LayerSpec;
using runtime::ModelData;
using runtime::ModelSpec;

// Where a layer goes. Neighbours with one name are stacked into one tensor.
struct Place {
  std::string name;
  int64_t interleaved_head_size = 0;  // 0 leaves its rows in their order.
};

std::map<std::string, Place> places_of(const ModelSpec& spec, const runtime::GgufForm& form) {
  const bool fused = form.stacks_qkv;
  const int64_t interleaved =
      form.interleaves_heads ? spec.mixers<runtime::AttentionSpec>().front()->head_size : 0;
  std::map<std::string, Place> places = {{runtime::kEmbeddingName, {"token_embd"}},
                                         {runtime::kPositionsName, {"position_embd"}},
                                         {runtime::kFinalNormName, {"output_norm"}},
                                         {runtime::kHeadName, {"output"}}};
  for (int64_t i = 0; i < spec.layers(); ++i) {
    const runtime::BlockNames names(i);
    const std::string block = format("blk.{}.", i);
    places.insert({{names.attention_norm, {block + "attn_norm"}},
                   {names.query, {block + (fused ? "attn_qkv" : "attn_q"), interleaved}},
                   {names.key, {block + (fused ? "attn_qkv" : "attn_k"), interleaved}},
                   {names.value, {block + (fused ? "attn_qkv" : "attn_v")}},
                   {names.query_norm, {block + "attn_q_norm"}},
                   {names.key_norm, {block + "attn_k_norm"}},
                   {names.attention_output, {block + "attn_output"}},
                   {names.mlp_norm, {block + "ffn_norm"}},
                   {names.gate, {block + "ffn_gate"}},
                   {names.up, {block + "ffn_up"}},
                   {names.down, {block + "ffn_down"}}});
  }
  return places;
}

// llama.cpp's Llama rotates neighbouring values of a head, where Ingot pairs its two halves.
RowEncoder with_heads_interleaved(RowEncoder encode, int64_t head_size) {
  return [encode = std::move(encode), head_size](int64_t row, std::byte* target) {
    const int64_t within = row % head_size;
    encode(row - within + within % 2 * (head_size / 2) + within / 2, target);
  };
}

GgufTensor small_tensor(std::string name, std::vector<float> values) {
  const Shape shape = {std::ssize(values)};
  return {std::move(name), &kGgmlF32, shape, [values = std::move(values)](const ByteSink& sink) {
            sink(std::as_bytes(std::span(values)));
          }};
}

// Llama 3's scaling has no keys: it is a tensor of what each frequency is divided by.
GgufTensor frequency_divisors(const runtime::Rope& rope) {
  std::vector<float> divisors = rotary_frequencies(rope.head_size, rope.spec.theta);
  std::ranges::transform(divisors,
                         rotary_frequencies(rope.head_size, rope.spec.theta, rope.spec.scaling),
                         divisors.begin(), std::divides<>());
  return small_tensor("rope_freqs.weight", std::move(divisors));
}

class TensorList {
 public:
  TensorList(const ModelData& model, const runtime::GgufForm& form, Notes& notes)
      : model_(model), form_(form), notes_(notes) {}

  void add_layer(const LayerSpec& layer, const Place& place) {
    const Weight& weight = model_.parameters.at(layer.weight_name);
    const bool stays_f32 = layer.kind == LayerKind::kNorm || layer.kind == LayerKind::kPositions;
    const GgmlType& type = stays_f32 ? kGgmlF32 : ggml_type_for(weight);
    if (layer.multiplies()) {
      refuse_smoothing(model_, layer.name, "GGUF");
      const bool rounds_inputs = weight.packed() != nullptr;
      note_activations(model_, layer.name,
                       rounds_inputs ? std::optional(grids::kBlockInt8) : std::nullopt, notes_);
    }
    if (layer.weight_name != layer.name + ".weight") return;  // A tied head is left out.
    add(place, ".weight", weight, type);
    moved_codes_ += count_moved_codes(weight, type);
    if (layer.has_bias) add(place, ".bias", model_.parameters.at(layer.name + ".bias"), kGgmlF32);
    if (&type == &kGgmlNvfp4) add_tensor_scale(layer, place, *weight.packed());
  }

  std::vector<GgufTensor> take() {
    if (moved_codes_ > 0)
      notes_.add(format("{} codes of -128 became -127, the lowest that Q8_0's kernels all take",
                        moved_codes_));
    return std::move(tensors_);
  }

 private:
  void add(const Place& place, const char* suffix, const Weight& weight, const GgmlType& type) {
    const int64_t head_size = place.interleaved_head_size;
    auto write = [&weight, &type, head_size](const ByteSink& sink) {
      const RowEncoder encode = ggml_rows(weight, type);
      stream_rows(weight, type.bytes_of(weight.columns()),
                  head_size == 0 ? encode : with_heads_interleaved(encode, head_size), sink);
    };
    const std::string name = place.name + suffix;
    const auto above = std::ranges::find(tensors_, name, &GgufTensor::name);
    if (above == tensors_.end()) {
      tensors_.push_back({name, &type, weight.shape(), write});
      return;
    }
    if (above->type != &type) {
      fail(ErrorCode::kUnsupported,
           "GGUF stacks this model's query, key and value in one tensor; give all three one grid");
    }
    above->shape[0] += weight.rows();
    above->write = [first = above->write, write](const ByteSink& sink) {
      first(sink);
      write(sink);
    };
  }

  void add_tensor_scale(const LayerSpec& layer, const Place& place, const PackedMatrix& matrix) {
    // Anywhere else llama.cpp loads the scale, and computes wrong logits without a word.
    if (layer.kind != LayerKind::kLinear || layer.has_bias || !form_.takes_tensor_scales) {
      fail(ErrorCode::kUnsupported,
           "llama.cpp applies nvfp4's tensor scale only to Llama's and Qwen3's linear layers, "
           "without biases; the nearest that GGUF holds is mxfp4");
    }
    tensors_.push_back(small_tensor(place.name + ".scale", {matrix.spec().tensor_scale_or_one()}));
  }

  const ModelData& model_;
  const runtime::GgufForm& form_;
  Notes& notes_;
  std::vector<GgufTensor> tensors_;
  int64_t moved_codes_ = 0;
};

}  // namespace

std::vector<GgufTensor> gguf_tensors(const ModelData& model, Notes& notes) {
  const ModelSpec& spec = model.info.spec;
  const runtime::GgufForm& form = gguf_form_of(spec);
  const runtime::Graph graph = runtime::graph_of(spec);
  const std::map<std::string, Place> places = places_of(spec, form);
  TensorList list(model, form, notes);
  for (const LayerSpec& layer : graph.layers)
    with_subject(layer.name, [&] { list.add_layer(layer, places.at(layer.name)); });
  std::vector<GgufTensor> tensors = list.take();
  for (const runtime::Rope& rope : graph.ropes) {
    if (rope.spec.scaling.kind == RopeScaling::Kind::kLlama3)
      tensors.push_back(frequency_divisors(rope));
  }
  return tensors;
}

}  // namespace ingot::exporting
