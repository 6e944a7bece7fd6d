#include "ptq/memory_estimate.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/error.h"
#include "ptq/curvature.h"
#include "ptq/taped_model.h"

namespace ingot::ptq {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
constexpr int64_t kCodeBytes = 24 * kMebibyte;  // The pages of the program and its libraries.
// With text, oneDNN's and Eigen's code runs too, and each thread has their packing buffers.
constexpr int64_t kCalibrationCodeBytes = 12 * kMebibyte;
constexpr int64_t kBytesPerThread = 4 * kMebibyte;
constexpr int64_t kHistogramBytes = 10240;
// For each byte of tokenizer.json: what parsing it takes, and what then stays.
constexpr int64_t kParsingBytes = 32;
constexpr int64_t kTokenizerBytes = 10;
// Small results lie between freed working buffers, so that malloc holds up to this much more.
constexpr int64_t kMostFragmentedBytes = 32 * kMebibyte;

int64_t stored_bytes(const std::optional<QuantSpec>& grid, const Weight& weight) {
  return grid ? PackedMatrix::bytes_for(*grid, weight.rows(), weight.columns())
              : weight.byte_size();
}

}  // namespace

bool needs_curvature(const runtime::ModelData& model, const Plan& plan) {
  return plan.method->weighs_tokens && has_gradients(model.info.spec);
}

runtime::StageCosts stage_costs(const runtime::ModelData& model, const Plan& plan) {
  const runtime::ModelSpec& spec = model.info.spec;
  runtime::StageCosts costs = {};
  for (const runtime::LayerSpec& layer : runtime::layers_of(spec)) {
    const auto planned = plan.layers.find(layer.name);
    if (planned == plan.layers.end()) continue;
    const auto bytes = static_cast<double>(
        stored_bytes(planned->second.weights, model.parameters.at(layer.weight_name)));
    using enum runtime::LayerKind;
    if (layer.kind == kEmbedding || layer.kind == kLayerTable) costs.embedding += bytes;
    if (layer.kind == kLinear) costs.block += bytes / static_cast<double>(spec.layers());
    if (layer.kind == kHead && !plan.has_one_table) costs.head = bytes;
  }
  return costs;
}

namespace {

// What solving the largest group of layers takes, beside its mapped weights.
int64_t working_bytes(const runtime::ModelSpec& spec, const Plan& plan, const CalibrationSize& size,
                      int64_t largest_layer, int threads) {
  constexpr int64_t kFloat = 4;
  const int64_t widest = runtime::graph_of(spec).widest();
  // Plain rounding goes row by row, and GPTQ has a layer's codes and grids. The methods that scale
  // columns try other versions of it.
  const bool has_nvfp4 = std::ranges::any_of(plan.layers, [](const auto& named) {
    return named.second.weights && named.second.weights->scale_type == DType::kE4m3;
  });
  int64_t copies = plan.method != &kRtn || has_nvfp4 ? 1 : 0;
  if (plan.method->needs_observer) copies += 2;
  if (plan.needs_text() && plan.method->needs_observer) copies += 2;
  if (size.windows == 0) return kFloat * copies * largest_layer;
  // A window's activations: up to 4 of the widest values, and 8 as wide as the stream, caches
  // included.
  const int64_t workspaces = size.length * (4 * widest + 8 * spec.width);
  // The widest input's second moment and its Cholesky factor, or those of three layers that read
  // the stream. Each thread rounds 64 rows at a time, in a few forms.
  const int64_t moments = plan.needs_text()
                              ? std::max(2 * widest * widest, 4 * spec.width * spec.width) +
                                    int64_t{256} * threads * widest
                              : 0;
  return kFloat * (workspaces + moments + copies * largest_layer) + kCalibrationCodeBytes +
         std::min(kBytesPerThread, kFloat * largest_layer) * threads;
}

}  // namespace

int64_t memory_needed(const runtime::ModelData& model, const Plan& plan,
                      const CalibrationSize& size, int threads, const runtime::Split* split) {
  const runtime::ModelSpec& spec = model.info.spec;
  const bool channel_histograms = plan.range_rule.reads_histogram() && plan.method->needs_observer;
  const auto observer_bytes = [&](int64_t channels) {
    // An observer keeps 16 bytes of ranges and sums for each channel.
    return 16 * channels + kHistogramBytes * (channel_histograms ? channels : 1);
  };
  int64_t result = 0;
  int64_t block_weights = 0;
  int64_t largest_layer = 0;
  int64_t layer_table = 0;  // As it is mapped, and as it is rounded.
  for (const runtime::LayerSpec& layer : runtime::layers_of(spec)) {
    const Weight& weight = model.parameters.at(layer.weight_name);
    const auto planned = plan.layers.find(layer.name);
    // Saving them makes three more copies.
    if (size.keeps_statistics && layer.multiplies()) result += 4 * observer_bytes(weight.columns());
    if (layer.kind == runtime::LayerKind::kHead && plan.has_one_table) continue;
    if (split == nullptr || split->holds(layer.name)) {
      const Weight own = split == nullptr ? weight : split->own_rows(layer.name, weight);
      result += planned == plan.layers.end() ? 4 * own.dense()->size()
                                             : stored_bytes(planned->second.weights, own);
    }
    if (layer.kind == runtime::LayerKind::kLayerTable)
      layer_table = weight.byte_size() + stored_bytes(planned->second.weights, weight);
    if (layer.kind != runtime::LayerKind::kLinear) continue;
    block_weights += weight.byte_size() / spec.layers();
    largest_layer = std::max(largest_layer, weight.rows() * weight.columns());
  }
  // The streams of every window.
  const int64_t windows =
      ceil_div(size.windows, split == nullptr ? 1 : split->mesh().replicas->size());
  const int64_t streams =
      int64_t{4} * windows * size.length * runtime::graph_of(spec).streams_width();
  // Each of a group's up to three layers has an observer of its input and of its output, and one is
  // new.
  const int64_t observers = 7 * observer_bytes(runtime::graph_of(spec).widest());
  const int64_t gaps = plan.needs_text() ? std::min(result, kMostFragmentedBytes) : 0;
  const int64_t blocks = result + gaps + streams + observers + block_weights +
                         working_bytes(spec, plan, size, largest_layer, threads);
  // Before the blocks, the embedding is read whole: to hash it, and to look up the windows.
  const int64_t embedding = model.parameters.at(runtime::kEmbeddingName + ".weight").byte_size();
  const int64_t tables = streams + embedding + (size.windows > 0 ? embedding : 0) + layer_table;
  const int64_t tokens = size.windows * size.length;
  const bool weighs = size.windows > 0 && (size.measures_costs || needs_curvature(model, plan));
  const int64_t token_weights = weighs ? 4 * tokens * std::ssize(plan.layers) : 0;
  const int64_t gradients = weighs ? curvature_memory(model, size.length, tokens,
                                                      size.measures_costs, size.recomputes_blocks) +
                                         kCalibrationCodeBytes + kBytesPerThread * threads
                                   : 0;
  return base_memory(model) + std::max({blocks + token_weights, tables + token_weights, gradients,
                                        parsing_memory(model)});
}

int64_t parsing_memory(const runtime::ModelData& model) {
  return kParsingBytes * std::ssize(model.info.tokenizer_json);
}

int64_t base_memory(const runtime::ModelData& model) {
  int64_t bytes = kCodeBytes + kTokenizerBytes * std::ssize(model.info.tokenizer_json);
  for (const auto& [name, weight] : model.parameters)
    bytes += weight.dense()->is_mapped() ? 0 : weight.byte_size();
  return bytes;
}

int64_t writing_memory(const runtime::ModelData& model, const CalibrationSize& size, int threads) {
  const runtime::ModelSpec& spec = model.info.spec;
  // A token leaves keys and values in f16, and its final state in f32.
  const runtime::Graph graph = runtime::graph_of(spec);
  const int64_t bytes_per_token = 2 * graph.cached_per_token() + 4 * spec.width;
  const int64_t sequences = std::min<int64_t>(size.windows, 32);  // As many as are written at once.
  return base_memory(model) + kBytesPerThread * threads + model.byte_size() +
         sequences * (size.length * bytes_per_token + 4 * (spec.vocabulary + graph.state_floats()));
}

int64_t scoring_memory(const runtime::ModelData& model, int64_t length) {
  const runtime::ModelSpec& spec = model.info.spec;
  // Each has logits, and a cache that is counted in f32, with a snapshot of its states. An
  // encoder has a whole text's activations instead.
  const runtime::Graph graph = runtime::graph_of(spec);
  return int64_t{2} * 4 *
         (length * ((graph.has_logits() ? spec.vocabulary : 4 * graph.widest()) +
                    graph.cached_per_token()) +
          2 * graph.state_floats());
}

int64_t result_bytes(const runtime::ModelData& model, const Plan& plan) {
  int64_t bytes = 0;
  for (const auto& [name, weight] : model.parameters) {
    const auto planned = plan.layers.find(name.substr(0, name.rfind(".weight")));
    bytes += planned == plan.layers.end() ? 4 * weight.dense()->size()
                                          : stored_bytes(planned->second.weights, weight);
  }
  if (!plan.unties_head) return bytes;
  return bytes + stored_bytes(plan.layers.at(runtime::kHeadName).weights,
                              model.parameters.at(runtime::kEmbeddingName + ".weight"));
}

}  // namespace ingot::ptq
