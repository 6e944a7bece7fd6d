#include "runtime/text/pre_tokenizer.h"

#include <string>

#include "core/io/limits.h"
#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

template <class Visit>
void for_each_number(std::string_view text, bool whole_runs, const Visit& visit) {
  for (size_t end = 0; end < text.size();) {
    const size_t begin = end;
    if (!is_number(next_character(text, end))) continue;
    if (whole_runs) end = skip_forward(text, end, is_number);
    visit(begin, end);
  }
}

}  // namespace

PreTokenizer::PreTokenizer(std::span<const SplitSpec> splits) {
  limits::check(splits.size(), limits::kPreTokenizerSteps, "pre_tokenizer steps");
  for (const SplitSpec& split : splits) {
    Step& step = steps_.emplace_back(Step{split.kind, split.drops_gaps});
    if (split.kind == SplitSpec::kRegex) step.regex = Regex(split.pattern);
    if (split.kind == SplitSpec::kLiteral) step.regex = Regex::literal(split.pattern);
  }
}

void PreTokenizer::split_from(size_t step, std::string_view text, const Visit& visit) const {
  if (text.empty()) return;
  if (step == steps_.size()) {
    visit(text);
    return;
  }
  const auto& [kind, drops_gaps, regex] = steps_[step];
  if (kind == SplitSpec::kPrefixSpace) {
    std::string spaced = text.starts_with(' ') ? "" : " ";
    spaced += text;
    split_from(step + 1, spaced, visit);
    return;
  }
  size_t done = 0;
  const auto isolate = [&](size_t begin, size_t end) {
    if (!drops_gaps) split_from(step + 1, text.substr(done, begin - done), visit);
    split_from(step + 1, text.substr(begin, end - begin), visit);
    done = end;
  };
  if (regex) {
    regex->for_each_match(text, std::cref(isolate));
  } else {
    for_each_number(text, kind == SplitSpec::kDigitRuns, isolate);
  }
  if (!drops_gaps) split_from(step + 1, text.substr(done), visit);
}

}  // namespace ingot::runtime
