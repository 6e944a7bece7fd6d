#include "tools/cli/answer_text.h"

#include <string_view>

#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

constexpr size_t kLineBytes = 160;

// On one line, and cut between characters to its start or to its end.
std::string brief(std::string_view text, bool keeps_end = false) {
  std::string line;
  for (const char letter : printable(text)) line += letter == '\n' ? "\\n" : std::string(1, letter);
  if (line.size() <= kLineBytes) return line;
  size_t cut = keeps_end ? line.size() - kLineBytes : kLineBytes;
  while ((line[cut] & 0xC0) == 0x80) --cut;
  return keeps_end ? "..." + line.substr(cut) : line.substr(0, cut) + "...";
}

}  // namespace

std::string samples_text(const std::vector<report::AnswerSample>& samples) {
  std::string text;
  for (const report::AnswerSample& sample : samples) {
    text +=
        format("\nprompt   {}\ntarget   {}\n", brief(sample.prompt, true), brief(sample.target));
    if (sample.float_answer) text += format("float    {}\n", brief(*sample.float_answer));
    text += format("{:9}{}\n", sample.outcome(), brief(sample.answer));
  }
  return text;
}

}  // namespace ingot::cli
