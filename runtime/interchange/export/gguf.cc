#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "core/io/json.h"
#include "runtime/interchange/export/architecture.h"
#include "runtime/interchange/export/export.h"
#include "runtime/interchange/export/gguf_encoder.h"
#include "runtime/interchange/export/gguf_tensors.h"
#include "runtime/interchange/export/gguf_tokenizer.h"
#include "runtime/model/health.h"

namespace ingot::exporting {
namespace {

using runtime::AttentionSpec;
using runtime::ModelSpec;

constexpr int64_t kQuantizationVersion = 2;
constexpr float kYarnFastTurns = 32;
constexpr float kYarnSlowTurns = 1;

// A config.json can ask for each of these, but llama.cpp's graph would go on without it.
void check_graph(const ModelSpec& spec, const runtime::GgufForm& form, Notes& notes) {
  const Activation activation = spec.mixers<runtime::MlpSpec>().front()->activation;
  if (spec.encoder && activation == Activation::kGelu && form.activation == Activation::kGeluTanh) {
    notes.add("Activations will differ a little: llama.cpp approximates GELU with tanh");
  } else if (activation != form.activation) {
    form.refuse(activation == Activation::kSilu   ? "SiLU"
                : activation == Activation::kGelu ? "exact GELU"
                                                  : "GELU");
  }
  const RopeScaling scaling = spec.main_rope().value_or(runtime::RopeSpec()).scaling;
  if (scaling.kind == RopeScaling::Kind::kYarn &&
      (scaling.fast_turns != kYarnFastTurns || scaling.slow_turns != kYarnSlowTurns))
    form.refuse("key for YaRN's betas, and takes 32 and 1");
  if (scaling.kind == RopeScaling::Kind::kLlama3 && !form.takes_llama3_rope)
    form.refuse("llama3 RoPE scaling");
}

void describe_rope(const runtime::RopeSpec& rope, int64_t head_size, const std::string& prefix,
                   runtime::GgufForm::Numbers& numbers, GgufMetadata& metadata) {
  metadata.set_count(prefix + "dimension_count", rope.rotated(head_size));
  metadata.set_real(prefix + "freq_base", rope.theta);
  const RopeScaling& scaling = rope.scaling;
  if (scaling.kind == RopeScaling::Kind::kLong)
    metadata.set_real(prefix + "scaling.attn_factor", scaling.attention_factor);
  const bool is_yarn = scaling.kind == RopeScaling::Kind::kYarn;
  if (!is_yarn && scaling.kind != RopeScaling::Kind::kLinear) return;
  metadata.set_text(prefix + "scaling.type", is_yarn ? "yarn" : "linear");
  metadata.set_real(prefix + "scaling.factor", scaling.factor);
  if (!is_yarn) return;
  // The family may need it too, and a key must not come twice.
  numbers["rope.scaling.original_context_length"] = scaling.original_positions;
  // llama.cpp multiplies this by YaRN's usual factor.
  const auto usual = static_cast<float>(1 + 0.1 * std::log(static_cast<double>(scaling.factor)));
  metadata.set_real(prefix + "scaling.attn_factor", scaling.attention_factor / usual);
}

// Most of llama.cpp's graphs have no sliding window, so they are exact only within it.
int64_t exact_context(const ModelSpec& spec) {
  int64_t context = spec.max_positions;
  if (gguf_form_of(spec).has_windows) return context;
  for (const AttentionSpec* attention : spec.mixers<AttentionSpec>())
    context = attention->window > 0 ? std::min(context, attention->window) : context;
  return context;
}

void describe_graph(const ModelSpec& spec, GgufMetadata& metadata, Notes& notes) {
  const runtime::GgufForm& form = gguf_form_of(spec);
  check_graph(spec, form, notes);
  // Where other blocks have other sizes, the family has keys for those.
  const AttentionSpec& attention = spec.main_attention();
  const std::string name(form.architecture);
  metadata.set_text("general.architecture", name);
  metadata.set_count(name + ".vocab_size", spec.vocabulary);
  metadata.set_count(name + ".context_length", exact_context(spec));
  metadata.set_count(name + ".embedding_length", spec.width);
  metadata.set_count(name + ".block_count", spec.layers());
  metadata.set_count(name + ".attention.head_count", attention.heads);
  metadata.set_count(name + ".attention.key_length", attention.head_size);
  metadata.set_count(name + ".attention.value_length", attention.head_size);
  metadata.set_real(name + (spec.norm == NormKind::kRms ? ".attention.layer_norm_rms_epsilon"
                                                        : ".attention.layer_norm_epsilon"),
                    spec.norm_epsilon);
  runtime::GgufForm::Numbers numbers;
  if (form.own_keys != nullptr) numbers = form.own_keys(spec);
  numbers.emplace("feed_forward_length", spec.mixers<runtime::MlpSpec>().front()->width);
  numbers.emplace("attention.head_count_kv", attention.kv_heads);
  const std::optional<runtime::RopeSpec> rope = spec.main_rope();
  if (rope) describe_rope(*rope, attention.head_size, name + ".rope.", numbers, metadata);
  for (const auto& [key, value] : numbers) {
    const std::string whole_key = format("{}.{}", name, key);
    if (const auto* real = std::get_if<float>(&value)) metadata.set_real(whole_key, *real);
    if (const auto* count = std::get_if<int64_t>(&value)) metadata.set_count(whole_key, *count);
    if (const auto* list = std::get_if<std::vector<int32_t>>(&value))
      metadata.set_list(whole_key, *list);
    if (const auto* flags = std::get_if<std::vector<bool>>(&value))
      metadata.set_list(whole_key, *flags);
  }
  if (rope && rope->scaling.longest_short() < exact_context(spec)) {
    notes.add(format(
        "With a context above {} tokens, llama.cpp takes RoPE's long factors even for a short text",
        rope->scaling.longest_short()));
  }
  if (exact_context(spec) < spec.max_positions) {
    notes.add(format("The context length is {}, not {}: llama.cpp's {} has no sliding window",
                     exact_context(spec), spec.max_positions, name));
  }
}

void describe_sampling(const runtime::ModelInfo& info, GgufMetadata& metadata, Notes& notes) {
  const runtime::GenerationDefaults& defaults = info.generation;
  // llama.cpp would apply the temperature last, and penalize only the last 64 tokens.
  metadata.set_text("general.sampling.sequence", "penalties;temperature;top_k;top_p;min_p;typ_p");
  metadata.set_integer("general.sampling.penalty_last_n",
                       static_cast<int32_t>(exact_context(info.spec)));
  const Sampling& sampling = defaults.sampling;
  metadata.set_real("general.sampling.temp", sampling.temperature);
  metadata.set_integer("general.sampling.top_k",
                       static_cast<int32_t>(std::min<int64_t>(sampling.top_k, INT32_MAX)));
  metadata.set_real("general.sampling.top_p", sampling.top_p);
  metadata.set_real("general.sampling.min_p", sampling.min_p);
  metadata.set_real("general.sampling.penalty_repeat", sampling.repetition_penalty);

  const auto note = [&](std::string_view name, const std::string& value) {
    notes.add(format("GGUF has no setting for {} = {:.80}, so llama.cpp will write other tokens",
                     name, value));
  };
  if (sampling.typical_p < 1) note("typical_p", format("{}", sampling.typical_p));
  if (sampling.epsilon_cutoff > 0) note("epsilon_cutoff", format("{}", sampling.epsilon_cutoff));
  if (sampling.eta_cutoff > 0) note("eta_cutoff", format("{}", sampling.eta_cutoff));
  if (defaults.rules_json.empty()) return;
  const Json rules = parse_json_object(defaults.rules_json);
  for (const auto& [name, value] : rules.items()) note(name, value.dump());
}

// That of the type which most weights of the blocks have. llama.cpp calls a model of Q3_K, Q4_K or
// Q5_K small, or medium if some matrices are wider, which is the next number.
int32_t file_type_of(const std::vector<GgufTensor>& tensors) {
  std::map<const gguf::Type*, int64_t> weights;
  for (const GgufTensor& tensor : tensors) {
    if (tensor.shape.size() == 2 && tensor.name.starts_with("blk."))
      weights[tensor.type] += tensor.shape[0] * tensor.shape[1];
  }
  const gguf::Type& usual =
      *std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; })->first;
  const bool has_sizes = usual.name == "Q3_K" || usual.name == "Q4_K" || usual.name == "Q5_K";
  const bool is_medium = has_sizes && std::ranges::any_of(weights, [&](const auto& entry) {
                           return entry.first->bytes_of(usual.block_values) > usual.block_bytes;
                         });
  return usual.file_type + (is_medium ? 1 : 0);
}

// All but the tensors' bytes. It reads no values.
struct Layout {
  explicit Layout(const runtime::ModelData& model) {
    model.check();
    describe_graph(model.info.spec, metadata, notes);

    if (const ModelSpec& spec = model.info.spec; spec.encoder)
      describe_encoder_head(spec, gguf_form_of(spec), metadata, notes);
    tensors = gguf_tensors(model, notes);
    note_kv_cache(model.info, notes);
    metadata.set_count("general.file_type", file_type_of(tensors));

    metadata.set_count("general.quantization_version", kQuantizationVersion);
    if (!model.info.spec.encoder) describe_sampling(model.info, metadata, notes);
    describe_tokenizer(model.info, metadata, notes);
  }

  Notes notes;
  GgufMetadata metadata;
  std::vector<GgufTensor> tensors;
};

Layout checked_layout(const runtime::ModelData& model) {
  Layout layout(model);
  if (!runtime::fits_f16_cache(model)) {
    fail(ErrorCode::kUnsupported,
         "this model's keys or values can overflow llama.cpp's f16 KV cache; compressed-tensors "
         "takes it");
  }
  check_gguf_values(model, layout.notes);
  return layout;
}

}  // namespace

void check_gguf(const runtime::ModelData& model) { checked_layout(model); }

int64_t gguf_size(const runtime::ModelData& model) {
  const Layout layout(model);
  return gguf_file_size(layout.metadata, layout.tensors);
}

std::optional<int64_t> gguf_matrix_bytes(const QuantSpec& grid, int64_t rows, int64_t columns) {
  const gguf::Type* type = gguf::type_like(grid);
  if (type == nullptr || columns % type->block_values != 0) return std::nullopt;
  const QuantSpec own = type->grid.value_or(QuantSpec());
  if (grid.group_size != own.group_size || grid.scale_type != own.scale_type) return std::nullopt;
  return padded_bytes(*type, {rows, columns});
}

Exported write_gguf(const std::filesystem::path& file, const runtime::ModelData& model,
                    const Progress& progress) {
  runtime::check_values(model);
  const Layout layout = checked_layout(model);
  return {write_gguf_file(file, layout.metadata, layout.tensors, progress), layout.notes.lines()};
}

}  // namespace ingot::exporting
