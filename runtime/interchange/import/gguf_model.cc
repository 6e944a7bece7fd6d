#include "runtime/interchange/import/gguf_model.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "runtime/interchange/gguf/places.h"
#include "runtime/interchange/import/gguf_spec.h"
#include "runtime/interchange/import/gguf_text.h"
#include "runtime/interchange/import/naming.h"
#include "runtime/model/hugging_face.h"

namespace ingot::importing {
namespace {

using gguf::Place;
using gguf::StoredTensor;
using runtime::LayerKind;
using runtime::LayerSpec;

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
        floats(place, place.name + ".bias", rows_of(layer, ".bias", {layer.shape[0]}));
  }

  void check_all_are_read() const {
    if (unread_.empty()) return;
    fail(ErrorCode::kUnsupported, "it has a tensor {}, which Ingot has no use for",
         unread_.begin()->first);
  }

 private:
  // The layer's share of a tensor, which it may be stacked in with others.
  StoredTensor rows_of(const LayerSpec& layer, const char* suffix, Shape shape) {
    const std::string& place = places_.at(layer.name).name;
    const std::string name = place + suffix;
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
    const int64_t head_size = place.interleaved_head_size;
    return head_size == 0 ? stored.bytes : with_pairs_split(stored.bytes, head_size);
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
    const std::string name = place.name + ".weight";
    const StoredTensor stored = rows_of(layer, ".weight", layer.shape);
    const std::optional<QuantSpec>& own_grid = stored.type->grid;
    if (!own_grid || layer.kind == LayerKind::kPositions) return floats(place, name, stored);
    QuantSpec grid = *own_grid;
    if (grid.scale_type == DType::kE4m3) grid.tensor_scale = tensor_scale_of(place);
    const int64_t columns = layer.shape[1];
    const auto unpack = [&](int64_t row, int8_t* codes, Grid* grids) {
      const uint8_t* blocks = stored.bytes.row<uint8_t>(place.stored_row(row));
      gguf::unpack_row(*stored.type, grid, reinterpret_cast<const std::byte*>(blocks), columns,
                       codes, grids);
    };
    PackedMatrix matrix = with_subject(format("tensor {}", name), [&] {
      return PackedMatrix::build(grid, layer.shape[0], columns, threads_, unpack);
    });
    stored.bytes.release_pages();
    return matrix;
  }

  const std::map<std::string, StoredTensor>& tensors_;
  std::map<std::string, StoredTensor> unread_;
  std::map<std::string, Place> places_;
  std::map<std::string, int64_t> stacked_rows_;  // By place.
  std::map<std::string, int64_t> first_rows_;    // By layer.
  ThreadPool& threads_;
};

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
