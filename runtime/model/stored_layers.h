#pragma once

// Between Ingot's layers and those of a family's checkpoints, which may have other names, stack
// several in one, or store a norm's gain less one.

#include <vector>

#include "runtime/model/model_data.h"

namespace ingot::runtime {

struct StoredLayerSpec {
  LayerSpec whole;               // As the checkpoint has it.
  std::vector<LayerSpec> parts;  // Those of layers_of() whose rows it holds, from the top.
};

std::vector<StoredLayerSpec> stored_layers_of(const ModelSpec& spec);

// The norms whose gains the family's checkpoints store less one.
std::vector<LayerSpec> norms_stored_less_one(const ModelSpec& spec);

// rows_of(), or for floats something smaller, which is all that the embedded library links.
using CutRows = Weight (*)(const Weight& weight, int64_t first, int64_t count);

// For a model whose parameters and activations are still those of stored_layers_of(). What it does
// not know, it leaves for ModelData::check() to name.
void split_stored_layers(ModelData& model, CutRows cut);

}  // namespace ingot::runtime
