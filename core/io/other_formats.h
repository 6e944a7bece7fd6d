#pragma once

// Files that people name in place of a model's, and that Ingot does not read.

#include <string_view>

#include "core/error.h"

namespace ingot {

[[noreturn]] inline void refuse_gguf() {
  fail(ErrorCode::kUnsupported, "this is a GGUF file; `ingot convert` makes an .ingot file of it");
}

// Knows them by their first bytes.
inline void refuse_other_formats(std::string_view file) {
  if (file.starts_with("GGUF")) refuse_gguf();
  // A clone without Git LFS has a few lines of text in place of each large file.
  if (file.starts_with("version https://git-lfs"))
    fail(ErrorCode::kCorrupt, "this is a Git LFS pointer, not the file itself; run `git lfs pull`");
}

}  // namespace ingot
