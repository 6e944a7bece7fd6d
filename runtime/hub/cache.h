#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace ingot::hub {

// Whether a name from a server or a file is safe as one component of a path.
bool is_plain_name(std::string_view text);

// Whether `text` can name a branch, tag or commit, and is safe as a path below refs/.
bool is_revision(std::string_view text);

// The id that a folder such as models--OWNER--NAME stands for. Empty for any other name.
std::string id_of_folder(std::string_view name);

// One model's part of the Hugging Face cache:
//   models--OWNER--NAME/blobs/ETAG
//   models--OWNER--NAME/snapshots/COMMIT/FILE   a relative link to a blob
//   models--OWNER--NAME/refs/REVISION           the commit of a branch or tag
//   models--OWNER--NAME/.no_exist/COMMIT/FILE   empty: the commit has no such file
//   models--OWNER--NAME/.not_served/SERVER/COMMIT/FILE   empty, and Ingot's own: a mirror lacked it
//   .locks/models--OWNER--NAME/ETAG.lock
class ModelCache {
 public:
  ModelCache(const std::filesystem::path& root, std::string_view id);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const;
  std::filesystem::path blob(const std::string& etag) const;
  std::filesystem::path lock(const std::string& etag) const;

  // A full commit stands for itself, and has no entry in refs/.
  std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit_of(const std::string& revision, const std::string& commit) const;

  bool has(const std::string& commit, const std::string& file) const;
  // Makes a whole blob appear in a snapshot.
  void link(const std::string& commit, const std::string& file, const std::string& etag) const;

  bool known_absent(const std::string& commit, const std::string& file) const;
  void remember_absent(const std::string& commit, const std::string& file) const;

  // What a mirror lacks may exist on the hub, so this record is kept apart for each endpoint.
  bool known_not_served(const std::string& endpoint, const std::string& commit,
                        const std::string& file) const;
  void remember_not_served(const std::string& endpoint, const std::string& commit,
                           const std::string& file) const;

 private:
  std::filesystem::path not_served_by(const std::string& endpoint) const;
  std::filesystem::path absence_marker(const std::string& commit, const std::string& file) const;

  std::filesystem::path folder_;
};

}  // namespace ingot::hub
