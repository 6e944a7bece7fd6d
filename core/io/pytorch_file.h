#pragma once

#include <filesystem>

#include "core/tensor.h"

namespace ingot {

// Reads the state dict that torch.save wrote, as data: nothing in the file is executed. The dict
// may lie under the key "model", "state_dict" or "model_state_dict". Contiguous tensors view the
// mapped file. A tensor subclass of torchao's 8da4w gives its inner tensors, as NAME.ATTRIBUTE.
TensorMap read_pytorch_file(const std::filesystem::path& path);

}  // namespace ingot
