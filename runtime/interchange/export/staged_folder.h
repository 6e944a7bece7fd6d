#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/io/file.h"

namespace ingot::exporting {

// Replaces a folder all at once. Its files have no names until commit(), which gathers them in a
// temporary folder, exchanges the two and removes the earlier one. Until then, and after any
// failure, that one is whole and nothing else is left.
class StagedFolder {
 public:
  explicit StagedFolder(const std::filesystem::path& folder);
  ~StagedFolder();
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;

  // A file to write, and not to commit.
  AtomicFile& add(const std::string& name);
  void commit();

 private:
  void exchange();

  std::filesystem::path name_;    // As the caller spelled it, for messages.
  std::filesystem::path target_;  // With links followed, so that a link stays a link.
  std::filesystem::path temporary_;
  std::map<std::string, AtomicFile> files_;
};

}  // namespace ingot::exporting
