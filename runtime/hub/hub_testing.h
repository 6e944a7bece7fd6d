#pragma once

// A mock hub with one model, and an empty cache.

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "core/io/file.h"
#include "core/testing.h"
#include "runtime/hub/hub.h"
#include "runtime/hub/mock_hub.h"

namespace ingot::hub {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::HasSubstr;
using testing::HttpReply;
using testing::HttpRequest;
using ::testing::IsEmpty;
using testing::MockHub;
using ::testing::Throws;

inline constexpr const char* kWeights = "model.safetensors";
inline constexpr const char* kIndex = "model.safetensors.index.json";

struct Cancelled {};

// Larger than libcurl's buffer, and with no period that would hide a wrong offset.
inline std::string counting_text(int from) {
  std::string text;
  while (text.size() < 1'500'000) text += std::to_string(from++);
  return text;
}

inline bool is_for_store(const HttpRequest& request) { return request.path.starts_with("/store/"); }

class HubTest : public ::testing::Test {
 protected:
  HubTest() {
    mock_.files = {{"config.json", "{}"}, {"tokenizer.json", "{ }"}, {kWeights, counting_text(0)}};
    for (const char* name : {"HF_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_ETAG_TIMEOUT"}) unsetenv(name);
    setenv("HF_ENDPOINT", mock_.hub.url().c_str(), 1);
    setenv("HF_HOME", cache_.c_str(), 1);
    setenv("HF_HUB_CACHE", cache_.c_str(), 1);
    setenv("no_proxy", "*", 1);
  }

  static fs::path download() { return download_model(MockHub::kId, Files::kModel, {}); }

  // Keeps the notes of this download in `notes_`.
  fs::path download_at(const std::string& revision) {
    notes_.clear();
    return download_model(format("{}@{}", MockHub::kId, revision), Files::kModel, {}, {},
                          [&](std::string_view line) { notes_.emplace_back(line); });
  }

  void answer_as_a_mirror() {
    mock_.tamper = [](const HttpRequest&, HttpReply& reply) {
      reply.headers.erase("X-Error-Code");
    };
  }

  fs::path blob(const std::string& file) const { return model_ / "blobs" / mock_.etag(file); }
  fs::path partial() const { return blob(kWeights) += ".ingot.incomplete"; }

  // Changes the last byte of each reply that carries `file`.
  void spoil(const std::string& file) {
    mock_.tamper = [file](const HttpRequest& request, HttpReply& reply) {
      if (request.path.ends_with(file) && reply.status / 100 == 2) reply.body.back() ^= 1;
    };
  }

  void leave_partial(std::string_view bytes) const {
    fs::create_directories(partial().parent_path());
    testing::write_file(partial(), bytes);
  }

  void expect_whole(const fs::path& snapshot) const {
    for (const auto& [name, bytes] : mock_.files) {
      EXPECT_TRUE(read_file(snapshot / name) == bytes) << name;
    }
  }

  void always_reply(const HttpReply& fixed) {
    mock_.tamper = [fixed](const HttpRequest&, HttpReply& reply) { reply = fixed; };
  }

  std::vector<std::string> ranges_asked_of_store() {
    std::vector<std::string> ranges;
    for (const auto& request : mock_.store.take_requests()) {
      ranges.push_back(request.header("Range"));
    }
    return ranges;
  }

  MockHub mock_;
  std::vector<std::string> notes_;
  const fs::path cache_ = testing::scratch_folder();
  const fs::path model_ = cache_ / "models--acme--tiny";
};

}  // namespace ingot::hub
