#include "runtime/hub/digest.h"

#include <openssl/evp.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <memory>
#include <system_error>

#include "core/error.h"

namespace ingot::hub {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;
constexpr size_t kReadBytes = 1 << 20;
constexpr auto kTickInterval = std::chrono::milliseconds(500);

class Digest {
 public:
  explicit Digest(const EVP_MD* algorithm) {
    check(context_ && EVP_DigestInit_ex(context_.get(), algorithm, nullptr) == 1);
  }

  Digest& add(std::string_view bytes) {
    check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
    return *this;
  }

  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned size = 0;
    check(EVP_DigestFinal_ex(context_.get(), bytes.data(), &size) == 1);
    std::string hex;
    for (unsigned i = 0; i < size; ++i) hex += format("{:02x}", bytes[i]);
    return hex;
  }

 private:
  static void check(bool succeeded) {
    if (!succeeded) fail(ErrorCode::kUnsupported, "OpenSSL cannot compute a download's hash");
  }

  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

// Git hashes this in front of a file's bytes.
std::string git_header(uintmax_t size) { return format("blob {}", size) + '\0'; }

std::string hash_file(const fs::path& path, const EVP_MD* algorithm, bool as_git_blob,
                      const std::function<void()>& tick) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  Digest digest(algorithm);
  if (as_git_blob) digest.add(git_header(size));
  std::ifstream file(path, std::ios::binary);
  std::string buffer(kReadBytes, '\0');
  for (auto last_tick = Clock::now(); file;) {
    file.read(buffer.data(), std::ssize(buffer));
    digest.add(std::string_view(buffer).substr(0, file.gcount()));
    if (Clock::now() - last_tick < kTickInterval) continue;
    tick();
    last_tick = Clock::now();
  }
  if (error || !file.eof()) fail(ErrorCode::kIo, "cannot read {} to check its hash", path.string());
  return digest.finish();
}

}  // namespace

std::string sha256(std::string_view bytes) { return Digest(EVP_sha256()).add(bytes).finish(); }

std::string git_sha1(std::string_view bytes) {
  return Digest(EVP_sha1()).add(git_header(bytes.size())).add(bytes).finish();
}

bool is_hash(std::string_view text) {
  return (text.size() == kSha1Digits || text.size() == kSha256Digits) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool agrees_with_etag(const fs::path& file, std::string_view etag,
                      const std::function<void()>& tick) {
  if (!is_hash(etag)) return true;
  const auto matches = [&](const EVP_MD* algorithm, bool as_git_blob) {
    return hash_file(file, algorithm, as_git_blob, tick) == etag;
  };
  if (etag.size() == kSha1Digits) return matches(EVP_sha1(), /*as_git_blob=*/true);
  // A repository whose git uses SHA-256 has 64 digits for its small files too.
  return matches(EVP_sha256(), /*as_git_blob=*/false) ||
         matches(EVP_sha256(), /*as_git_blob=*/true);
}

}  // namespace ingot::hub
