#include "runtime/interchange/import/gguf_model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <utility>

#include "runtime/interchange/gguf/places.h"
#include "runtime/interchange/import/gguf_spec.h"
#include "runtime/interchange/import/gguf_text.h"
#include "runtime/interchange/import/stored_layer.h"
#include "runtime/model/hugging_face.h"

namespace ingot::importing {
namespace {

using gguf::Place;
using gguf::StoredTensor;
using runtime::LayerKind;
using runtime::LayerSpec;

// A tensor of floats, with the rows and columns in the layer's order.
Tensor in_layer_order(const Place& place, const Tensor& stored) {
  if (place.keeps_order()) return stored;
  Tensor result = Tensor::empty(stored.dtype(), stored.shape());
  const int64_t columns = stored.columns();
  const int64_t run = place.columns.is_reordered() ? place.columns.size : columns;
  const int64_t size = size_of(stored.dtype());
  for (int64_t row = 0; row < stored.rows(); ++row) {
    for (int64_t first = 0; first < columns; first += run) {
      const int64_t source = place.stored_row(row) * columns + place.columns.in_file(first);
      std::ranges::copy(stored.bytes().subspan(source * size, run * size),
                        result.bytes().begin() + (row * columns + first) * size);
    }
  }
  stored.release_pages();
  return result;
}

// The same for the codes or the grids of one row, of which each stands for `length` columns.
template <class Element>
void to_layer_order(const gguf::ValueHeads& heads, int64_t columns, int64_t length, Element* row) {
  const std::vector<Element> stored(row, row + columns / length);
  for (int64_t first = 0; first < columns; first += heads.size)
    std::copy_n(&stored[heads.in_file(first) / length], heads.size / length, row + first / length);
}

Tensor logarithms_of_rates(const std::string& name, const Tensor& negated) {
  Tensor result = negated.to(DType::kF32).clone();
  for (float& value : result.values()) {
    if (!std::isfinite(value) || value >= 0)
      fail(ErrorCode::kCorrupt, "tensor {} should be negative", name);
    value = static_cast<float>(std::log(-double{value}));
  }
  return result;
}

class TensorReader {
 public:
  TensorReader(const gguf::Contents& contents, const runtime::ModelSpec& spec, ThreadPool& threads)
      : tensors_(contents.tensors),
        unread_(contents.tensors),
        places_(gguf::places_of(spec, runtime::interchange_of(spec.family).gguf)),
        threads_(threads) {
    for (const LayerSpec& layer : runtime::layers_of(spec)) {
      int64_t& rows = stacked_rows_[places_.at(layer.name).name];
      first_rows_[layer.name] = std::exchange(rows, rows + layer.shape[0]);
    }
  }

  void read(const LayerSpec& layer, runtime::ModelData& model) {
    const Place& place = places_.at(layer.name);
    if (layer.kind == LayerKind::kHead && !tensors_.contains(place.name + ".weight")) return;
    model.parameters[layer.name + ".weight"] = weight_of(layer, place);
    if (!layer.has_bias) return;
    model.parameters[layer.name + ".bias"] =
        floats(place, place.bias_name(), rows_of(layer, place.bias_name(), {layer.shape[0]}));
  }

  void check_all_are_read() const {
    if (unread_.empty()) return;
    fail(ErrorCode::kUnsupported, "it has a tensor {}, which Ingot has no use for",
         unread_.begin()->first);
  }

 private:
  // The layer's share of a tensor, which it may be stacked in with others.
  StoredTensor rows_of(const LayerSpec& layer, const std::string& name, Shape shape) {
    const std::string& place = places_.at(layer.name).name;
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) fail(ErrorCode::kCorrupt, "tensor {} is missing", name);
    unread_.erase(name);
    StoredTensor stored = found->second;
    shape[0] = stacked_rows_.at(place);
    if (stored.shape != shape) {
      fail(ErrorCode::kCorrupt, "tensor {} has the shape {}, but the file's keys call for {}", name,
           to_string(stored.shape), to_string(shape));
    }
    if (stored.type->grid && shape.size() == 1) refuse_quantized(name, stored);
    stored.bytes = stored.bytes.slice_rows(first_rows_.at(layer.name), layer.shape[0]);
    return stored;
  }

  [[noreturn]] static void refuse_quantized(const std::string& name, const StoredTensor& stored) {
    fail(ErrorCode::kUnsupported, "tensor {} is {}, and Ingot takes it only in float", name,
         stored.type->name);
  }

  static Tensor floats(const Place& place, const std::string& name, const StoredTensor& stored) {
    if (stored.type->grid) refuse_quantized(name, stored);
    return in_layer_order(place, stored.bytes);
  }

  // NVFP4's is a tensor of its own. That of its inputs serves only kernels that round them so too.
  float tensor_scale_of(const Place& place) {
    unread_.erase(place.name + ".input_scale");
    const auto node = unread_.extract(place.name + ".scale");
    if (node.empty()) return 1;
    const Tensor& values = node.mapped().bytes;
    if (values.dtype() != DType::kF32 || values.size() != 1 || !std::isnormal(values.data()[0]) ||
        values.data()[0] < 0) {
      fail(ErrorCode::kCorrupt, "tensor {} should be one positive F32", node.key());
    }
    return values.data()[0];
  }

  Weight weight_of(const LayerSpec& layer, const Place& place) {
    const std::string name = place.weight_name();
    const StoredTensor stored = rows_of(layer, name, layer.shape);
    if (place.is_decay) return logarithms_of_rates(name, floats(place, name, stored));
    const std::optional<QuantSpec>& own_grid = stored.type->grid;
    if (!own_grid || layer.kind == LayerKind::kPositions) return floats(place, name, stored);
    QuantSpec stored_grid = *own_grid;
    if (stored_grid.scale_type == DType::kE4m3) stored_grid.tensor_scale = tensor_scale_of(place);
    QuantSpec grid = stored_grid;
    const gguf::ValueHeads& heads = place.columns;
    if (heads.is_reordered()) {
      if (!std::has_single_bit<uint64_t>(heads.size) || heads.size < kBlockColumns)
        refuse_quantized(name, stored);
      // Heads that shared the units of their scales come apart, so each gets a copy of those.
      grid.super_size = std::min(grid.super_size, static_cast<int>(heads.size));
    }
    const int64_t columns = layer.shape[1];
    const auto unpack = [&](int64_t row, int8_t* codes, Grid* grids) {
      const uint8_t* blocks = stored.bytes.row<uint8_t>(place.stored_row(row));
      gguf::unpack_row(*stored.type, stored_grid, reinterpret_cast<const std::byte*>(blocks),
                       columns, codes, grids);
      if (!heads.is_reordered()) return;
      to_layer_order(heads, columns, 1, codes);
      to_layer_order(heads, columns, grid.group_size, grids);
    };
    PackedMatrix matrix = with_subject(format("tensor {}", name), [&] {
      return PackedMatrix::build(grid, layer.shape[0], columns, threads_, unpack);
    });
    stored.bytes.release_pages();
    if (layer.takes_grid()) return matrix;
    return values_of(matrix);
  }

  const std::map<std::string, StoredTensor>& tensors_;
  std::map<std::string, StoredTensor> unread_;
  std::map<std::string, Place> places_;
  std::map<std::string, int64_t> stacked_rows_;  // By place.
  std::map<std::string, int64_t> first_rows_;    // By layer.
  ThreadPool& threads_;
};

// A file may hold the layers that would make the keys and values of a block that shares another's.
void drop_unused_keys(const runtime::ModelSpec& spec, gguf::Contents& contents) {
  for (int64_t block = 0; block < spec.layers(); ++block) {
    const runtime::AttentionSpec* attention = spec.attention_of(block);
    if (attention == nullptr || !attention->shared_block) continue;
    for (const char* layer : {"attn_k", "attn_k_norm", "attn_v"})
      contents.tensors.erase(format("blk.{}.{}.weight", block, layer));
  }
}

}  // namespace

Imported read_gguf(const std::filesystem::path& file, ThreadPool& threads, const Options& options,
                   const Progress& progress) {
  require(!options.config && !options.qat_group_size && !options.spinquant,
          "{} is a GGUF file, which records its own scheme and configuration", file.string());
  gguf::Contents contents = gguf::read_contents(file);
  return with_subject(file.string(), [&] {
    Imported imported;
    runtime::ModelData& model = imported.model;
    model.info.spec = spec_of_gguf(contents, imported.notes);
    for (const char* name :
         {gguf::kRopeDivisorsName, gguf::kShortDivisorsName, gguf::kLongDivisorsName})
      contents.tensors.erase(name);
    const std::string architecture(
        runtime::interchange_of(model.info.spec.family).gguf.architecture);
    // Blocks that only draft further tokens follow the model's own.
    const int64_t blocks = contents.metadata.integer(architecture + ".block_count").value_or(0);
    for (int64_t block = model.info.spec.layers(); block < blocks; ++block) {
      const std::string prefix = format("blk.{}.", block);
      std::erase_if(contents.tensors,
                    [&](const auto& named) { return named.first.starts_with(prefix); });
    }
    drop_unused_keys(model.info.spec, contents);
    read_gguf_chat(contents.metadata, model.info);
    if (options.tokenizer) {
      adopt_tokenizer(*options.tokenizer, model.info);
    } else {
      read_gguf_tokenizer(contents.metadata, model.info);
    }
    TensorReader reader(contents, model.info.spec, threads);
    const std::vector<LayerSpec> layers = runtime::layers_of(model.info.spec);
    for (int64_t done = 0; const LayerSpec& layer : layers) {
      reader.read(layer, model);
      if (progress) progress(++done, std::ssize(layers));
    }
    reader.check_all_are_read();
    runtime::settle_tie(model);
    model.check();
    return imported;
  });
}

runtime::ModelInfo read_gguf_text_info(const std::filesystem::path& file) {
  const gguf::Contents contents = gguf::read_contents(file);
  return with_subject(file.string(), [&] {
    runtime::ModelInfo info;
    info.spec.family = contents.metadata.text("general.architecture").value_or("");
    read_gguf_chat(contents.metadata, info);
    read_gguf_tokenizer(contents.metadata, info);
    if (info.tokenizer_json.empty()) fail(ErrorCode::kNotFound, "it has no tokenizer");
    return info;
  });
}

}  // namespace ingot::importing
