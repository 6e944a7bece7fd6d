#include "runtime/hub/cache.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <system_error>

#include "core/error.h"
#include "core/io/file.h"
#include "runtime/hub/digest.h"

namespace ingot::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNameLength = 200;
constexpr std::string_view kFolderPrefix = "models--";

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

// A failure shows, with the path, when the file itself is written.
void create_parent(const fs::path& path) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
}

// A marker only saves a request, so it does not matter if it cannot be written.
void write_marker(const fs::path& path) {
  create_parent(path);
  const std::ofstream marker(path);
}

std::string folder_name(std::string_view id) {
  std::string name(kFolderPrefix);
  for (const char c : id) name += c == '/' ? "--" : std::string(1, c);
  return name;
}

}  // namespace

bool is_plain_name(std::string_view text) {
  return !text.empty() && text.size() <= kMaxNameLength && !text.starts_with('.') &&
         std::ranges::all_of(text, [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
         });
}

// Git forbids the same in the name of a ref, except for "@", which here ends the id.
bool is_revision(std::string_view text) {
  const auto is_forbidden = [](unsigned char c) {
    return c <= ' ' || c == 0x7F || std::string_view("~^:?*[\\@").find(c) != std::string_view::npos;
  };
  if (text.size() > kMaxNameLength || std::ranges::any_of(text, is_forbidden)) return false;
  // With a slash at each end, the first and the last part are like any other.
  const std::string enclosed = format("/{}/", text);
  return std::ranges::none_of(std::array{"//", "/.", ".."}, [&](const char* sequence) {
    return enclosed.find(sequence) != std::string::npos;
  });
}

std::string id_of_folder(std::string_view name) {
  if (!name.starts_with(kFolderPrefix)) return "";
  std::string id(name.substr(kFolderPrefix.size()));
  if (const size_t slash = id.find("--"); slash != std::string::npos) id.replace(slash, 2, "/");
  return id;
}

ModelCache::ModelCache(const fs::path& root, std::string_view id)
    : folder_(root / folder_name(id)) {}

fs::path ModelCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path ModelCache::blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

fs::path ModelCache::lock(const std::string& etag) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (etag + ".lock");
}

std::optional<std::string> ModelCache::commit_of(const std::string& revision) const {
  if (is_hash(revision)) return revision;
  std::string commit;
  std::ifstream(folder_ / "refs" / revision) >> commit;
  if (!is_plain_name(commit)) return std::nullopt;
  return commit;
}

void ModelCache::set_commit_of(const std::string& revision, const std::string& commit) const {
  // A cache that is up to date may be read-only.
  if (commit_of(revision) == commit) return;
  create_parent(folder_ / "refs" / revision);
  AtomicFile file(folder_ / "refs" / revision);
  file.write(commit);  // huggingface_hub would take a newline as part of the commit.
  file.commit();
}

bool ModelCache::has(const std::string& commit, const std::string& file) const {
  return is_file(snapshot(commit) / file);
}

void ModelCache::link(const std::string& commit, const std::string& file,
                      const std::string& etag) const {
  if (has(commit, file)) return;
  const fs::path path = snapshot(commit) / file;
  create_parent(path);
  std::error_code error;
  fs::remove(path, error);  // A link whose blob was deleted.
  fs::create_symlink(blob(etag).lexically_relative(path.parent_path()), path, error);
  // Where the file system has no links, the snapshot holds the file itself.
  if (error) fs::rename(blob(etag), path, error);
  if (error) fail(ErrorCode::kIo, "cannot write {}: {}", path.string(), error.message());
}

bool ModelCache::known_absent(const std::string& commit, const std::string& file) const {
  return is_file(absence_marker(commit, file));
}

void ModelCache::remember_absent(const std::string& commit, const std::string& file) const {
  write_marker(absence_marker(commit, file));
}

bool ModelCache::known_not_served(const std::string& endpoint, const std::string& commit,
                                  const std::string& file) const {
  return is_file(not_served_by(endpoint) / commit / file);
}

void ModelCache::remember_not_served(const std::string& endpoint, const std::string& commit,
                                     const std::string& file) const {
  write_marker(not_served_by(endpoint) / commit / file);
}

// The folder is named by a hash, since a URL is no file name and may hold a password.
fs::path ModelCache::not_served_by(const std::string& endpoint) const {
  return folder_ / ".not_served" / sha256(endpoint);
}

fs::path ModelCache::absence_marker(const std::string& commit, const std::string& file) const {
  return folder_ / ".no_exist" / commit / file;
}

}  // namespace ingot::hub
