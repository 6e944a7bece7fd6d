// The keys become those of a config.json, which the family then reads.

#include "runtime/interchange/import/gguf_spec.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <set>

#include "core/io/limits.h"
#include "runtime/interchange/gguf/places.h"
#include "runtime/model/family.h"
#include "runtime/model/hugging_face.h"

namespace ingot::importing {
namespace {

using runtime::AttentionSpec;
using runtime::ModelSpec;

// The keys of one architecture, without its name in front.
class Keys {
 public:
  Keys(const gguf::Metadata& metadata, const std::string& architecture)
      : metadata_(metadata), prefix_(architecture + ".") {}

  std::optional<int64_t> integer(const char* key) { return metadata_.integer(used(key)); }
  std::optional<float> real(const char* key) { return metadata_.real(used(key)); }
  std::vector<double> numbers(const char* key) { return metadata_.numbers(used(key)); }
  std::optional<std::string_view> text(const char* key) { return metadata_.text(used(key)); }

  template <class Value>
  Value required(const char* key, std::optional<Value> (Keys::*get)(const char*)) {
    const std::optional<Value> value = (this->*get)(key);
    if (!value) fail(ErrorCode::kCorrupt, "{}{} is missing", prefix_, key);
    return *value;
  }
  int64_t size(const char* key) { return required(key, &Keys::integer); }

  // Refuses a value that would change the model in a way that Ingot does not implement.
  void expect(const char* key, int64_t supported) {
    if (const int64_t value = integer(key).value_or(supported); value != supported)
      fail(ErrorCode::kUnsupported, "{}{} = {} is not supported", prefix_, key, value);
  }

  std::string unused() const {
    std::string list;
    for (const std::string_view key : metadata_.keys_under(prefix_)) {
      if (!used_.contains(key)) list += format("{}{}", list.empty() ? "" : ", ", key);
    }
    return list;
  }

 private:
  const std::string& used(const char* key) { return *used_.insert(prefix_ + key).first; }

  const gguf::Metadata& metadata_;
  std::string prefix_;
  std::set<std::string, std::less<>> used_;
};

class FileLookup final : public runtime::GgufForm::Lookup {
 public:
  FileLookup(Keys& keys, const gguf::Contents& contents) : keys_(keys), contents_(contents) {}

  std::optional<float> operator()(const char* key) const override { return keys_.real(key); }
  std::vector<double> list(const char* key) const override { return keys_.numbers(key); }
  bool has_tensor(const char* name) const override { return contents_.tensors.contains(name); }

 private:
  Keys& keys_;
  const gguf::Contents& contents_;
};

// In a list, a block that does not attend has none.
int64_t kv_heads_of(Keys& keys, int64_t heads) {
  constexpr const char* kKey = "attention.head_count_kv";
  std::vector<double> counts = keys.numbers(kKey);
  if (std::erase(counts, 0) == 0 || counts.empty() ||
      !(counts[0] >= 1 && counts[0] <= limits::kExtent) ||
      std::ranges::count(counts, counts[0]) != std::ssize(counts))
    return keys.integer(kKey).value_or(heads);
  return static_cast<int64_t>(counts[0]);
}

int64_t first_mlp_width(Keys& keys, const runtime::GgufForm& form) {
  constexpr const char* kKey = "feed_forward_length";
  const std::vector<double> widths = keys.numbers(kKey);
  return form.lists_mlp_widths && !widths.empty() && widths[0] >= 1 && widths[0] <= limits::kExtent
             ? static_cast<int64_t>(widths[0])
             : keys.size(kKey);
}

// Of the families that share an architecture, the first that is listed.
std::string family_of(const gguf::Metadata& metadata) {
  if (const auto kind = metadata.text("general.type").value_or("model"); kind != "model")
    fail(ErrorCode::kUnsupported, "its general.type is '{:.80}', and Ingot reads only models",
         kind);
  const auto architecture = metadata.text("general.architecture");
  if (!architecture) fail(ErrorCode::kCorrupt, "general.architecture is missing");
  std::map<std::string_view, std::string> known;
#define INGOT_ADD_ARCHITECTURE(variable, model_type) \
  known.emplace(runtime::variable##Interchange.gguf.architecture, model_type);
  INGOT_FAMILIES(INGOT_ADD_ARCHITECTURE)
#undef INGOT_ADD_ARCHITECTURE
  if (known.contains(*architecture)) return known.at(*architecture);
  if (architecture->ends_with("bert")) {
    fail(ErrorCode::kUnsupported,
         "it is an encoder ('{:.80}'), and Ingot reads only language models from GGUF; open the "
         "Hugging Face folder or the .ingot file that it came from",
         *architecture);
  }
  std::string list;
  for (const auto& [name, family] : known) list += format("{}{}", list.empty() ? "" : ", ", name);
  fail(ErrorCode::kUnsupported, "unknown architecture '{:.80}'; Ingot knows {}", *architecture,
       list);
}

Json rope_of(Keys& keys, int64_t context) {
  Json rope = {{"rope_theta", keys.real("rope.freq_base").value_or(runtime::RopeSpec().theta)}};
  const std::string_view kind = keys.text("rope.scaling.type").value_or("linear");
  const float older_factor = keys.real("rope.scale_linear").value_or(0);
  const float factor = keys.real("rope.scaling.factor").value_or(older_factor);
  const int64_t original = keys.integer("rope.scaling.original_context_length").value_or(context);
  if (kind == "none" || (kind == "linear" && (factor == 0 || factor == 1))) return rope;
  rope.update({{"rope_type", kind}, {"factor", factor == 0 ? 1 : factor}});
  if (kind != "yarn") return rope;
  rope["original_max_position_embeddings"] = original;
  // llama.cpp multiplies this by YaRN's usual factor.
  if (const float extra = keys.real("rope.scaling.attn_factor").value_or(1); extra != 1)
    rope["attention_factor"] = extra * (1 + 0.1 * std::log(std::max<double>(factor, 1)));
  return rope;
}

Json config_of(const std::string& family, int64_t vocabulary, const gguf::Contents& contents,
               Keys& keys) {
  keys.expect("expert_count", 0);
  keys.expect("expert_used_count", 0);
  keys.expect("attention.causal", 1);
  keys.integer("vocab_size");  // The embedding decides.
  const int64_t width = keys.size("embedding_length");
  const int64_t heads = keys.size("attention.head_count");
  const int64_t context = keys.size("context_length");
  const int64_t usual_head_size = width / std::max<int64_t>(heads, 1);
  const int64_t head_size = keys.integer("attention.key_length").value_or(usual_head_size);
  keys.expect("attention.value_length", head_size);
  const int64_t drafting_blocks = keys.integer("nextn_predict_layers").value_or(0);
  require(drafting_blocks >= 0 && drafting_blocks <= limits::kLayers,
          "nextn_predict_layers cannot be {}", drafting_blocks);
  Json config = {{"model_type", family},
                 {"vocab_size", vocabulary},
                 {"tie_word_embeddings", true},
                 {"hidden_size", width},
                 {"num_attention_heads", heads},
                 {"max_position_embeddings", context},
                 {"num_hidden_layers", keys.size("block_count") - drafting_blocks}};
  if (family == "gpt2") {
    keys.expect("attention.head_count_kv", heads);
    keys.expect("attention.key_length", usual_head_size);
    config["n_inner"] = keys.size("feed_forward_length");
    config["layer_norm_epsilon"] = keys.required("attention.layer_norm_epsilon", &Keys::real);
    return config;
  }
  const runtime::GgufForm& form = runtime::interchange_of(family).gguf;
  if (!form.takes_partial_rope) keys.expect("rope.dimension_count", head_size);
  // Half a value more, since the family multiplies and rounds down.
  if (const int64_t rotated = keys.integer("rope.dimension_count").value_or(head_size);
      rotated != head_size)
    config["partial_rotary_factor"] =
        (static_cast<double>(rotated) + 0.5) / static_cast<double>(head_size);
  keys.integer("expert_shared_feed_forward_length");  // Dense Granite 4 repeats its MLP's width.
  keys.integer("rope.scaling.finetuned");             // It changes nothing, except in Granite.
  config.update({{"intermediate_size", first_mlp_width(keys, form)},
                 {"num_key_value_heads", kv_heads_of(keys, heads)},
                 {"head_dim", head_size},
                 {"rms_norm_eps", keys.required("attention.layer_norm_rms_epsilon", &Keys::real)},
                 {"rope_parameters", rope_of(keys, context)}});
  if (form.read_own_keys != nullptr) form.read_own_keys(FileLookup(keys, contents), config);
  return config;
}

// The file has Llama 3's scaling only as its result. A frequency is kept, or divided by the whole
// factor, or its share of that falls on a line between the two. So any two pairs of the head that
// lie on that line give the scaling back.
RopeScaling llama3_scaling_of(std::span<const float> divisors, float theta) {
  constexpr float kTolerance = 1e-4f;
  constexpr int64_t kUsualPositions = 8192;
  const int64_t pairs = std::ssize(divisors);
  const std::vector<float> plain = rotary_frequencies(2 * pairs, theta);
  const float factor = divisors.back();
  const auto fits = [&](const RopeScaling& scaling) {
    if (!(scaling.slow_turns > 0 && scaling.slow_turns < scaling.fast_turns)) return false;
    const std::vector<float> scaled = rotary_frequencies(2 * pairs, theta, scaling);
    for (int64_t i = 0; i < pairs; ++i) {
      if (!(std::abs(scaled[i] * divisors[i] - plain[i]) <= kTolerance * plain[i])) return false;
    }
    return true;
  };
  const auto through = [&](int64_t first, int64_t second) {
    const auto share = [&](int64_t i) { return (1 - 1.0 / divisors[i]) / (1 - 1.0 / factor); };
    const double slope = (plain[second] - plain[first]) / (share(second) - share(first));
    const auto turns_at = [&](double wanted) {
      const double frequency = plain[first] + slope * (wanted - share(first));
      return static_cast<float>(frequency * kUsualPositions / (2 * std::numbers::pi));
    };
    return RopeScaling{RopeScaling::Kind::kLlama3, factor, kUsualPositions, turns_at(1),
                       turns_at(0)};
  };
  const int64_t kept = std::ranges::count(divisors, 1.0f);
  if (kept == pairs) return {};
  // Those of Llama 3.1 and 3.2 come back exactly.
  if (const RopeScaling usual = {RopeScaling::Kind::kLlama3, factor, kUsualPositions, 1, 4};
      fits(usual)) {
    return usual;
  }
  const int64_t divided = std::ranges::count_if(
      divisors, [&](float divisor) { return divisor >= factor * (1 - kTolerance); });
  const int64_t last_blended = pairs - divided - 1;
  for (const auto& [first, second] :
       {std::pair(kept, last_blended), {kept - 1, kept}, {last_blended, last_blended + 1}}) {
    if (first >= 0 && first < second && second < pairs && fits(through(first, second)))
      return through(first, second);
  }
  fail(ErrorCode::kUnsupported, "{} holds another scaling than Llama 3's", gguf::kRopeDivisorsName);
}

void apply_rope_mask(const std::vector<float>& divisors, ModelSpec& spec) {
  const auto turning = std::ranges::find_if(divisors, [](float divisor) { return divisor != 1; });
  if (turning == divisors.begin() || !std::all_of(turning, divisors.end(), [](float divisor) {
        return divisor >= gguf::kStillDivisor;
      }))
    fail(ErrorCode::kUnsupported, "{} holds another scaling than the proportional one",
         gguf::kRopeDivisorsName);
  for (AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    if (attention->rope && attention->window == 0 && turning != divisors.end())
      attention->rope->scaling.turning_pairs = turning - divisors.begin();
  }
}

void apply_rope_divisors(const gguf::Contents& contents, Keys& keys, ModelSpec& spec) {
  const std::optional<runtime::RopeSpec> rope = spec.main_rope();
  const auto divisors = [&](const char* name) {
    if (!rope || rope->scaling.kind != RopeScaling::Kind::kNone)
      fail(ErrorCode::kUnsupported, "{} is supported only with plain RoPE", name);
    const Shape shape = {rope->rotated(spec.main_attention().head_size) / 2};
    const auto found = contents.tensors.find(name);
    if (found == contents.tensors.end() || found->second.bytes.dtype() != DType::kF32 ||
        found->second.bytes.shape() != shape)
      fail(ErrorCode::kCorrupt, "{} should be F32 {}", name, to_string(shape));
    const std::span<const float> values = found->second.bytes.values();
    return std::vector(values.begin(), values.end());
  };
  const auto has = [&](const char* name) { return contents.tensors.contains(name); };
  const bool is_long = has(gguf::kLongDivisorsName) || has(gguf::kShortDivisorsName);
  const runtime::GgufForm& form = runtime::interchange_of(spec.family).gguf;
  if (form.masks_rope_pairs && !is_long)
    return apply_rope_mask(divisors(gguf::kRopeDivisorsName), spec);
  if (!is_long && !has(gguf::kRopeDivisorsName)) return;
  if (is_long != form.takes_long_rope || form.has_windows)
    fail(ErrorCode::kUnsupported, "its divisors of RoPE are not supported for {}",
         form.architecture);
  RopeScaling scaling;
  if (is_long) {
    scaling = {.kind = RopeScaling::Kind::kLong,
               .original_positions = keys.size("rope.scaling.original_context_length"),
               .attention_factor = keys.real("rope.scaling.attn_factor").value_or(1),
               .short_divisors = divisors(gguf::kShortDivisorsName),
               .long_divisors = divisors(gguf::kLongDivisorsName)};
  } else {
    const std::vector<float> listed = divisors(gguf::kRopeDivisorsName);
    const runtime::RopeSpec& plain = rope.value();
    require(plain.scaling.growth == 0, "{} does not go with a temperature_scale",
            gguf::kRopeDivisorsName);
    scaling = llama3_scaling_of(listed, plain.theta);
  }
  for (AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    if (attention->rope) attention->rope->scaling = scaling;
  }
}

// No key says which layers have biases.
void find_biases(const gguf::Contents& contents, ModelSpec& spec) {
  const auto has = [&](const char* layer) {
    return contents.tensors.contains(format("blk.0.{}.bias", layer));
  };
  for (AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    attention->qkv_bias = has("attn_q") || has("attn_qkv");
    attention->output_bias = has("attn_output");
  }
  for (runtime::MlpSpec* mlp : spec.mixers<runtime::MlpSpec>()) mlp->bias = has("ffn_up");
}

}  // namespace

ModelSpec spec_of_gguf(const gguf::Contents& contents, std::vector<std::string>& notes) {
  const std::string family = family_of(contents.metadata);
  const auto embedding = contents.tensors.find("token_embd.weight");
  if (embedding == contents.tensors.end())
    fail(ErrorCode::kCorrupt, "tensor token_embd.weight is missing");
  Keys keys(contents.metadata, std::string(runtime::interchange_of(family).gguf.architecture));
  ModelSpec spec =
      runtime::spec_of_config(config_of(family, embedding->second.shape[0], contents, keys));
  find_biases(contents, spec);
  apply_rope_divisors(contents, keys, spec);
  spec.check();
  if (const std::string unused = keys.unused(); !unused.empty())
    notes.push_back(format("These of its keys are not read: {:.400}.", unused));
  return spec;
}

}  // namespace ingot::importing
