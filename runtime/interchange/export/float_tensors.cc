#include "runtime/interchange/export/float_tensors.h"

#include <string>
#include <vector>

#include "core/error.h"
#include "runtime/interchange/export/rows.h"

namespace ingot::exporting {
namespace {

DType exact_type_of(const Weight& weight) {
  return weight.dense() != nullptr ? weight.dense()->dtype() : DType::kF32;
}

// The parts one below the other, and then, if they are matrices, as [inputs, outputs].
StreamedTensor conv1d_tensor(const std::vector<const Weight*>& parts) {
  DType type = exact_type_of(*parts.front());
  int64_t rows = 0;
  for (const Weight* part : parts) {
    if (exact_type_of(*part) != type) type = DType::kF32;
    rows += part->rows();
  }
  const int64_t columns = parts.front()->columns();
  const bool is_matrix = parts.front()->shape().size() == 2;
  return {type, is_matrix ? Shape{columns, rows} : Shape{rows}, [=](const ByteSink& sink) {
            Tensor stacked = Tensor::empty(DType::kF32, {rows, columns});
            int64_t first = 0;
            for (const Weight* part : parts) {
              part->read_rows(0, part->rows(), stacked.row(first));
              release_pages(*part);
              first += part->rows();
            }
            sink(stacked.to(type).transposed().bytes());
          }};
}

}  // namespace

StreamedTensor float_tensor(const Weight& weight) {
  const DType type = exact_type_of(weight);
  return {type, weight.shape(), [&weight, type](const ByteSink& sink) {
            stream_rows(weight, weight.columns() * size_of(type), float_rows(weight, type), sink);
          }};
}

StreamedTensors gpt2_tensors(const runtime::ModelData& model) {
  StreamedTensors tensors;
  const auto copy = [&](const std::string& from, const std::string& to) {
    for (const char* part : {".weight", ".bias"}) {
      const auto found = model.parameters.find(from + part);
      if (found != model.parameters.end()) tensors[to + part] = float_tensor(found->second);
    }
  };
  const auto join = [&](std::initializer_list<std::string> from, const std::string& to) {
    for (const char* part : {".weight", ".bias"}) {
      std::vector<const Weight*> parts;
      for (const std::string& name : from) parts.push_back(&model.parameters.at(name + part));
      tensors[to + part] = conv1d_tensor(parts);
    }
  };
  copy(runtime::kEmbeddingName, "transformer.wte");
  copy(runtime::kPositionsName, "transformer.wpe");
  copy(runtime::kFinalNormName, "transformer.ln_f");
  copy(runtime::kHeadName, runtime::kHeadName);
  for (int64_t i = 0; i < model.info.spec.layers(); ++i) {
    const runtime::BlockNames names(i);
    const std::string block = format("transformer.h.{}.", i);
    copy(names.attention_norm, block + "ln_1");
    join({names.query, names.key, names.value}, block + "attn.c_attn");
    join({names.attention_output}, block + "attn.c_proj");
    copy(names.mlp_norm, block + "ln_2");
    join({names.up}, block + "mlp.c_fc");
    join({names.down}, block + "mlp.c_proj");
  }
  return tensors;
}

}  // namespace ingot::exporting
