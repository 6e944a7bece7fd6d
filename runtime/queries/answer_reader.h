#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/constraints/guide.h"

namespace ingot::runtime {

struct AnswerText {
  std::string reasoning;
  std::string content;

  AnswerText& operator+=(const AnswerText& more) {
    reasoning += more.reasoning;
    content += more.content;
    return *this;
  }
};

// Divides what a model writes into reasoning, content and calls of tools, as it comes. However the
// text is cut into pieces, the parts are the same.
class AnswerReader {
 public:
  AnswerReader() = default;  // All is content.
  // Unless `calls_follow_content`, an answer is either calls or content.
  AnswerReader(const Reasoning& reasoning, std::shared_ptr<const CallReader> calls,
               bool calls_follow_content);

  // What is now known to be reasoning or content. What may start a tag is held back.
  AnswerText push(std::string_view piece);
  // Ends the text, and gives the rest.
  AnswerText flush();
  // After that. None if calls were begun and not finished.
  std::optional<std::vector<ToolCall>> calls() const;

 private:
  enum class Stage : uint8_t {
    kStart,
    kBeforeReasoning,
    kReasoning,
    kAfterReasoning,
    kContent,
    kCalls
  };

  // Each takes what it can of held_, and may move on to the next stage.
  void read_start(bool is_last);
  void read_reasoning(bool is_last, std::string& reasoning);
  void read_content(bool is_last, std::string& content);
  AnswerText read(bool is_last);

  Reasoning reasoning_;
  std::shared_ptr<const CallReader> calls_;
  bool calls_follow_content_ = true;
  Stage stage_ = Stage::kContent;
  bool may_call_ = false;
  std::string held_;
};

}  // namespace ingot::runtime
