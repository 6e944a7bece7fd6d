// What most sources include. tools/lint/run precompiles it, since parsing it again for each source
// would take nearly half of clang-tidy's time.

#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <format>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#ifdef INGOT_LINT_TESTS
#include <gmock/gmock.h>
#endif

// It is never called, but instantiates the largest templates.
inline std::string instantiate_for_lint(const std::string& text) {
  return std::format("{} {}", nlohmann::json::parse(text).dump(), 1.0);
}
