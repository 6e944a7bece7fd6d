#include "core/error.h"
#include "core/io/limits.h"
#include "runtime/model/spec.h"

namespace ingot::runtime {
namespace {

void check_count(std::string_view what, int64_t value, int64_t least, int64_t most) {
  require(value >= least && value <= most, "the {} must be {} to {}, not {}", what, least, most,
          value);
}

void check_blocks(const ModelSpec& spec, const EncoderSpec& encoder) {
  for (const BlockSpec& block : spec.blocks) {
    for (const BranchSpec& branch : block) {
      const auto* attention = std::get_if<AttentionSpec>(&branch.mixer);
      const bool is_plain = attention != nullptr ? !attention->shared_block
                                                 : std::holds_alternative<MlpSpec>(branch.mixer);
      if (!is_plain || branch.scales_stream)
        fail(ErrorCode::kUnsupported,
             "only blocks of attention and an MLP can make embeddings, and {} has more",
             spec.family);
      require(!encoder.post_norm || !branch.output_norm, "a branch cannot have two norms after it");
      if (attention == nullptr) continue;
      require(encoder.first_position == 0 || !attention->rope, "rotary positions start at 0");
      require(encoder.bias_reach == 0 || attention->heads == spec.main_attention().heads,
              "blocks that share a bias of the scores differ in their heads");
    }
  }
}

void check_head(const ModelSpec& spec, const EncoderSpec& encoder) {
  require(!spec.tied_head, "an encoder has no head to tie");
  require(encoder.task != Task::kGenerate &&
              (encoder.task == Task::kTag) == (encoder.pooling == Pooling::kNone),
          "the pooling does not fit the task");
  const bool has_labels = encoder.task != Task::kEmbed;
  check_count("number of dense layers", std::ssize(encoder.dense), has_labels ? 1 : 0,
              has_labels ? 2 : limits::kLayers);
  for (const DenseSpec& layer : encoder.dense)
    check_count("width of a dense layer", layer.width, 1, limits::kExtent);
  const int64_t labels = has_labels ? encoder.dense.back().width : 0;
  require(std::ssize(encoder.labels) == labels, "{} labels do not fit {} scores",
          encoder.labels.size(), labels);
  check_count("truncate_dim", encoder.kept_width, 0, has_labels ? 0 : limits::kExtent);
}

}  // namespace

void check_encoder(const ModelSpec& spec, const EncoderSpec& encoder) {
  check_count("number of token types", encoder.token_types, 0, limits::kExtent);
  check_count("first position", encoder.first_position, 0, limits::kExtent);
  check_count("reach of the scores' bias", encoder.bias_reach, 0, limits::kExtent);
  check_count("longest text", encoder.max_tokens, 0, spec.max_positions);
  require(encoder.default_prompt.empty() || encoder.prompts.contains(encoder.default_prompt),
          "the default prompt '{:.80}' is none of the model's", encoder.default_prompt);
  check_blocks(spec, encoder);
  check_head(spec, encoder);
}

std::string dense_name(const EncoderSpec& encoder, size_t index) {
  if (encoder.task == Task::kEmbed) return format("head.dense_{}", index);
  return index + 1 == encoder.dense.size() ? kClassifierName : kPoolerName;
}

}  // namespace ingot::runtime
