#include "runtime/queries/answer_reader.h"

#include <algorithm>
#include <utility>

namespace ingot::runtime {
namespace {

constexpr std::string_view kBlank = " \n";
// A template puts up to so many between reasoning and content.
constexpr size_t kLineEndsAfterReasoning = 2;

// Where the tag starts; or else where the text ends in a start of it, unless it `is_last`; or else
// the text's end.
size_t start_of(std::string_view tag, std::string_view text, bool is_last) {
  if (const size_t at = text.find(tag); at != std::string_view::npos) return at;
  size_t at = is_last ? text.size() : text.size() - std::min(text.size(), tag.size());
  while (!tag.starts_with(text.substr(at))) ++at;
  return at;
}

// Moves what comes before `end`, but for any white space that it ends in.
void move_words(std::string& text, size_t end, std::string& target) {
  const size_t count = std::string_view(text).substr(0, end).find_last_not_of(kBlank) + 1;
  target.append(text, 0, count);
  text.erase(0, count);
}

}  // namespace

AnswerReader::AnswerReader(const Reasoning& reasoning, std::shared_ptr<const CallReader> calls,
                           bool calls_follow_content)
    : reasoning_(reasoning),
      calls_(std::move(calls)),
      calls_follow_content_(calls_follow_content),
      may_call_(calls_ != nullptr) {
  if (reasoning.start == Reasoning::Start::kOptional) stage_ = Stage::kStart;
  if (reasoning.start == Reasoning::Start::kOpened) stage_ = Stage::kBeforeReasoning;
}

AnswerText AnswerReader::push(std::string_view piece) {
  held_ += piece;
  return read(false);
}

AnswerText AnswerReader::flush() { return read(true); }

std::optional<std::vector<ToolCall>> AnswerReader::calls() const {
  return stage_ == Stage::kCalls ? calls_->read(held_) : std::vector<ToolCall>();
}

AnswerText AnswerReader::read(bool is_last) {
  AnswerText text;
  if (stage_ == Stage::kStart) read_start(is_last);
  if (stage_ == Stage::kBeforeReasoning) {
    held_.erase(0, held_.find_first_not_of(kBlank));
    if (!held_.empty()) stage_ = Stage::kReasoning;
  }
  if (stage_ == Stage::kReasoning) read_reasoning(is_last, text.reasoning);
  if (stage_ == Stage::kAfterReasoning) {
    const size_t count =
        std::min({held_.find_first_not_of('\n'), held_.size(), kLineEndsAfterReasoning});
    if (count == held_.size() && count < kLineEndsAfterReasoning) return text;
    held_.erase(0, count);
    stage_ = Stage::kContent;
  }
  if (stage_ == Stage::kContent) read_content(is_last, text.content);
  return text;
}

void AnswerReader::read_start(bool is_last) {
  const size_t first = std::min(held_.find_first_not_of(kBlank), held_.size());
  const std::string_view words = std::string_view(held_).substr(first);
  if (words.starts_with(reasoning_.open)) {
    held_.erase(0, first + reasoning_.open.size());
    stage_ = Stage::kBeforeReasoning;
  } else if (is_last || !reasoning_.open.starts_with(words)) {
    stage_ = Stage::kContent;
  }
}

void AnswerReader::read_reasoning(bool is_last, std::string& reasoning) {
  move_words(held_, start_of(reasoning_.close, held_, is_last), reasoning);
  if (const size_t at = held_.find(reasoning_.close); at != std::string::npos) {
    held_.erase(0, at + reasoning_.close.size());
    stage_ = Stage::kAfterReasoning;
  }
}

void AnswerReader::read_content(bool is_last, std::string& content) {
  size_t first = held_.size();
  for (size_t i = 0; may_call_ && i < calls_->openings().size(); ++i)
    first = std::min(first, start_of(calls_->openings()[i], held_, is_last));
  if (!calls_follow_content_ && first > 0) may_call_ = false;
  if (!may_call_ || (is_last && first == held_.size())) {
    content += std::exchange(held_, {});
    return;
  }
  const std::string_view rest = std::string_view(held_).substr(first);
  if (std::ranges::any_of(calls_->openings(),
                          [&](auto& opening) { return rest.starts_with(opening); }))
    stage_ = Stage::kCalls;
  move_words(held_, first, content);
  if (stage_ == Stage::kCalls) held_.erase(0, held_.find_first_not_of(kBlank));
}

}  // namespace ingot::runtime
