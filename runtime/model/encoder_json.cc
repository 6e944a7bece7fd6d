#include "runtime/model/encoder_json.h"

#include "runtime/model/json_fields.h"

namespace ingot::runtime {
namespace {

constexpr Names<Task, 3> kTasks = {
    {{Task::kEmbed, "embed"}, {Task::kClassify, "classify"}, {Task::kTag, "tag"}}};
constexpr Names<Pooling, 7> kPoolings = {{{Pooling::kNone, "none"},
                                          {Pooling::kFirst, "first"},
                                          {Pooling::kLast, "last"},
                                          {Pooling::kMean, "mean"},
                                          {Pooling::kMax, "max"},
                                          {Pooling::kRootMean, "root_mean"},
                                          {Pooling::kWeightedMean, "weighted_mean"}}};
constexpr Names<Finish, 4> kFinishes = {{{Finish::kNone, "none"},
                                         {Finish::kUnitLength, "unit_length"},
                                         {Finish::kSoftmax, "softmax"},
                                         {Finish::kSigmoid, "sigmoid"}}};
constexpr Names<DenseSpec::Activation, 4> kDenseActivations = {
    {{DenseSpec::Activation::kNone, "none"},
     {DenseSpec::Activation::kTanh, "tanh"},
     {DenseSpec::Activation::kRelu, "relu"},
     {DenseSpec::Activation::kGelu, "gelu"}}};

void visit_encoder(auto& encoder, const auto& field) {
  field("/sees_ahead", encoder.sees_ahead);
  field("/embedding_norm", encoder.embedding_norm);
  field("/post_norm", encoder.post_norm);
  field("/skips_first_norm", encoder.skips_first_norm);
  field("/norm_bias", encoder.norm_bias);
  field("/token_types", encoder.token_types);
  field("/first_position", encoder.first_position);
  field("/bias_reach", encoder.bias_reach);
  field("/task", encoder.task, kTasks);
  field("/pooling", encoder.pooling, kPoolings);
  field("/finish", encoder.finish, kFinishes);
  field("/kept_width", encoder.kept_width);
  field("/max_tokens", encoder.max_tokens);
  field("/lowercases", encoder.lowercases);
  field("/prompts", encoder.prompts);
  field("/default_prompt", encoder.default_prompt);
  field("/pools_prompt", encoder.pools_prompt);
}

void visit_dense(auto& layer, const auto& field) {
  field("/width", layer.width);
  field("/activation", layer.activation, kDenseActivations);
  field("/bias", layer.bias);
  field("/norm", layer.norm);
}

}  // namespace

Json json_of(const EncoderSpec& encoder) {
  Json json = {{"labels", encoder.labels}, {"dense", Json::array()}};
  visit_encoder(encoder, FieldWriter{json});
  for (const DenseSpec& layer : encoder.dense)
    visit_dense(layer, FieldWriter{json["dense"].emplace_back()});
  return json;
}

void read_encoder(const Json& json, EncoderSpec& encoder) {
  visit_encoder(encoder, FieldReader{json});
  json.at("labels").get_to(encoder.labels);
  for (const Json& layer : json.at("dense").get_ref<const Json::array_t&>())
    visit_dense(encoder.dense.emplace_back(), FieldReader{layer});
}

}  // namespace ingot::runtime
