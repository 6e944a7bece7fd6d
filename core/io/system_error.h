#pragma once

#include <cerrno>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "core/error.h"

namespace ingot {

// Fails with "cannot ACTION PATH: CAUSE", where `cause` is an errno.
[[noreturn]] inline void fail_system(std::string_view action, const std::filesystem::path& path,
                                     int cause = errno) {
  const ErrorCode code = cause == ENOENT   ? ErrorCode::kNotFound
                         : cause == ENOMEM ? ErrorCode::kOutOfMemory
                                           : ErrorCode::kIo;
  fail(code, "cannot {} {}: {}", action, path.string(), std::generic_category().message(cause));
}

}  // namespace ingot
