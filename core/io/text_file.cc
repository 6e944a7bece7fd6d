#include "core/io/text_file.h"

#include <string_view>

#include "core/error.h"
#include "core/io/file.h"

namespace ingot {

std::string read_text_file(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text = read_file(path);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  require(text.find('\0') == std::string::npos,
          "{} holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8 text",
          path.string());
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i];
  }
  text.resize(kept);
  return text;
}

}  // namespace ingot
