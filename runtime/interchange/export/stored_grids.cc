#include "runtime/interchange/export/stored_grids.h"

#include <algorithm>

namespace ingot::exporting {

std::map<std::string, QuantSpec> stored_grids(const runtime::ModelData& model, bool joins_layers) {
  const auto matrix_of = [&](const std::string& layer) {
    return model.parameters.at(layer + ".weight");
  };
  std::map<std::string, QuantSpec> grids;
  for (const runtime::LinearGroup& joined : runtime::graph_of(model.info.spec).linear_groups()) {
    for (const std::string& layer : joined.names) {
      if (layer == runtime::kHeadName) continue;
      const Weight matrix = matrix_of(layer);
      if (matrix.packed() == nullptr) continue;
      QuantSpec& grid = grids[layer] = matrix.packed()->spec();
      if (!is_integer(grid.format)) continue;
      const bool takes_bytes = std::ranges::any_of(joined.names, [&](const std::string& name) {
        const Weight other = matrix_of(name);
        if (other.packed() == nullptr || (name != layer && !joins_layers)) return false;
        const QuantSpec& theirs = other.packed()->spec();
        return is_integer(theirs.format) && bits_of(theirs.format) > 4 &&
               theirs.group_size == grid.group_size;
      });
      grid.format = takes_bytes ? NumberFormat::kInt8 : NumberFormat::kInt4;
    }
  }
  return grids;
}

}  // namespace ingot::exporting
