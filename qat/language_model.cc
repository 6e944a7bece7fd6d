#include "qat/language_model.h"

#include <string>

#include "core/autograd/ops.h"
#include "core/error.h"
#include "core/io/json.h"
#include "runtime/model/hugging_face.h"

namespace ingot::qat {
namespace {

using runtime::BlockNames;

Variable norm_each_head(Tape& tape, const Norm& norm, const Variable& heads) {
  const int64_t head_size = norm.gain.value().size();
  const Variable rows = ops::reshape(tape, heads, {heads.value().size() / head_size, head_size});
  return ops::reshape(tape, norm.forward(tape, rows), heads.value().shape());
}

}  // namespace

void check_trainable(const runtime::ModelSpec& spec) {
  if (spec.mlp_hadamard)
    fail(ErrorCode::kUnsupported, "a model with SpinQuant's Hadamard transform cannot be trained");
}

LanguageModel::LanguageModel(const runtime::ModelData& model, Matrices matrices)
    : info_(model.info) {
  model.check();
  model.verify();
  check_trainable(info_.spec);
  const auto parameter = [&](const std::string& name, bool is_frozen = false) {
    const auto found = model.parameters.find(name);
    if (found == model.parameters.end()) return Variable();
    require(found->second.dense() != nullptr,
            "the model is quantized already; start from the float model");
    const Tensor& stored = *found->second.dense();
    Variable variable = is_frozen ? Variable(stored) : Variable::parameter(stored);
    stored.release_pages();
    return variable;
  };
  const auto matrix = [&](const std::string& name) {
    return parameter(name + ".weight", matrices == Matrices::kFrozen);
  };
  const auto linear = [&](const std::string& name) {
    return std::make_unique<Linear>(matrix(name), parameter(name + ".bias"));
  };
  const runtime::ModelSpec& spec = info_.spec;
  const auto norm = [&](const std::string& name) {
    return Norm{spec.norm, spec.norm_epsilon, parameter(name + ".weight"),
                parameter(name + ".bias")};
  };

  embedding_ = std::make_unique<Embedding>(matrix(runtime::kEmbeddingName));
  positions_ = parameter(runtime::kPositionsName + ".weight");
  for (int64_t i = 0; i < spec.layers; ++i) {
    const BlockNames names(i);
    blocks_.push_back({.attention_norm = norm(names.attention_norm),
                       .query_norm = norm(names.query_norm),
                       .key_norm = norm(names.key_norm),
                       .mlp_norm = norm(names.mlp_norm),
                       .query = linear(names.query),
                       .key = linear(names.key),
                       .value = linear(names.value),
                       .attention_output = linear(names.attention_output),
                       .gate = spec.gated_mlp ? linear(names.gate) : nullptr,
                       .up = linear(names.up),
                       .down = linear(names.down)});
  }
  final_norm_ = norm(runtime::kFinalNormName);
  head_ =
      spec.tied_head ? std::make_unique<Linear>(embedding_->weight()) : linear(runtime::kHeadName);
}

LanguageModel LanguageModel::load(const std::filesystem::path& folder, Matrices matrices) {
  return LanguageModel(runtime::read_hugging_face_folder(folder), matrices);
}

void LanguageModel::visit(ModuleVisitor& visitor) {
  visitor.embedding(runtime::kEmbeddingName, embedding_);
  visitor.parameter(runtime::kPositionsName + ".weight", positions_);
  for (int64_t i = 0; i < std::ssize(blocks_); ++i) {
    Block& block = blocks_[i];
    const BlockNames names(i);
    block.attention_norm.visit(names.attention_norm, visitor);
    visitor.linear(names.query, block.query);
    visitor.linear(names.key, block.key);
    visitor.linear(names.value, block.value);
    block.query_norm.visit(names.query_norm, visitor);
    block.key_norm.visit(names.key_norm, visitor);
    visitor.linear(names.attention_output, block.attention_output);
    block.mlp_norm.visit(names.mlp_norm, visitor);
    if (block.gate) visitor.linear(names.gate, block.gate);
    visitor.linear(names.up, block.up);
    visitor.linear(names.down, block.down);
  }
  final_norm_.visit(runtime::kFinalNormName, visitor);
  visitor.linear(runtime::kHeadName, head_);
}

void LanguageModel::adopt(const Scheme& scheme) {
  info_.scheme = scheme.name;
  info_.kv_types = {scheme.kv_type};
}

void LanguageModel::adopt(const runtime::ModelData& start) {
  info_ = start.info;
  start_ = start;
}

void LanguageModel::adopt(const runtime::ChatSettings& chat) {
  info_.chat_template = chat.chat_template;
  info_.named_chat_templates = chat.named_chat_templates;
  info_.special_tokens = chat.special_tokens;
  info_.generation.stop_tokens = chat.stop_tokens;
  // A base model may forbid the very token that it is now taught to end with.
  std::string& rules_json = info_.generation.rules_json;
  if (rules_json.empty()) return;
  Json rules = parse_json_object(rules_json);
  const auto suppressed = rules.find("suppress_tokens");
  if (suppressed == rules.end() || !suppressed->is_array()) return;
  std::erase_if(suppressed->get_ref<Json::array_t&>(), [&](const Json& token) {
    return std::ranges::count(chat.stop_tokens, token.get<int32_t>()) > 0;
  });
  rules_json = rules.dump();
}

Variable LanguageModel::run_block(Tape& tape, Block& block, const Variable& input,
                                  const Tensor& rotations,
                                  const std::vector<int64_t>& lengths) const {
  const runtime::ModelSpec& spec = info_.spec;
  Variable normalized = block.attention_norm.forward(tape, input);
  Variable queries = block.query->forward(tape, normalized);
  Variable keys = block.key->forward(tape, normalized);
  const Variable values = block.value->forward(tape, normalized);
  if (spec.query_key_norm) {
    queries = norm_each_head(tape, block.query_norm, queries);
    keys = norm_each_head(tape, block.key_norm, keys);
  }
  if (rotations) {
    queries = ops::rotate(tape, queries, rotations);
    keys = ops::rotate(tape, keys, rotations);
  }
  const int64_t index = &block - blocks_.data();
  const DType shipped = info_.kv_type(index);
  const DType kv_type = tape.is_quantizing() || shipped == DType::kF32 ? shipped : DType::kF16;
  const Variable attended =
      ops::attention(tape, spec.attention(index), lengths, kv_type, queries, keys, values);
  const Variable middle = ops::add(tape, input, block.attention_output->forward(tape, attended));

  normalized = block.mlp_norm.forward(tape, middle);
  const Variable up = block.up->forward(tape, normalized);
  const Variable activated =
      block.gate ? ops::activate(tape, spec.activation, block.gate->forward(tape, normalized), up)
                 : ops::activate(tape, spec.activation, up);
  return ops::add(tape, middle, block.down->forward(tape, activated));
}

Variable LanguageModel::states_of(Tape& tape, std::span<const int32_t> tokens,
                                  const std::vector<int64_t>& lengths) {
  const runtime::ModelSpec& spec = info_.spec;
  std::vector<int32_t> positions;
  for (const int64_t length : lengths) {
    require(length >= 1 && length <= spec.max_positions,
            "this model takes a context of 1 to {} tokens, not {}", spec.max_positions, length);
    for (int32_t position = 0; position < length; ++position) positions.push_back(position);
  }

  Variable states = embedding_->forward(tape, tokens);
  Tensor rotations;
  if (spec.positions == runtime::Positions::kRotary) {
    rotations = rotary_rotations(positions, spec.head_size, spec.rope_theta, spec.rope_scaling)
                    .on(tape.backend().forward().device());
  } else {
    states = ops::add(tape, states, ops::embed(tape, positions_, positions_.value(), positions));
  }
  for (Block& block : blocks_) {
    const auto body = [=, this, &block](Tape& on, const Variable& input) {
      return run_block(on, block, input, rotations, lengths);
    };
    states = recomputes_ ? tape.recompute(states, body) : body(tape, states);
  }
  return states;
}

Variable LanguageModel::logits(Tape& tape, std::span<const int32_t> tokens, int64_t length) {
  require(length >= 1 && !tokens.empty() && std::ssize(tokens) % length == 0,
          "{} tokens are not whole sequences of {}", tokens.size(), length);
  const Variable states = states_of(tape, tokens, std::vector(tokens.size() / length, length));
  return head_->forward(tape, final_norm_.forward(tape, states));
}

Variable LanguageModel::logits(Tape& tape, const RaggedBatch& batch) {
  Variable states = states_of(tape, batch.inputs, batch.lengths);
  if (batch.scored_rows.size() < batch.inputs.size())
    states = ops::embed(tape, states, states.value(), batch.scored_rows);
  return head_->forward(tape, final_norm_.forward(tape, states));
}

}  // namespace ingot::qat
