#pragma once

// From --device, --threads and --isa to a back end.

#include <memory>
#include <optional>

#include "core/autograd/training_backend.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

std::shared_ptr<Backend> make_backend(const CommonFlags& common);
std::shared_ptr<TrainingBackend> make_training_backend(const CommonFlags& common);
// For gradients with products of this type, or else of bf16 if the kernels have it.
std::shared_ptr<TrainingBackend> make_gradient_backend(const CommonFlags& common,
                                                       std::optional<DType> products);

// Empty on the CPU.
Report gpu_memory_report(Backend& backend);

}  // namespace ingot::cli
