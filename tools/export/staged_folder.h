#pragma once

#include <filesystem>

namespace ingot::exporting {

// Replaces a folder all at once. Files go to a temporary folder beside it, and commit() exchanges
// the two and removes the earlier one. Until then, and after any failure, that one is whole and the
// temporary one is removed.
class StagedFolder {
 public:
  explicit StagedFolder(const std::filesystem::path& folder);
  ~StagedFolder();
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;

  // Where to write.
  const std::filesystem::path& path() const { return temporary_; }
  void commit();

 private:
  std::filesystem::path name_;    // As the caller spelled it, for messages.
  std::filesystem::path target_;  // With links followed, so that a link stays a link.
  std::filesystem::path temporary_;
};

}  // namespace ingot::exporting
