#include "tools/cli/answer_text.h"

#include <algorithm>
#include <string_view>

#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

constexpr size_t kSamples = 4;
constexpr size_t kMostWrongSamples = 3;  // Unless too few are right.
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

std::vector<report::AnswerSample> samples_of(const ptq::Passages& questions,
                                             const runtime::Tokenizer& tokenizer,
                                             const qat::Answers& answers,
                                             const qat::Answers& before) {
  const bool any_right = std::ranges::any_of(answers.all, &qat::Answer::is_exact);
  std::vector<report::AnswerSample> samples;
  for (const bool is_exact : {false, true}) {
    const size_t most = !is_exact && any_right ? kMostWrongSamples : kSamples;
    for (size_t i = 0; i < answers.all.size() && samples.size() < most; ++i) {
      const qat::Answer& answer = answers.all[i];
      if (answer.is_exact != is_exact) continue;
      samples.push_back({qat::prompt_of(questions.at(static_cast<int64_t>(i)), tokenizer),
                         answer.target, answer.text, answer.is_exact, answer.has_ended});
      if (i < before.all.size()) samples.back().float_answer = before.all[i].text;
    }
  }
  return samples;
}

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
