#include "runtime/split.h"

#include <algorithm>
#include <utility>

#include "core/cluster/exchange.h"
#include "core/error.h"
#include "core/quant/rows.h"

namespace ingot::runtime {
namespace {

// A pass reads only a few rows of the embedding.
StageCosts bytes_read(const ModelData& model) {
  StageCosts costs = {};
  for (const LayerSpec& layer : layers_of(model.info.spec)) {
    const auto bytes = static_cast<double>(model.parameters.at(layer.weight_name).byte_size());
    if (layer.kind == LayerKind::kHead) costs.head = bytes;
    if (layer.kind == LayerKind::kLinear)
      costs.block += bytes / static_cast<double>(model.info.spec.layers());
  }
  return costs;
}

// Each stage has a block, and then each further one goes to the stage that has the least.
Cuts block_cuts(int64_t blocks, int stages, const StageCosts& costs) {
  require(stages <= blocks, "a model of {} blocks cannot be cut into {} stages", blocks, stages);
  std::vector<double> loads(stages, costs.block);
  loads.front() += costs.embedding;
  loads.back() += costs.head;
  Cuts cuts = even_cuts(stages, stages);
  for (int64_t placed = stages; placed < blocks; ++placed) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += costs.block;
    std::for_each(cuts.begin() + (lightest - loads.begin()) + 1, cuts.end(),
                  [](int64_t& cut) { ++cut; });
  }
  return cuts;
}

// Between a layer's groups of rows if it has them. Otherwise between groups of values and between
// packed tiles, unless that would leave a part with none.
Cuts row_cuts(const LayerSpec& layer, int parts) {
  const int64_t rows = layer.shape[0];
  if (layer.row_groups > 0) {
    require(parts <= layer.row_groups,
            "a model of {} key heads cannot be cut into {} parts, since each needs a whole one",
            layer.row_groups, parts);
    return even_cuts(rows, parts, rows / layer.row_groups);
  }
  require(parts <= rows, "the {} rows of {} cannot be cut into {} parts", rows, layer.name, parts);
  return even_cuts(rows, parts, rows >= int64_t{kBlockColumns} * parts ? kBlockColumns : 1);
}

// The others work on each column, or on each head, by itself. So every part runs all of a
// recurrence.
bool needs_whole_rows(const Node& node, const Segment& segment, const Graph& graph) {
  if (const auto* slice = std::get_if<op::Slice>(&node.op))
    return slice->columns.period == segment.nodes[node.inputs.front()].width;
  return node.is<op::Linear>() || node.is<op::Hadamard>() || node.is<op::Add>() ||
         node.is_recurrent() ||
         (node.is<op::Norm>() && graph.layers[node.layer()].shape[0] == node.width);
}

}  // namespace

Split::Split(const ModelData& model, Mesh mesh, std::optional<StageCosts> costs)
    : mesh_(std::move(mesh)), graph_(graph_of(model.info.spec)) {
  require(!model.info.spec.encoder || !mesh_.splits_model(),
          "an encoder cannot be split among ranks");
  const int stages = mesh_.stages->size();
  const Cuts blocks =
      block_cuts(model.info.spec.layers(), stages, costs.value_or(bytes_read(model)));
  std::vector<Cuts> streams(1);
  for (const Segment& segment : std::exchange(graph_.segments, {})) {
    // The ranks count backwards, so that rank 0 has the head.
    const auto later_stages = blocks.end() - 1 - std::ranges::upper_bound(blocks, segment.block);
    const int rank = segment.kind == Segment::Kind::kHead ? 0 : static_cast<int>(later_stages);
    for (const Node& node : segment.nodes) {
      if (node.layer() < 0) continue;
      const LayerSpec& layer = graph_.layers[node.layer()];
      places_[layer.name] = {rank,
                             layer.multiplies() ? row_cuts(layer, mesh_.parts->size()) : Cuts()};
    }
    const Segment own = own_part(segment, streams);
    if (rank == mesh_.stages->rank()) graph_.segments.push_back(has_whole_rows() ? segment : own);
    if (rank > mesh_.stages->rank()) streams_taken_ = streams.size();
    if (rank >= mesh_.stages->rank()) streams_passed_ = streams.size();
  }
  const int part = mesh_.parts->rank();
  for (size_t i = 0; i < streams.size(); ++i) {
    if (!streams[i].empty()) graph_.stream_widths[i] = streams[i][part + 1] - streams[i][part];
  }
}

Segment Split::own_part(const Segment& whole, std::vector<Cuts>& streams) const {
  const int part = mesh_.parts->rank();
  Segment own = {whole.kind, whole.block};
  std::vector<Cuts> cuts;   // Of each of its nodes' columns. Empty if it has them all.
  std::vector<int> placed;  // Where each node of the whole is among those.
  const auto append = [&](Node node, Cuts columns) {
    if (!columns.empty()) node.width = columns[part + 1] - columns[part];
    own.nodes.push_back(std::move(node));
    cuts.push_back(std::move(columns));
    return static_cast<int>(own.nodes.size()) - 1;
  };
  for (Node node : whole.nodes) {
    // Shard::multiply() gives all of the logits.
    if (node.is<op::SoftCap>()) {
      append({node.op, {placed.back()}, node.width}, {});
      break;
    }
    const bool takes_whole_rows =
        needs_whole_rows(node, whole, graph_) ||
        std::ranges::any_of(node.inputs, [&](int input) { return cuts[placed[input]].empty(); });
    for (int& input : node.inputs) {
      int& place = placed[input];
      if (!cuts[place].empty() && takes_whole_rows)
        place = append({op::Gather{cuts[place]}, {place}, cuts[place].back()}, {});
      input = place;
    }
    if (auto* attend = std::get_if<op::Attend>(&node.op)) {
      attend->shape.heads = own.nodes[node.inputs[0]].width / attend->shape.head_size;
      attend->shape.kv_heads = own.nodes[node.inputs[1]].width / attend->shape.head_size;
    }
    Cuts columns = node.inputs.empty() ? Cuts() : cuts[node.inputs.front()];
    if (const auto* slice = std::get_if<op::Slice>(&node.op)) {
      for (int64_t& cut : columns) cut = cut / slice->columns.period * slice->columns.count;
    }
    if (node.is<op::Linear>()) columns = place_of(graph_.layers[node.layer()].name).rows;
    if (const auto* stream = std::get_if<op::Stream>(&node.op)) columns = streams[stream->index];
    if (const auto* keep = std::get_if<op::Keep>(&node.op); keep != nullptr && keep->index > 0)
      streams.push_back(columns);
    placed.push_back(append(std::move(node), std::move(columns)));
  }
  return own;
}

void Split::check_outputs(const std::string& layer, const std::optional<QuantSpec>& grid) const {
  if (!grid || grid->group_rows == kAllRows) return;
  const Cuts& cuts = place_of(layer).rows;
  for (size_t i = 1; i + 1 < cuts.size(); ++i) {
    require(cuts[i] % grid->group_length(cuts.back()) == 0,
            "{} cannot be cut into {} parts, since its outputs share scales as {}; use stages",
            layer, cuts.size() - 1, to_string(*grid));
  }
}

Weight Split::own_rows(const std::string& layer, const Weight& whole) const {
  const Cuts& cuts = place_of(layer).rows;
  if (cuts.empty() || has_whole_rows()) return whole;
  const int part = mesh_.parts->rank();
  return rows_of(whole, cuts[part], cuts[part + 1] - cuts[part]);
}

ModelData Split::narrow(const ModelData& whole) const {
  for (const auto& [name, grids] : whole.activations) {
    if (places_.contains(name)) check_outputs(name, grids.outputs);
  }
  ModelData own = {.info = whole.info, .activations = whole.activations};
  own.info.spec.tied_head = false;
  for (const LayerSpec& layer : layers_of(whole.info.spec)) {
    if (!holds(layer.name)) continue;
    own.parameters[layer.name + ".weight"] =
        own_rows(layer.name, whole.parameters.at(layer.weight_name));
    if (const std::string bias = layer.name + ".bias"; layer.has_bias)
      own.parameters[bias] = own_rows(layer.name, whole.parameters.at(bias));
    if (const auto scales = whole.parameters.find(layer.name + ".input_scales");
        scales != whole.parameters.end())
      own.parameters.insert(*scales);
  }
  return own;
}

void Split::gather(const op::Gather& gather, const Tensor& own, Tensor& whole) {
  mesh_.parts->all_gather(own, gather.cuts, whole);
}

void Split::multiply(Backend& backend, const Tensor& input, const LinearWeights& layer,
                     Tensor& output) {
  if (has_whole_rows()) return backend.linear(input, {{{&layer, &output}}});
  const Shape shape = {input.rows(), layer.weight.rows()};
  Tensor own = output.device() != nullptr ? output.device()->allocate(DType::kF32, shape)
                                          : buffers_.take(DType::kF32, shape);
  backend.linear(input, {{{&layer, &own}}});
  mesh_.parts->all_gather(own, place_of(layer.name).rows, output);
}

void Split::take_streams(std::span<Tensor> streams) {
  for (Tensor& stream : streams.first(streams_taken_))
    mesh_.stages->receive(stream, mesh_.stages->rank() + 1);
}

void Split::pass_streams(std::span<const Tensor> streams) {
  for (const Tensor& stream : streams.first(streams_passed_))
    mesh_.stages->send(stream, mesh_.stages->rank() - 1);
}

void Split::announce(std::span<int32_t> tokens) {
  const Tensor chosen = Tensor::from<int32_t>(tokens, {std::ssize(tokens)});
  mesh_.own_replica->broadcast(chosen, 0);
  std::ranges::copy(chosen.values<int32_t>(), tokens.begin());
}

std::shared_ptr<Shard> split_model(const ModelData& model, const Mesh& mesh) {
  return mesh.splits_model() ? std::make_shared<Split>(model, mesh) : nullptr;
}

}  // namespace ingot::runtime
