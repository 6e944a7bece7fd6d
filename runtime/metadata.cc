#include "runtime/metadata.h"

#include "runtime/model/origin.h"

namespace ingot::runtime {

Json metadata_of(const Model& model) {
  const ModelData& data = model.data();
  const ModelSpec& spec = model.spec();
  int64_t parameters = 0;
  for (const auto& [name, weight] : data.parameters) parameters += weight.rows() * weight.columns();
  Json facts;
  facts["family"] = spec.family;
  facts["scheme"] = data.info.scheme.empty() ? "float" : data.info.scheme;
  facts["parameters"] = parameters;
  facts["bytes"] = data.byte_size();
  facts["layers"] = spec.layers();
  facts["width"] = spec.width;
  facts["vocabulary_size"] = spec.vocabulary;
  facts["max_context"] = spec.max_positions;
  facts["stop_tokens"] = model.generation().stop_tokens;
  facts["chat_template"] = model.has_tokenizer() ? model.tokenizer().chat().chat_template : "";
  facts["has_adapter"] = model.adapter() != nullptr;
  facts["origin"] = origin_of(data.info);
  return facts;
}

}  // namespace ingot::runtime
