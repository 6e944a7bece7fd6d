#include "qat/answers.h"

#include <algorithm>
#include <span>
#include <string_view>

#include "core/cluster/exchange.h"
#include "runtime/text/chat_renderer.h"

namespace ingot::qat {
namespace {

// One pass over the weights serves a token of each. Answers do not depend on their company.
constexpr int64_t kAnswersAtOnce = 16;
constexpr int64_t kFewestAllowedTokens = 128;

// A question, cut before its last run of scored tokens.
struct Parts {
  Parts(const ptq::Passage& question, const runtime::Tokenizer& tokenizer) {
    size_t first = question.tokens.size();
    while (first > 1 && question.is_scored[first - 1]) --first;
    prompt = std::span(question.tokens).first(first);
    target = std::span(question.tokens).subspan(first);
    const int32_t last = target.back();
    if (tokenizer.is_special(last) || std::ranges::count(tokenizer.chat().stop_tokens, last) > 0) {
      end_tokens = {last};
      target = target.first(target.size() - 1);
    }
  }

  std::span<const int32_t> prompt;
  std::span<const int32_t> target;
  // The token after the target, if it has one. A chat ends there too, even with a model that does
  // not list it as a stop token.
  std::vector<int32_t> end_tokens;
};

std::string_view without_reasoning(std::string_view text) {
  constexpr std::string_view kEnd = "</think>";
  const size_t end = text.rfind(kEnd);
  return runtime::trimmed(end == std::string_view::npos ? text : text.substr(end + kEnd.size()));
}

// Appends for each question: 1 if its answer has ended, the number of its tokens, and those.
void write_answers(const runtime::Model& model, std::span<const ptq::Passage> questions,
                   const AnswerOptions& options, std::vector<int32_t>& written) {
  std::vector<runtime::Session> sessions;
  sessions.reserve(questions.size());
  std::vector<runtime::Request> requests;
  for (const ptq::Passage& question : questions) {
    const Parts parts(question, model.tokenizer());
    requests.push_back({&sessions.emplace_back(model, options.session),
                        parts.prompt,
                        {.max_tokens = options.max_tokens.value_or(
                             std::max(kFewestAllowedTokens, 2 * std::ssize(parts.target))),
                         .sampling = Sampling(),
                         .stop_tokens = parts.end_tokens}});
  }
  for (const runtime::Generation& result : runtime::Session::generate_together(requests)) {
    written.push_back(result.stop_reason == runtime::StopReason::kStopToken ? 1 : 0);
    written.push_back(static_cast<int32_t>(result.tokens.size()));
    written.insert(written.end(), result.tokens.begin(), result.tokens.end());
  }
}

double share_with(const std::vector<Answer>& answers, bool Answer::* property) {
  return static_cast<double>(std::ranges::count(answers, true, property)) /
         static_cast<double>(answers.size());
}

}  // namespace

double Answers::exact_match() const { return share_with(all, &Answer::is_exact); }

double Answers::ended() const { return share_with(all, &Answer::has_ended); }

Answers answer(const runtime::Model& model, const ptq::Passages& questions,
               const AnswerOptions& options) {
  const Mesh& mesh = options.mesh;
  const int64_t replicas = mesh.replicas->size();
  std::vector<int32_t> own;
  std::vector<ptq::Passage> waiting;
  for (int64_t index = mesh.replicas->rank(); index < questions.count; index += replicas) {
    if (options.progress && waiting.empty()) options.progress(index, questions.count);
    waiting.push_back(questions.at(index));
    if (std::ssize(waiting) == kAnswersAtOnce || index + replicas >= questions.count)
      write_answers(model, std::exchange(waiting, {}), options, own);
  }
  if (options.progress) options.progress(questions.count, questions.count);

  const std::vector<std::vector<int32_t>> written = gather_values<int32_t>(*mesh.replicas, own);
  std::vector<std::span<const int32_t>> unread(written.begin(), written.end());
  const runtime::Tokenizer& tokenizer = model.tokenizer();
  Answers answers;
  for (int64_t index = 0; index < questions.count; ++index) {
    std::span<const int32_t>& next = unread[index % replicas];
    const ptq::Passage question = questions.at(index);
    Answer& made = answers.all.emplace_back(
        tokenizer.decode(next.subspan(2, next[1]), {.continuation = true}),
        tokenizer.decode(Parts(question, tokenizer).target, {.continuation = true}), next[0] != 0);
    made.is_exact =
        made.has_ended && without_reasoning(made.text) == without_reasoning(made.target);
    next = next.subspan(2 + next[1]);
  }
  return answers;
}

std::string prompt_of(const ptq::Passage& question, const runtime::Tokenizer& tokenizer) {
  return tokenizer.decode(Parts(question, tokenizer).prompt);
}

}  // namespace ingot::qat
