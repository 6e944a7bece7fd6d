#include "runtime/hub/settings.h"

#include <cstdlib>

#include "core/testing.h"

namespace ingot::hub {
namespace {

using testing::FailsWith;

class SettingsTest : public ::testing::Test {
 protected:
  SettingsTest() {
    clearenv();
    set("HOME", home_);
  }

  static void set(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

  // Read once, since GoogleTest finds it through the environment that these tests clear.
  static inline const std::filesystem::path kTemporary = ::testing::TempDir();
  const std::filesystem::path home_ =
      kTemporary / ::testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(SettingsTest, Defaults) {
  const Settings settings = read_settings();
  EXPECT_EQ(settings.endpoint, "https://huggingface.co");
  EXPECT_EQ(settings.cache, home_ / ".cache/huggingface/hub");
  EXPECT_EQ(settings.token, "");
  EXPECT_FALSE(settings.offline);
  EXPECT_EQ(settings.lookup_timeout.count(), 10);
}

TEST_F(SettingsTest, EachCacheVariableOverridesTheLast) {
  set("XDG_CACHE_HOME", "/xdg");
  EXPECT_EQ(read_settings().cache, "/xdg/huggingface/hub");
  set("HF_HOME", "~/models");
  EXPECT_EQ(read_settings().cache, home_ / "models/hub");
  set("HUGGINGFACE_HUB_CACHE", "/old");
  EXPECT_EQ(read_settings().cache, "/old");
  set("HF_HUB_CACHE", "relative");
  EXPECT_EQ(read_settings().cache, std::filesystem::current_path() / "relative");
}

TEST_F(SettingsTest, EachTokenSourceOverridesTheLast) {
  std::filesystem::create_directories(home_ / ".cache/huggingface");
  testing::write_file(home_ / ".cache/huggingface/token", " stored\r\n");
  EXPECT_EQ(read_settings().token, "stored");
  testing::write_file(home_ / "other", "named");
  set("HF_TOKEN_PATH", home_ / "other");
  EXPECT_EQ(read_settings().token, "named");
  set("HUGGING_FACE_HUB_TOKEN", "old");
  EXPECT_EQ(read_settings().token, "old");
  set("HF_TOKEN", "new");
  EXPECT_EQ(read_settings().token, "new");
  set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  EXPECT_EQ(read_settings().token, "");
}

TEST_F(SettingsTest, OfflineSpellings) {
  for (const char* on : {"1", "ON", "yes", "True"}) {
    set("TRANSFORMERS_OFFLINE", on);
    EXPECT_TRUE(read_settings().offline) << on;
  }
  set("HF_HUB_OFFLINE", "0");
  EXPECT_FALSE(read_settings().offline);
}

TEST_F(SettingsTest, ConnectionVariables) {
  set("HF_ENDPOINT", "https://mirror.example/hub//");
  set("HF_HUB_ETAG_TIMEOUT", "1500000000000");
  set("HF_HUB_DOWNLOAD_TIMEOUT", "0.5");
  set("REQUESTS_CA_BUNDLE", "/company.pem");
  const Settings settings = read_settings();
  EXPECT_EQ(settings.endpoint, "https://mirror.example/hub");
  EXPECT_EQ(settings.lookup_timeout.count(), 3600);
  EXPECT_EQ(settings.stall_timeout.count(), 1);
  EXPECT_EQ(settings.ca_bundle, "/company.pem");
}

TEST_F(SettingsTest, NamesABadVariable) {
  for (const char* name : {"HF_ENDPOINT", "HF_TOKEN", "HF_HUB_ETAG_TIMEOUT"}) {
    set(name, "1\r\nX: y");
    EXPECT_THAT(read_settings, FailsWith(ErrorCode::kInvalidArgument, name));
    unsetenv(name);
  }
  unsetenv("HOME");
  EXPECT_THAT(read_settings, FailsWith(ErrorCode::kInvalidArgument, "set HF_HOME"));
}

}  // namespace
}  // namespace ingot::hub
