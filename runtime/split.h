#pragma once

// Pipeline and tensor parallelism.
//
// Every matrix is cut by its outputs, and each product's results are set side by side. So no sum
// and no group of weights is ever cut, and a model whose sums have a fixed order gives the bits
// that one process gives. Cutting every second matrix by its inputs would send about a third less,
// but would change both the order of sums and the groups that activations are rounded in.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "core/autograd/buffer_pool.h"
#include "core/cluster/mesh.h"
#include "runtime/model/shard.h"

namespace ingot::runtime {

// What stages are balanced by, in any one unit.
struct StageCosts {
  double embedding;
  double block;
  double head;
};

class Split final : public Shard {
 public:
  // Fails if a stage would have no block, or a part no key head. By default, stages are balanced by
  // the bytes that a pass reads.
  Split(const ModelData& model, Mesh mesh, std::optional<StageCosts> costs = std::nullopt);

  const Graph& graph() const override { return graph_; }
  // A tied head becomes a parameter of its own. Fails as check_outputs() does.
  ModelData narrow(const ModelData& whole) const override;

  void gather(const op::Gather& gather, const Tensor& own, Tensor& whole) override;
  void multiply(Backend& backend, const Tensor& input, const LinearWeights& layer,
                Tensor& output) override;

  void take_streams(std::span<Tensor> streams) override;
  void pass_streams(std::span<const Tensor> streams) override;
  void announce(std::span<int32_t> tokens) override;

  // Where a layer lies.
  struct Place {
    int stage_rank;  // In Mesh::stages.
    Cuts rows;       // Empty if each part holds them all.
  };
  const Place& place_of(const std::string& layer) const { return places_.at(layer); }
  bool holds(const std::string& layer) const {
    return place_of(layer).stage_rank == mesh_.stages->rank();
  }
  bool has_whole_rows() const { return mesh_.parts->size() == 1; }
  // This part's rows of a layer's weight or bias, or of anything with a row for each output.
  Weight own_rows(const std::string& layer, const Weight& whole) const;
  // Fails if a cut would pass through outputs that share a scale on this grid.
  void check_outputs(const std::string& layer, const std::optional<QuantSpec>& grid) const;
  const Mesh& mesh() const { return mesh_; }

 private:
  // This part's nodes for a segment whose layers have their places.
  // `streams` has the cuts of those that earlier segments have kept, and gains this one's.
  Segment own_part(const Segment& whole, std::vector<Cuts>& streams) const;

  Mesh mesh_;
  Graph graph_;
  std::map<std::string, Place> places_;
  BufferPool buffers_;
  // How many streams have been written before this stage, and by its end.
  size_t streams_taken_ = 1;
  size_t streams_passed_ = 1;
};

// For SessionOptions. Null if the mesh gives each rank the whole model.
std::shared_ptr<Shard> split_model(const ModelData& model, const Mesh& mesh);

}  // namespace ingot::runtime
