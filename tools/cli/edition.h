#pragma once

// The command comes whole, or lean: for Arm it only runs .ingot files. A program links
// whole_edition.cc or lean_edition.cc.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"

namespace ingot::cli {

// What the parser of flags must know of it.
struct Edition {
  const char* models;  // What a verb that runs a model can open, as its help says.
  std::vector<std::string> missing_verbs;
  std::vector<std::string> methods;
  int64_t default_lora_rank = 0;
};

const Edition& edition();

[[noreturn]] inline void refuse_verb(std::string_view verb) {
  fail(ErrorCode::kUnsupported,
       "the command for Arm has no `{}`; run that on x86, whose .ingot files work here as they are",
       verb);
}

}  // namespace ingot::cli
