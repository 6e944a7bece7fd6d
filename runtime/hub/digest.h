#pragma once

// The hashes that the hub uses as etags. Only digest.cc knows OpenSSL.

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace ingot::hub {

// The SHA-256 of the bytes, in hex: the etag of a file in large-file storage (LFS or Xet).
std::string sha256(std::string_view bytes);

// The SHA-1 that git names a file by, in hex: the etag of any other file.
std::string git_sha1(std::string_view bytes);

// Whether `text` is 40 or 64 lower-case hex digits, as the hub's etags and commits are.
bool is_hash(std::string_view text);

// False if `etag` is a hash, and not that of the file. Calls `tick` twice a second while it reads.
bool agrees_with_etag(const std::filesystem::path& file, std::string_view etag,
                      const std::function<void()>& tick);

}  // namespace ingot::hub
