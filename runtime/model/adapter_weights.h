#pragma once

#include <map>

#include "core/backend.h"
#include "runtime/model/graph.h"

namespace ingot::runtime {

struct AdapterData;

// An adapter as the kernels take it.
struct AdapterWeights {
  struct Pair {
    LinearWeights down;
    LinearWeights up;
  };

  // Fails, and names the layer, unless each pair is finite and fits a linear layer of a block.
  AdapterWeights(const AdapterData& adapter, const Graph& graph);

  AdapterWeights mirrored(Device* device) const;

  std::map<int, Pair> pairs;  // By the index of their layer in the graph.
};

}  // namespace ingot::runtime
