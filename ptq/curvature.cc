#include "ptq/curvature.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

#include "core/autograd/ops.h"
#include "core/error.h"
#include "core/quant/quantizer.h"
#include "core/random.h"
#include "ptq/methods/eigen_views.h"
#include "ptq/methods/input_factor.h"
#include "ptq/methods/method.h"
#include "ptq/random_gradient.h"
#include "ptq/taped_model.h"

namespace ingot::ptq {
namespace {

using runtime::kEmbeddingName;
using runtime::kHeadName;

constexpr float kLeastWeight = 0.5f;
// How much GPTQ can make up for is measured on this many of a layer's busiest inputs, since the
// moments of all layers' whole inputs would be larger than the model.
constexpr int64_t kSampledInputs = 384;
// With more activations than this, each block is run again in the backward pass.
constexpr int64_t kMostKeptBytes = int64_t{5} << 29;

Tensor zeros(const Shape& shape) { return Tensor::zeros(DType::kF32, shape); }

// The sums for one layer. All are on the host.
struct Tally {
  Tensor tokens;   // |g|^2 for each.
  Tensor rows;     // The sum of g^2 for each output.
  Tensor columns;  // The sum of |g|^2 x^2 for each input.
  std::vector<int64_t> sampled;
  Tensor moment;  // The sum of |g|^2 x x', over the sampled inputs.
  Tensor inputs;  // For each input grid: the sum of (an input's gradient times its error)^2.
};

// What the probes of a model write to.
struct Tallies {
  std::span<const QuantSpec> input_grids;
  std::map<std::string, Tally> layers;
  int64_t first_token = 0;  // Of the group that is being run.
  // The embedding's output for that group, which collects its gradient.
  Variable embedded;
  Variable layer_rows;  // Likewise of the layers' table, if its costs are measured.
};

std::vector<int64_t> busiest_inputs(const Tensor& inputs, int64_t count) {
  const Channels squares = view(inputs).array().square().colwise().sum();
  std::vector<int64_t> order(inputs.columns());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return squares[i]; });
  order.resize(count);
  std::ranges::sort(order);
  return order;
}

// A frozen layer that tallies what passes through it.
class LinearProbe final : public Linear {
 public:
  LinearProbe(const Linear& layer, Tally& tally, const Tallies& all)
      : Linear(layer.weight(), layer.bias()), tally_(tally), all_(all) {}

  Variable forward(Tape& tape, const Variable& input) override {
    const Tensor x = tally_.moment ? input.value().on_host() : Tensor();
    if (x && tally_.sampled.empty()) tally_.sampled = busiest_inputs(x, tally_.moment.rows());
    // The backward pass is done with the weight's pages when it comes to this.
    const Variable passed =
        tape.record(input.value(), {input},
                    [this, x, input = input.without_value()](Tape& on, Tensor gradient) {
                      weight().value().release_pages();
                      if (tally_.inputs)
                        add_rounding(x, gradient.on_host(), on.backend().forward().threads());
                      on.accumulate(input, std::move(gradient));
                    });
    const Variable output =
        ops::quantized_linear(tape, passed, weight(), bias(), weight().value(), std::nullopt);
    weight().value().release_pages();
    return tape.record(output.value(), {output},
                       [this, x, output = output.without_value()](Tape& on, Tensor gradient) {
                         add(on.backend(), x, gradient.on_host());
                         on.accumulate(output, std::move(gradient));
                       });
  }

 private:
  void add(TrainingBackend& backend, const Tensor& x, const Tensor& gradient) {
    Eigen::Map<Eigen::VectorXf> weights(tally_.tokens.data() + all_.first_token, gradient.rows());
    Tensor sampled = x ? Tensor::empty(DType::kF32, {x.rows(), tally_.moment.rows()}) : Tensor();
    backend.forward().threads().for_ranges(
        gradient.rows(), gradient.columns(), [&](int64_t begin, int64_t end) {
          for (int64_t token = begin; token < end; ++token) {
            weights[token] = view(gradient).row(token).squaredNorm();
            if (x)
              view(sampled).row(token) = view(x)(token, tally_.sampled) * std::sqrt(weights[token]);
          }
        });
    if (x) backend.add_second_moment(sampled, tally_.moment);
    for (int64_t token = 0; tally_.rows && token < gradient.rows(); ++token) {
      view(tally_.rows) += view(gradient).row(token).cwiseAbs2();
      view(tally_.columns) += weights[token] * view(x).row(token).cwiseAbs2();
    }
  }

  // `gradient` is at the input. The errors of different inputs are taken to be independent.
  void add_rounding(const Tensor& x, const Tensor& gradient, ThreadPool& threads) {
    Tensor costs = zeros({x.rows(), tally_.inputs.size()});
    threads.for_ranges(x.rows(), x.columns(), [&](int64_t begin, int64_t end) {
      Eigen::RowVectorXf rounded(x.columns());
      for (int64_t token = begin; token < end; ++token) {
        for (int64_t i = 0; i < costs.columns(); ++i) {
          const QuantSpec& grid = all_.input_grids[i];
          if (x.columns() % grid.group_size != 0) continue;
          fake_quantize_row(grid, x.row(token), x.columns(), rounded.data());
          costs.row(token)[i] =
              (rounded - view(x).row(token)).cwiseProduct(view(gradient).row(token)).squaredNorm();
        }
      }
    });
    view(tally_.inputs) += view(costs).colwise().sum();
  }

  Tally& tally_;
  const Tallies& all_;
};

class EmbeddingProbe final : public Embedding {
 public:
  EmbeddingProbe(const Embedding& layer, Tallies& tallies)
      : Embedding(layer.weight()), tallies_(tallies) {}

  Variable forward(Tape& tape, std::span<const int32_t> ids) override {
    tallies_.embedded = Variable(Embedding::forward(tape, ids).value(), true);
    weight().value().release_pages();
    return tallies_.embedded;
  }

 private:
  Tallies& tallies_;
};

class ProbeSetter final : public ModuleVisitor {
 public:
  ProbeSetter(Tallies& tallies, int64_t tokens, bool measures_costs)
      : tallies_(tallies), tokens_(tokens), measures_costs_(measures_costs) {}

  void linear(const std::string& name, std::unique_ptr<Linear>& layer) override {
    layer =
        std::make_unique<LinearProbe>(*layer, tally_for(name, layer->weight().value()), tallies_);
  }
  void embedding(const std::string& name, std::unique_ptr<Embedding>& layer) override {
    tally_for(name, layer->weight().value());
    layer = std::make_unique<EmbeddingProbe>(*layer, tallies_);
  }

 private:
  Tally& tally_for(const std::string& name, const Tensor& weight) {
    Tally& tally = tallies_.layers[name] = {.tokens = zeros({tokens_})};
    const bool is_table = name == kEmbeddingName || name == kHeadName;
    const int64_t sampled =
        is_table ? weight.columns() : std::min(kSampledInputs, weight.columns());
    if (is_table || measures_costs_) tally.moment = zeros({sampled, sampled});
    if (measures_costs_) {
      tally.rows = zeros({1, weight.rows()});
      tally.columns = zeros({1, weight.columns()});
      if (!tallies_.input_grids.empty())
        tally.inputs = zeros({1, std::ssize(tallies_.input_grids)});
    }
    if (sampled == weight.columns()) {
      tally.sampled.resize(sampled);
      std::iota(tally.sampled.begin(), tally.sampled.end(), 0);
    }
    return tally;
  }

  Tallies& tallies_;
  int64_t tokens_;
  bool measures_costs_;
};

// An error in a row of a table is itself the change in its output.
void add_rows(const Tensor& gradient, std::span<const int32_t> tokens, Tally& tally) {
  for (int64_t i = 0; tally.rows && i < gradient.rows(); ++i) {
    tally.rows.data()[tokens[i]] += view(gradient).row(i).squaredNorm();
    view(tally.columns) += view(gradient).row(i).cwiseAbs2();
  }
}

// If the model has one. It is too wide for a moment, and so is rounded without GPTQ.
void tally_layer_table(TapedModel& model, int64_t tokens, const CurvatureOptions& options,
                       Tallies& tallies) {
  const auto table = model.constants().find(runtime::kLayerTableName + ".weight");
  if (table == model.constants().end()) return;
  Tally& tally = tallies.layers[runtime::kLayerTableName] = {.tokens = zeros({tokens})};
  if (!options.measures_costs) return;
  tally.rows = zeros({1, table->second.rows()});
  tally.columns = zeros({1, table->second.columns()});
  if (!options.input_grids.empty()) tally.inputs = zeros({1, std::ssize(options.input_grids)});
  model.watch_layer_table(&tallies.layer_rows);
}

Variable logits_of(TapedModel& model, const runtime::ModelInfo& info, const WindowGroup& group,
                   Tape& tape) {
  return info.spec.encoder
             ? model
                   .encode(tape, info,
                           {.tokens = group.tokens, .types = group.types, .lengths = group.lengths})
                   .logits
             : model.logits(tape, info, group.tokens, group.lengths);
}

void add_group(TapedModel& model, const runtime::ModelInfo& info, const WindowGroup& group,
               Random random, Tape& tape, Tallies& tallies) {
  TrainingBackend& backend = tape.backend();
  Variable logits = logits_of(model, info, group, tape);
  // An encoder's last operation may need its result for its own gradient.
  Tensor gradient = info.spec.encoder ? logits.value().clone() : logits.value().on_host();
  to_random_gradient(info.spec, gradient, random, backend.forward().threads());
  gradient = gradient.on(backend.forward().device());
  tape.backward_from(std::move(logits), std::move(gradient));

  const Tensor embedded = std::exchange(tallies.embedded, {}).gradient().on_host();
  Tally& tally = tallies.layers.at(kEmbeddingName);
  backend.add_second_moment(embedded, tally.moment);
  add_rows(embedded, group.tokens, tally);
  if (const Variable rows = std::exchange(tallies.layer_rows, {}))
    add_rows(rows.gradient().on_host(), group.tokens, tallies.layers.at(runtime::kLayerTableName));
}

// Its rows come to count by the share of the whole cost that each of the two has.
void merge_head(Tally& head, Tally& embedding) {
  view(embedding.moment) += view(head.moment);
  if (!head.rows) return;
  for (Tally* tally : {&head, &embedding})
    view(tally->rows) *= view(tally->columns).sum() / std::max(view(tally->rows).sum(), 1e-30f);
  view(embedding.rows) += view(head.rows);
  view(embedding.columns) += view(head.columns);
  embedding.inputs = head.inputs;
}

std::vector<float> token_weights(const Tensor& squares) {
  const std::span<const float> all = squares.values();
  const double mean =
      std::accumulate(all.begin(), all.end(), 0.0) / static_cast<double>(all.size());
  std::vector<float> weights(all.size());
  // Where nothing depends on the layer, the tokens count alike.
  std::ranges::transform(all, weights.begin(), [=](float square) {
    return kLeastWeight + (mean > 0 ? static_cast<float>(square / mean) : 0);
  });
  return weights;
}

// The inputs that were not sampled keep the share of their cost that the quieter half of the
// sampled ones do.
void discount_feedback(const Tally& tally, int64_t tokens, std::vector<float>& costs,
                       ThreadPool& threads) {
  const InputFactor factor(tally.moment, tokens, 1, threads);
  const std::vector<float> importance = factor.importance();
  double kept = 0;
  double whole = 0;
  for (const int64_t i : std::span(factor.order()).first((importance.size() + 1) / 2)) {
    kept += importance[i];
    whole += tally.moment.row(i)[i];
  }
  for (float& cost : costs) cost *= whole > 0 ? static_cast<float>(kept / whole) : 1;
  for (size_t i = 0; whole > 0 && i < importance.size(); ++i)
    costs[tally.sampled[i]] = importance[i];
}

std::vector<float> column_costs(const Tally& tally, int64_t tokens, ThreadPool& threads) {
  std::vector<float> costs(tally.columns.values().begin(), tally.columns.values().end());
  if (tally.moment) discount_feedback(tally, tokens, costs, threads);
  for (float& cost : costs) cost /= static_cast<float>(2 * tokens);
  return costs;
}

MatrixCurvature summary_of(const std::string& name, Tally& tally, ThreadPool& threads) {
  for (const Tensor& sums : {tally.tokens, tally.moment}) {
    if (sums && !std::isfinite(largest_magnitude(sums.values())))
      fail(ErrorCode::kNumeric, "the gradient of {} holds a NaN or an infinity", name);
  }
  if (tally.moment) make_symmetric(tally.moment);
  MatrixCurvature result;
  if (name == kEmbeddingName || name == kHeadName) {
    result.moment = tally.moment;
  } else {
    result.token_weights = token_weights(tally.tokens);
  }
  if (!tally.rows) return result;
  // The constant gives each row a share even if none has a gradient.
  view(tally.rows).array() += 1e-30f;
  view(tally.rows) /= view(tally.rows).sum();
  result.rows.assign(tally.rows.values().begin(), tally.rows.values().end());
  result.columns = column_costs(tally, tally.tokens.size(), threads);
  for (int64_t i = 0; tally.inputs && i < tally.inputs.size(); ++i)
    result.inputs.push_back(tally.inputs.data()[i] / static_cast<float>(2 * tally.tokens.size()));
  return result;
}

// What the backward pass needs of one token in all the blocks: the inputs of each operation but
// the linear layers, and theirs too if costs are measured.
int64_t kept_floats(const runtime::Graph& graph, bool measures_costs) {
  namespace op = runtime::op;
  int64_t floats = 0;
  for (const runtime::Segment& segment : graph.segments) {
    std::vector<bool> is_kept(segment.nodes.size());
    for (const runtime::Node& node : segment.nodes) {
      const bool keeps = node.keeps_inputs() || node.is<op::Activate>() ||
                         (measures_costs && node.is<op::Linear>());
      for (const int input : node.inputs) is_kept[input] = is_kept[input] || keeps;
    }
    for (size_t i = 0; i < is_kept.size(); ++i) floats += is_kept[i] ? segment.nodes[i].width : 0;
  }
  return floats;
}

bool recomputes(const runtime::Graph& graph, int64_t length, bool measures_costs) {
  return 4 * length * kept_floats(graph, measures_costs) > kMostKeptBytes;
}

}  // namespace

Curvature measure_curvature(const runtime::ModelData& model, const CurvatureOptions& options,
                            TrainingBackend& backend, const Mesh& mesh) {
  Communicator& ranks = *mesh.all;
  int64_t tokens = 0;
  int64_t longest = 0;
  for (const WindowGroup& group : options.groups) {
    tokens += std::ssize(group.tokens);
    longest = std::max(longest, std::ssize(group.tokens));
  }
  TapedModel taped(model, /*freezes_matrices=*/true);
  // A model that is split may not fit one device, which then takes a layer at a time.
  if (!mesh.splits_model()) taped.move_to(backend.forward().device());
  taped.recompute_blocks(options.recomputes_blocks || recomputes(runtime::graph_of(model.info.spec),
                                                                 longest, options.measures_costs));
  Tallies tallies = {options.input_grids};
  ProbeSetter setter(tallies, tokens, options.measures_costs);
  taped.visit(setter);
  tally_layer_table(taped, tokens, options, tallies);
  const std::shared_ptr<TrainingBackend> borrowed(std::shared_ptr<void>(), &backend);
  if (options.measures_costs && ranks.rank() != 0) {
    // The first group decides which inputs are sampled.
    Tape tape(borrowed, Tape::Mode::kForwardOnly);
    tape.set_quantizing(false);
    logits_of(taped, model.info, options.groups.front(), tape);
  }
  {
    Tape tape(borrowed);
    tape.set_quantizing(false);
    for (int64_t i = 0; const WindowGroup& group : options.groups) {
      if (options.progress) options.progress(i, std::ssize(options.groups));
      if (i % ranks.size() == ranks.rank())
        add_group(taped, model.info, group, Random(i), tape, tallies);
      tallies.first_token += std::ssize(group.tokens);
      ++i;
    }
  }
  for (auto& [name, tally] : tallies.layers) {
    for (const Tensor& sums :
         {tally.tokens, tally.rows, tally.columns, tally.moment, tally.inputs}) {
      if (sums) ranks.all_reduce(sums);
    }
  }
  if (options.has_one_table) {
    merge_head(tallies.layers.at(kHeadName), tallies.layers.at(kEmbeddingName));
    tallies.layers.erase(kHeadName);
  }
  Curvature curvature;
  for (auto& [name, tally] : tallies.layers)
    curvature[name] = summary_of(name, tally, backend.forward().threads());
  if (options.progress) options.progress(std::ssize(options.groups), std::ssize(options.groups));
  return curvature;
}

int64_t curvature_memory(const runtime::ModelData& model, int64_t length, int64_t tokens,
                         bool measures_costs, bool recomputes_blocks) {
  const runtime::ModelSpec& spec = model.info.spec;
  const runtime::Graph graph = runtime::graph_of(spec);
  int64_t kept = kept_floats(graph, measures_costs);
  if (recomputes_blocks || recomputes(graph, length, measures_costs))
    kept = kept / spec.layers() + spec.layers() * spec.width;
  kept += kept / 4;  // Freed buffers of other sizes wait in the pool.
  int64_t tallies = 2 * spec.width * spec.width;
  int64_t largest_matrix = 0;
  for (const runtime::LayerSpec& layer : graph.layers) {
    if (!layer.multiplies()) continue;
    const int64_t sampled = std::min(kSampledInputs, layer.shape[1]);
    tallies += 2 * tokens + (measures_costs ? sampled * sampled : 0);
    largest_matrix = std::max(largest_matrix, layer.shape[0] * layer.shape[1]);
  }
  // A matrix is in memory as it is stored and in f32, while its gradient is computed.
  const int64_t stored_size =
      size_of(model.parameters.at(kEmbeddingName + ".weight").dense()->dtype());
  const int64_t logits = graph.has_logits() ? (spec.logit_cap != 0 ? 3 : 1) * spec.vocabulary : 0;
  return 4 * (length * (kept + logits + 6 * graph.widest()) + tallies) +
         (4 + stored_size) * largest_matrix;
}

}  // namespace ingot::ptq
