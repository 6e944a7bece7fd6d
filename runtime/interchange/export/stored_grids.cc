#include "runtime/interchange/export/stored_grids.h"

#include <set>

namespace ingot::exporting {

std::map<std::string, QuantSpec> stored_grids(const runtime::ModelData& model, bool joins_layers) {
  std::map<std::string, QuantSpec> stored;
  for (const runtime::LinearGroup& joined : runtime::graph_of(model.info.spec).linear_groups()) {
    std::map<std::string, QuantSpec> grids;
    std::set<int64_t> wide_groups;  // The group sizes of the integer grids that have over 4 bits.
    for (const std::string& layer : joined.names) {
      if (layer == runtime::kHeadName) continue;
      const PackedMatrix* matrix = model.parameters.at(layer + ".weight").packed();
      if (matrix == nullptr) continue;
      const QuantSpec& grid = grids[layer] = matrix->spec();
      if (is_integer(grid.format) && bits_of(grid.format) > 4) wide_groups.insert(grid.group_size);
    }
    for (auto& [layer, grid] : grids) {
      if (!is_integer(grid.format)) continue;
      const bool takes_bytes =
          joins_layers ? wide_groups.contains(grid.group_size) : bits_of(grid.format) > 4;
      grid.format = takes_bytes ? NumberFormat::kInt8 : NumberFormat::kInt4;
    }
    stored.merge(grids);
  }
  return stored;
}

}  // namespace ingot::exporting
