#pragma once

// vLLM has kernels for integer weights of 4 and 8 bits, and takes one scheme for the layers that it
// joins. Codes of fewer bits are the same numbers in a wider type, so compressed-tensors holds
// them.

#include <map>
#include <string>

#include "runtime/model/model_data.h"

namespace ingot::exporting {

// For each quantized layer of the blocks, by name: its grid, in the format that its codes are
// stored in. With `joins_layers`, integer layers that share an input and a group size get one
// width.
std::map<std::string, QuantSpec> stored_grids(const runtime::ModelData& model, bool joins_layers);

}  // namespace ingot::exporting
