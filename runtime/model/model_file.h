#pragma once

// The .ingot file: a ModelData in a Container.
//
// A float parameter is a tensor of its own name. A packed one is NAME.codes and the other
// PackedMatrix::Parts, with its shape and grid in the manifest. The tokenizer and the chat template
// are the u8 tensors "tokenizer.json" and "chat_template.jinja". "tokenizer.tables" only saves
// time: a reader that cannot use it builds its own.

#include <filesystem>

#include "core/progress.h"
#include "runtime/model/model_data.h"

namespace ingot {
struct Container;
}

namespace ingot::runtime {

// It refuses a model that fails check_values().
// Atomic: after a failure, or if `progress` throws, an earlier file at `path` is whole.
void write_model_file(const std::filesystem::path& path, const ModelData& model,
                      const Progress& progress = {});
// Exactly what that writes. It reads no parameter's values.
int64_t model_file_size(const ModelData& model);
// A little more than write_model_file needs for this model, or for one of its shapes and grids.
int64_t model_file_size_bound(const ModelData& model);
// The parameters view the mapped file. Their checksums are checked now with `verify`, and otherwise
// by ModelData::verify().
ModelData read_model_file(const std::filesystem::path& path, bool verify = false);

// The same for a file's bytes, which must outlive the result.
ModelData view_model_file(std::span<const std::byte> bytes, bool verify = false);

// For files that hold more than a model.
Container to_container(const ModelData& model);
ModelData from_container(Container container);
// The part of that which decides the logits: the spec, the cache's types, the parameters and the
// grids.
Container arithmetic_to_container(const ModelData& model);
// The same for parameters and activations alone, which need not be those of a transformer.
Container layers_to_container(const ModelData& model);
ModelData layers_from_container(Container container);

}  // namespace ingot::runtime
