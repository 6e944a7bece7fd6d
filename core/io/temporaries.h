// The hidden names that files and folders have for a moment, before they replace an output.

#pragma once

#include <filesystem>

#include "core/io/descriptor.h"

namespace ingot {

// A new name in the same folder, for what will be renamed to `path`.
std::filesystem::path temporary_beside(const std::filesystem::path& path);

// Marks a temporary file or folder as in use, for as long as the descriptor stays open.
void hold_temporary(const Descriptor& temporary);

// Removes the temporaries that killed processes have left beside `path`: its own, and any other's
// that is a day old.
void remove_temporaries_beside(const std::filesystem::path& path);

}  // namespace ingot
