#pragma once

// Helpers that the tests of every layer share.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"

namespace ingot::testing {

// The folders of //testdata:tiny_models.
inline std::vector<std::string> tiny_models() {
  return {"tiny_gemma3",   "tiny_gemma4",     "tiny_gpt2",    "tiny_granite",
          "tiny_granite4", "tiny_lfm2",       "tiny_lfm3",    "tiny_llama",
          "tiny_llama3",   "tiny_ministral3", "tiny_mistral", "tiny_phi3",
          "tiny_qwen2",    "tiny_qwen3",      "tiny_qwen35",  "tiny_smollm3"};
}

// Matches a callable that throws Error with this code and with `text` in its message.
inline auto FailsWith(ErrorCode code, const std::string& text) {
  return ::testing::Throws<Error>(
      ::testing::AllOf(::testing::Property(&Error::code, code),
                       ::testing::Property(&Error::what, ::testing::HasSubstr(text))));
}

// An empty folder that belongs to the running test.
inline std::filesystem::path scratch_folder() {
  const auto* test = ::testing::UnitTest::GetInstance()->current_test_info();
  auto folder =
      std::filesystem::path(::testing::TempDir()) / test->test_suite_name() / test->name();
  std::filesystem::remove_all(folder);
  std::filesystem::create_directories(folder);
  return folder;
}

inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

}  // namespace ingot::testing
