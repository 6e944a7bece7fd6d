#pragma once

// Pieces of what the verbs print.

#include <cstdint>
#include <string>
#include <string_view>

#include "tools/cli/commands.h"

namespace ingot::cli {

// The file's size, the time so far and the peak memory.
Report written_report(const std::string& output, int64_t bytes, double seconds);

// Empty on the CPU.
Report gpu_memory_report(const ptq::Job& job);

void append(Report& report, const Report& part);

// "91.4 MB".
std::string size_text(int64_t bytes);

// Control characters from a file or a model would steer a terminal, so they are spelled out. Tabs
// and line ends stay.
std::string printable(std::string_view text);

}  // namespace ingot::cli
