#include "runtime/model.h"

#include <atomic>
#include <optional>
#include <utility>

#include "core/error.h"
#include "core/standard_floats.h"
#include "runtime/model/hugging_face.h"
#include "runtime/model/identity.h"
#include "runtime/model/model_file.h"
#include "runtime/model/tokenizer_files.h"

namespace ingot::runtime {

ChatSettings chat_settings_of(const ModelInfo& info) {
  return {info.chat_template, info.named_chat_templates, info.special_tokens,
          info.generation.stop_tokens};
}

struct Model::Parts {
  explicit Parts(ModelData model) : data(std::move(model)), transformer(data) {
    if (data.info.tokenizer_json.empty()) return;
    tokenizer = with_subject("tokenizer.json", [&] {
      return Tokenizer::from_json(data.info.tokenizer_json, data.info.tokenizer_tables);
    });
    if (!is_bpe(tokenizer->style()) && !data.info.spec.encoder)
      fail(ErrorCode::kUnsupported,
           "tokenizer.json: WordPiece and Unigram are supported only for encoders");
    data.info.tokenizer_tables = tokenizer->tables();
    derive_special_tokens(*tokenizer, data.info);
    tokenizer = tokenizer->with_chat(chat_settings_of(data.info));
  }

  ModelData data;
  Transformer transformer;
  std::optional<Tokenizer> tokenizer;
  mutable std::atomic<uint64_t> identity = 0;  // Until it is asked for.
};

struct Model::Adapted {
  AdapterData adapter;
  Transformer transformer;
  GenerationDefaults generation;
  std::optional<Tokenizer> tokenizer;
  uint64_t identity;
};

Model::Model(ModelData data) {
  const StandardFloats mode;
  parts_ = std::make_shared<const Parts>(std::move(data));
}

Model Model::open(const std::filesystem::path& path) {
  const StandardFloats mode;
  std::error_code ignored;  // Reading the file reports it.
  ModelData data = std::filesystem::is_directory(path, ignored) ? read_hugging_face_folder(path)
                                                                : read_model_file(path);
  return with_subject(path.string(), [&] { return Model(std::move(data)); });
}

void Model::save(const std::filesystem::path& path) const {
  adapted_ ? write_adapter_file(path, adapted_->adapter) : write_model_file(path, data());
}

Model Model::with_adapter(AdapterData adapter) const {
  const StandardFloats mode;
  if (spec().encoder) fail(ErrorCode::kUnsupported, "an encoder takes no adapter at run time");
  require(adapter.base == 0 || adapter.base == base_identity(),
          "the adapter was trained over another file than this model's; give the one that was its "
          "--start");
  if (adapter.base == 0 && std::ranges::any_of(spec().mixers<MlpSpec>(), &MlpSpec::hadamard))
    fail(ErrorCode::kUnsupported,
         "SpinQuant has rotated this model, so another tool's adapter would not fit it");
  Adapted parts = {{},
                   parts_->transformer.with_adapter(adapter),
                   data().info.generation,
                   parts_->tokenizer,
                   identity_of(adapter)};
  if (adapter.chat) {
    parts.generation.stop_tokens = adapter.chat->stop_tokens;
    parts.generation.rules_json = adapter.rules_json;
    if (parts.tokenizer) parts.tokenizer = parts.tokenizer->with_chat(*adapter.chat);
  }
  parts.adapter = std::move(adapter);
  Model model = *this;
  model.adapted_ = std::make_shared<const Adapted>(std::move(parts));
  return model;
}

const AdapterData* Model::adapter() const { return adapted_ ? &adapted_->adapter : nullptr; }

const GenerationDefaults& Model::generation() const {
  return adapted_ ? adapted_->generation : data().info.generation;
}

const ModelData& Model::data() const { return parts_->data; }

uint64_t Model::identity() const { return base_identity() ^ (adapted_ ? adapted_->identity : 0); }

uint64_t Model::base_identity() const {
  if (parts_->identity == 0) parts_->identity = identity_of(data());
  return parts_->identity;
}

const Transformer& Model::transformer() const {
  return adapted_ ? adapted_->transformer : parts_->transformer;
}

Transformer Model::transformer_for(const std::shared_ptr<Shard>& shard) const {
  if (shard && adapted_)
    fail(ErrorCode::kUnsupported, "a model that is split among ranks cannot have an adapter");
  return shard ? Transformer(shard->narrow(data()), shard) : transformer();
}

const Tokenizer& Model::tokenizer() const {
  if (!parts_->tokenizer) {
    fail(ErrorCode::kNotFound,
         "the model has no tokenizer.json, so it works on token ids, not on text");
  }
  return adapted_ ? *adapted_->tokenizer : *parts_->tokenizer;
}

void Model::check_rows(std::span<const int32_t> tokens) const {
  for (const int32_t& token : tokens) {
    if (token < spec().vocabulary || !has_tokenizer() || token >= tokenizer().size()) continue;
    fail(ErrorCode::kInvalidArgument,
         "the text uses the token '{}', which the model never learned: its id is {}, and the "
         "embedding has only {} rows",
         tokenizer().decode({&token, 1}), token, spec().vocabulary);
  }
}

}  // namespace ingot::runtime
