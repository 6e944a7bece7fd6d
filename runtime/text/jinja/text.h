#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace ingot::runtime::jinja {

// UTF-8 that remembers where its bytes came from.
//
// Whatever a template does to a value with a source, the characters that come of it keep that
// source, and so do their escapes and their other cases. The template's own characters stay
// unmarked, as do the quotes, brackets and commas that printing puts around values.
struct Text {
  struct Span {
    size_t begin, end;  // Offsets of bytes, on the boundaries of characters.
    int32_t source;     // Above 0, and chosen by the caller.

    bool operator==(const Span&) const = default;
  };

  std::string bytes;
  // They are sorted, disjoint and not empty, and two that touch differ in their source. Bytes
  // outside every span are the template's own.
  std::vector<Span> spans;
};

}  // namespace ingot::runtime::jinja
