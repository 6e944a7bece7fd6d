#pragma once

#include <filesystem>
#include <memory>
#include <span>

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
  // Writes an .ingot file, atomically.
  void save(const std::filesystem::path& path) const;

  const ModelData& data() const;
  const ModelSpec& spec() const { return data().info.spec; }
  // identity_of(data()), which only the first call computes.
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
  std::shared_ptr<const Parts> parts_;
};

}  // namespace ingot::runtime
