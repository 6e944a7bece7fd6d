#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "runtime/model/adapter.h"
#include "runtime/model/model_data.h"
#include "runtime/model/transformer.h"
#include "runtime/text/tokenizer.h"

namespace ingot::runtime {

// For Tokenizer::with_chat().
ChatSettings chat_settings_of(const ModelInfo& info);

// A model that is ready to run. It is immutable, and copies share it, across threads too.
class Model {
 public:
  explicit Model(ModelData data);

  // Maps an .ingot file, or the weights of a Hugging Face folder.
  static Model open(const std::filesystem::path& path);
  // Writes an .ingot file, atomically. Of a model with an adapter, that holds the adapter alone.
  void save(const std::filesystem::path& path) const;

  // The same weights, shared, with this adapter in place of any other. Fails unless it belongs to
  // them, which may take one reading of them all.
  Model with_adapter(AdapterData adapter) const;
  // Null if it has none.
  const AdapterData* adapter() const;

  // Without any adapter.
  const ModelData& data() const;
  // As any adapter has changed them.
  const GenerationDefaults& generation() const;
  const ModelSpec& spec() const { return data().info.spec; }
  // identity_of(data()), which only the first call computes, mixed with that of any adapter.
  uint64_t identity() const;
  const Transformer& transformer() const;
  // Of a shard, or of the whole if that is null.
  Transformer transformer_for(const std::shared_ptr<Shard>& shard) const;
  bool has_tokenizer() const { return !data().info.tokenizer_json.empty(); }
  // It carries the chat template. Fails if the model has no tokenizer.
  const Tokenizer& tokenizer() const;
  // A tokenizer may have more tokens than the embedding has rows. This fails, and spells the token,
  // if one of these is such a token.
  void check_rows(std::span<const int32_t> tokens) const;

 private:
  struct Parts;
  struct Adapted;

  uint64_t base_identity() const;

  std::shared_ptr<const Parts> parts_;
  std::shared_ptr<const Adapted> adapted_;  // Null without an adapter.
};

}  // namespace ingot::runtime
