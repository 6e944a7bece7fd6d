#pragma once

#include <span>
#include <string>
#include <string_view>

namespace ingot::runtime {

// Ends a stream of text before the first of some strings, which may span its pieces.
class StopStrings {
 public:
  // They must outlive it. Fails if one is empty, or is not UTF-8.
  explicit StopStrings(std::span<const std::string> strings);

  // The text that is now known to come before any of them. What may start one is held back.
  std::string push(std::string_view piece);
  bool found() const { return found_; }
  // What is held back, when the text ends for another reason.
  std::string flush();

 private:
  std::span<const std::string> strings_;
  std::string held_;
  bool found_ = false;
};

}  // namespace ingot::runtime
