#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/interchange/export/export.h"
#include "runtime/interchange/export/test_readers.h"
#include "runtime/interchange/export/testing.h"

namespace ingot::exporting {

class Gguf : public ::testing::Test {
 protected:
  testing::GgufReader exported(const runtime::ModelData& model) {
    const Exported result = write_gguf(file_, model);
    EXPECT_EQ(result.bytes, std::filesystem::file_size(file_));
    EXPECT_EQ(result.bytes, gguf_size(model));
    notes_ = result.notes;
    return testing::GgufReader(file_);
  }

  void expect_refusal(const runtime::ModelData& model, const std::string& text) {
    EXPECT_THAT([&] { write_gguf(file_, model); },
                testing::FailsWith(ErrorCode::kUnsupported, text));
    EXPECT_TRUE(std::filesystem::is_empty(file_.parent_path()));
  }

  std::filesystem::path file_ = testing::scratch_folder() / "model.gguf";
  std::vector<std::string> notes_;
};

}  // namespace ingot::exporting
