#include "runtime/interchange/export/gguf_tensors.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "core/error.h"
#include "core/rotary.h"
#include "runtime/interchange/export/architecture.h"
#include "runtime/interchange/export/gguf_blocks.h"
#include "runtime/interchange/gguf/places.h"

namespace ingot::exporting {
namespace {

using gguf::Place;
using runtime::LayerKind;
using runtime::LayerSpec;
using runtime::ModelData;
using runtime::ModelSpec;

const gguf::Type& f32_type() { return gguf::float_type(DType::kF32); }

bool is_tied_head(const LayerSpec& layer) { return layer.weight_name != layer.name + ".weight"; }

GgufTensor small_tensor(std::string name, std::vector<float> values) {
  const Shape shape = {std::ssize(values)};
  return {std::move(name), &f32_type(), shape, [values = std::move(values)](const ByteSink& sink) {
            sink(std::as_bytes(std::span(values)));
          }};
}

void add_rope_divisors(const runtime::Rope& rope, std::vector<GgufTensor>& tensors) {
  const RopeScaling& scaling = rope.spec.scaling;
  if (scaling.kind == RopeScaling::Kind::kLong) {
    tensors.push_back(small_tensor(gguf::kLongDivisorsName, scaling.long_divisors));
    tensors.push_back(small_tensor(gguf::kShortDivisorsName, scaling.short_divisors));
  }
  if (scaling.kind != RopeScaling::Kind::kLlama3) return;
  std::vector<float> divisors = rotary_frequencies(rope.rotated(), rope.spec.theta);
  std::ranges::transform(divisors, rotary_frequencies(rope.rotated(), rope.spec.theta, scaling),
                         divisors.begin(), std::divides<>());
  tensors.push_back(small_tensor(gguf::kRopeDivisorsName, std::move(divisors)));
}

GgufTensor rope_mask(const ModelSpec& spec) {
  const int64_t pairs = spec.main_attention().head_size / 2;
  const int64_t turning = spec.main_rope().value_or(runtime::RopeSpec()).scaling.turning_pairs;
  std::vector<float> divisors(turning != 0 ? turning : pairs, 1);
  divisors.resize(pairs, gguf::kStillDivisor);
  return small_tensor(gguf::kRopeDivisorsName, std::move(divisors));
}

// Encodes the file's rows, from those of the layer.
RowEncoder in_place_of(const Place& place, const Weight& weight, const gguf::Type& type) {
  const RowEncoder encode = ggml_rows(weight, type);
  std::vector<std::byte> own(place.columns.is_reordered() ? type.bytes_of(weight.columns()) : 0);
  return [encode, place, &type, own](int64_t row, std::byte* target) mutable {
    encode(place.layer_row(row), own.empty() ? target : own.data());
    if (place.is_decay) {
      float& value = *reinterpret_cast<float*>(target);
      value = -static_cast<float>(std::exp(double{value}));
    }
    const int64_t size = place.columns.size;
    const int64_t bytes = type.bytes_of(size);
    for (int64_t head = 0; !own.empty() && head < std::ssize(own) / bytes; ++head)
      std::copy_n(&own[type.bytes_of(place.columns.in_layer(head * size))], bytes,
                  target + head * bytes);
  };
}

class TensorList {
 public:
  TensorList(const ModelData& model, const runtime::GgufForm& form, Notes& notes)
      : model_(model), form_(form), notes_(notes) {}

  void add_layer(const LayerSpec& layer, const Place& place) {
    const Weight& weight = model_.parameters.at(layer.weight_name);
    const gguf::Type& type = layer.takes_grid() ? ggml_type_for(weight) : f32_type();
    if (layer.multiplies()) {
      refuse_smoothing(model_, layer.name, "GGUF");
      note_activations(model_, layer.name, type.input_grid(), notes_);
    }
    if (is_tied_head(layer)) return;
    if (const auto& encoder = model_.info.spec.encoder;
        encoder && layer.kind == LayerKind::kPositions)
      return add_positions(weight, encoder->first_position, place);
    if (place.columns.is_reordered() && place.columns.size % type.block_values != 0) {
      fail(ErrorCode::kUnsupported,
           "GGUF has its heads of {} columns in another order, so it cannot hold blocks of {}; "
           "give it a type with blocks of 32 by a rule, or let --bits and --for gguf choose",
           place.columns.size, type.block_values);
    }
    add(place.weight_name(), place, weight, type);
    Place of_bias = place;
    of_bias.is_decay = false;
    if (layer.has_bias)
      add(place.bias_name(), of_bias, model_.parameters.at(layer.name + ".bias"), f32_type());
    if (type.grid && type.grid->scale_type == DType::kE4m3)
      add_tensor_scale(layer, place, *weight.packed());
  }

  std::vector<GgufTensor> take() { return std::move(tensors_); }

 private:
  void add(const std::string& name, const Place& place, const Weight& weight,
           const gguf::Type& type) {
    auto write = [&weight, &type, place](const ByteSink& sink) {
      stream_rows(weight, type.bytes_of(weight.columns()), in_place_of(place, weight, type), sink);
    };
    const auto above = std::ranges::find(tensors_, name, &GgufTensor::name);
    if (above == tensors_.end()) {
      tensors_.push_back({name, &type, weight.shape(), write});
      return;
    }
    if (above->type != &type) {
      fail(ErrorCode::kUnsupported,
           "GGUF stacks it with its neighbours in the one tensor {}; give them all one grid", name);
    }
    above->shape[0] += weight.rows();
    above->write = [first = above->write, write](const ByteSink& sink) {
      first(sink);
      write(sink);
    };
  }

  // llama.cpp's start at row 0.
  void add_positions(const Weight& table, int64_t first, const Place& place) {
    const Shape shape = {table.rows() - first, table.columns()};
    tensors_.push_back(
        {place.weight_name(), &f32_type(), shape, [&table, first, shape](const ByteSink& sink) {
           std::vector<float> values(shape[0] * shape[1]);
           table.read_rows(first, shape[0], values.data());
           sink(std::as_bytes(std::span(values)));
         }});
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
};

}  // namespace

std::vector<GgufTensor> gguf_tensors(const ModelData& model, Notes& notes) {
  const ModelSpec& spec = model.info.spec;
  const runtime::GgufForm& form = gguf_form_of(spec);
  const runtime::Graph graph = runtime::graph_of(spec);
  const std::map<std::string, Place> places = gguf::places_of(spec);
  TensorList list(model, form, notes);
  for (const LayerSpec& layer : graph.layers)
    with_subject(layer.name, [&] { list.add_layer(layer, places.at(layer.name)); });
  std::vector<GgufTensor> tensors = list.take();
  for (const runtime::Rope& rope : graph.ropes) add_rope_divisors(rope, tensors);
  if (form.masks_rope_pairs) tensors.push_back(rope_mask(spec));
  return tensors;
}

void check_gguf_values(const ModelData& model, Notes& notes) {
  int64_t moved_codes = 0;
  for (const LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    if (!layer.takes_grid() || is_tied_head(layer)) continue;
    const Weight& weight = model.parameters.at(layer.weight_name);
    with_subject(layer.name, [&] { check_scales(weight); });
    moved_codes += count_moved_codes(weight);
  }
  if (moved_codes > 0) {
    notes.add(format("{} codes of -128 became -127, the lowest that Q8_0's kernels all take",
                     moved_codes));
  }
}

}  // namespace ingot::exporting
