// Keeps encoders out of libingot_lean. These replace each way into their code, which the linker
// then leaves out. See `overrides` in embedded_library.bzl.

#include "runtime/c/handles.h"
#include "runtime/model/encoder_files.h"
#include "runtime/model/encoder_json.h"
#include "runtime/model/encoder_tokenizer.h"
#include "runtime/model/family.h"
#include "runtime/text/subwords.h"

namespace {

[[noreturn]] void refuse() {
  ingot::fail(ingot::ErrorCode::kUnsupported,
              "libingot_lean has no encoders, nor their tokenizers; link libingot");
}

ingot_status refusal() {
  return ingot::c_api::guarded([] { refuse(); });
}

}  // namespace

namespace ingot::runtime {

#define INGOT_REFUSE_FAMILY(variable, model_type) \
  const Family variable = {[](const Config&) -> ModelSpec { refuse(); }};
INGOT_ENCODER_FAMILIES(INGOT_REFUSE_FAMILY)

void read_subword_model(const Json&, TokenizerSpec&) { refuse(); }
std::shared_ptr<const Subwords> make_subwords(const TokenizerSpec&, const Vocabulary&,
                                              const std::vector<AddedToken>&) {
  refuse();
}
Json json_of(const EncoderSpec&) { refuse(); }
void read_encoder(const Json&, EncoderSpec&) { refuse(); }
void check_encoder(const ModelSpec&, const EncoderSpec&) { refuse(); }
void settle_encoder_tensors(const std::filesystem::path&, const ModelSpec&, TensorMap&) {
  refuse();
}

// Every folder passes through these two. A decoder that is meant for embeddings stays a decoder.
void read_encoder_files(const std::filesystem::path&, ModelSpec&) {}
void settle_encoder_tokenizer(const std::filesystem::path&, const TokenizerSettings&,
                              const std::string&, std::string&) {}

}  // namespace ingot::runtime

void ingot::c_api::open_encoder(ingot_model&) {}

size_t ingot_model_output_size(const ingot_model*) { return 0; }
const char* ingot_model_label(const ingot_model*, size_t) { return nullptr; }

ingot_status ingot_embed(const ingot_model*, const ingot_text*, size_t, const ingot_encode_options*,
                         float*, size_t, size_t*) {
  return refusal();
}
ingot_status ingot_classify(const ingot_model*, const ingot_text*, const ingot_text*, size_t,
                            const ingot_encode_options*, float*, size_t, size_t*) {
  return refusal();
}
ingot_status ingot_rerank(const ingot_model*, ingot_text, const ingot_text*, size_t,
                          const ingot_encode_options*, float*, size_t, size_t*) {
  return refusal();
}
ingot_status ingot_tag(const ingot_model*, const ingot_text*, size_t, const ingot_encode_options*,
                       ingot_span*, size_t, size_t*, size_t*) {
  return refusal();
}
