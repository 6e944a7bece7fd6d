#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace ingot::hub {

// Whether a name from a server or a file is safe as one component of a path.
bool is_plain_name(std::string_view text);

// One model's part of the Hugging Face cache:
//   models--OWNER--NAME/blobs/ETAG
//   models--OWNER--NAME/snapshots/COMMIT/FILE   a relative link to a blob
//   models--OWNER--NAME/refs/main               the commit
//   models--OWNER--NAME/.no_exist/COMMIT/FILE   empty: the commit has no such file
//   .locks/models--OWNER--NAME/ETAG.lock
class ModelCache {
 public:
  ModelCache(const std::filesystem::path& root, std::string_view id);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const;
  std::filesystem::path blob(const std::string& etag) const;
  std::filesystem::path lock(const std::string& etag) const;

  std::optional<std::string> main_commit() const;
  void set_main_commit(const std::string& commit) const;

  bool has(const std::string& commit, const std::string& file) const;
  // Makes a whole blob appear in a snapshot.
  void link(const std::string& commit, const std::string& file, const std::string& etag) const;

  bool known_absent(const std::string& commit, const std::string& file) const;
  void remember_absent(const std::string& commit, const std::string& file) const;

 private:
  std::filesystem::path absence_marker(const std::string& commit, const std::string& file) const;

  std::filesystem::path folder_;
};

}  // namespace ingot::hub
