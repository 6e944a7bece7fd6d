#include "runtime/interchange/export/architecture.h"

#include "core/error.h"
#include "runtime/model/hugging_face.h"

namespace ingot::exporting {

Json config_of(const runtime::ModelSpec& spec) {
  if (spec.encoder)
    fail(ErrorCode::kUnsupported, "an encoder cannot be exported; write an .ingot file");
  if (!runtime::graph_of(spec).all<runtime::op::Hadamard>().empty())
    fail(ErrorCode::kUnsupported,
         "neither llama.cpp nor transformers has SpinQuant's Hadamard transform");
  const runtime::Interchange& family = runtime::interchange_of(spec.family);
  runtime::ConfigWriter config;
  config.set("model_type", spec.family);
  config.set("architectures", Json::array({family.class_name}));
  config.set("vocab_size", spec.vocabulary);
  config.set("tie_word_embeddings", spec.tied_head);
  if (!spec.mixers<runtime::MlpSpec>().empty()) {
    family.write_config(spec, config);
    if (runtime::spec_of_config(config.json()) == spec) return config.json();
  }
  fail(
      ErrorCode::kUnsupported,
      "no config.json of a {} model describes these blocks, so no other runtime has a graph for it",
      spec.family);
}

const runtime::GgufForm& gguf_form_of(const runtime::ModelSpec& spec) {
  config_of(spec);
  return runtime::interchange_of(spec.family).gguf;
}

}  // namespace ingot::exporting
