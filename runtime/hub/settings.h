#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace ingot::hub {

inline constexpr const char* kDefaultEndpoint = "https://huggingface.co";

// What the environment says, read by the rules of the huggingface_hub library.
struct Settings {
  std::string endpoint;  // Without a trailing slash.
  std::filesystem::path cache;
  std::string token;  // Empty for anonymous requests.
  bool offline = false;
  std::chrono::seconds lookup_timeout{};
  std::chrono::seconds stall_timeout{};
  std::string ca_bundle;  // Empty for libcurl's own.
  std::string ca_folder;
};

Settings read_settings();

}  // namespace ingot::hub
