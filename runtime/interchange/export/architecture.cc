#include "runtime/interchange/export/architecture.h"

#include "core/error.h"
#include "runtime/interchange/export/gguf_encoder.h"
#include "runtime/model/hugging_face.h"

namespace ingot::exporting {

Json config_of(const runtime::ModelSpec& spec) {
  if (spec.encoder) fail(ErrorCode::kUnsupported, "an encoder can be exported only as GGUF");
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
  if (spec.encoder && spec.encoder->sees_ahead) return encoder_form_of(spec);
  // Where a decoder makes embeddings, llama.cpp takes it for one with a tied head.
  runtime::ModelSpec decoder = spec;
  decoder.tied_head = spec.tied_head || spec.encoder;
  decoder.encoder.reset();
  config_of(decoder);
  return runtime::interchange_of(spec.family).gguf;
}

}  // namespace ingot::exporting
