#include "runtime/cpu/control_groups.h"

#include <fstream>
#include <string>

#include "core/error.h"

namespace ingot::cpu {

namespace fs = std::filesystem;

std::vector<fs::path> control_groups(std::string_view controller, const fs::path& root) {
  std::vector<fs::path> groups;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH. Version 2 names no controllers, and version 1 is mounted in a
  // folder of their name.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    if (!controllers.empty() &&
        format(",{},", controllers).find(format(",{},", controller)) == std::string::npos)
      continue;
    // In a container the top one is often its own.
    groups.push_back(root / "sys/fs/cgroup" / controllers);
    for (const fs::path& part : fs::path(path).relative_path())
      groups.push_back(groups.back() / part);
  }
  return groups;
}

}  // namespace ingot::cpu
