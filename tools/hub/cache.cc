#include "tools/hub/cache.h"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <system_error>

#include "core/error.h"
#include "core/io/file.h"

namespace ingot::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNameLength = 200;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

// A failure shows, with the path, when the file itself is written.
void create_parent(const fs::path& path) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
}

std::string folder_name(std::string_view id) {
  std::string name = "models--";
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

ModelCache::ModelCache(const fs::path& root, std::string_view id)
    : folder_(root / folder_name(id)) {}

fs::path ModelCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path ModelCache::blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

fs::path ModelCache::lock(const std::string& etag) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (etag + ".lock");
}

std::optional<std::string> ModelCache::main_commit() const {
  std::string commit;
  std::ifstream(folder_ / "refs/main") >> commit;
  if (!is_plain_name(commit)) return std::nullopt;
  return commit;
}

void ModelCache::set_main_commit(const std::string& commit) const {
  // A cache that is up to date may be read-only.
  if (main_commit() == commit) return;
  create_parent(folder_ / "refs/main");
  AtomicFile file(folder_ / "refs/main");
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

// The marker only saves a request, so it does not matter if it cannot be written.
void ModelCache::remember_absent(const std::string& commit, const std::string& file) const {
  create_parent(absence_marker(commit, file));
  const std::ofstream marker(absence_marker(commit, file));
}

fs::path ModelCache::absence_marker(const std::string& commit, const std::string& file) const {
  return folder_ / ".no_exist" / commit / file;
}

}  // namespace ingot::hub
