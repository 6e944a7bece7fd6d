#include "runtime/queries/query.h"

#include <xxhash.h>

#include <utility>

#include "core/error.h"
#include "core/standard_floats.h"

namespace ingot::runtime {
namespace {

// A text that is only somewhat too long is refused with its exact length.
constexpr int64_t kTokensCountedBeyondContext = 4096;

// Mistral's templates take only nine letters and digits. Each turn of a conversation has another
// prompt, and so other ids.
std::string id_of_call(std::span<const int32_t> prompt, const ToolCall& call, size_t index) {
  constexpr std::string_view kLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  uint64_t hash = XXH3_64bits_withSeed(prompt.data(), prompt.size_bytes(), index);
  hash = XXH3_64bits_withSeed(call.arguments_json.data(), call.arguments_json.size(), hash);
  std::string id;
  for (; id.size() < 9; hash /= kLetters.size()) id += kLetters[hash % kLetters.size()];
  return id;
}

bool lists_tools(const Conversation& conversation) {
  return conversation.tools_json.find_first_not_of("[] \t\r\n") != std::string::npos;
}

}  // namespace

std::shared_ptr<const Guide> guide_for(const Model& model) {
  return model.has_tokenizer() ? make_guide(model.tokenizer(), model.spec().vocabulary) : nullptr;
}

PreparedQuery::PreparedQuery(Model model, Query query, const Guide* guide, int64_t context)
    : model_(std::move(model)), options_(std::move(query.options)) {
  const StandardFloats mode;
  const int64_t most_tokens = context + kTokensCountedBeyondContext;
  Demands demands = {.format = std::move(query.format), .tools = query.tools};
  const bool must_call = query.tools.kind == ToolChoice::Kind::kRequired;
  needs_its_own_end_ = !demands.format.is_free() || must_call;
  std::optional<ChatFormat> chat;
  if (const auto* conversation = std::get_if<Conversation>(&query.prompt)) {
    require(!conversation->messages.empty(), "there are no messages");
    chat.emplace(model_.tokenizer(), query.chat_format, query.date, query.variables_json);
    ChatPrompt prompt = chat->prompt(*conversation, most_tokens);
    prompt.check_is_whole();
    prompt_ = std::move(prompt.ids);
    if (const auto end = chat->end_of_answer()) options_.stop_tokens.push_back(*end);
    // A built-in template has tags that the model may never have learned, and a constraint would
    // push it into them.
    if (chat->name() == "own" || !needs_its_own_end_) demands.reasoning = prompt.reasoning;
    if (lists_tools(*conversation) && query.tools.kind != ToolChoice::Kind::kNone) {
      demands.conversation = conversation;
      demands.chat = &*chat;
    }
  } else if (const auto* text = std::get_if<std::string>(&query.prompt)) {
    require(!text->empty(), "the prompt is empty");
    prompt_ = model_.tokenizer().encode_prompt(*text, most_tokens);
  } else {
    prompt_ = std::get<std::vector<int32_t>>(std::move(query.prompt));
  }
  require(!must_call || demands.conversation != nullptr,
          "a call is required, but there are no tools");
  model_.check_rows(prompt_);
  model_.transformer().check(prompt_, 0, context);
  if (query.scores_prompt) options_.scored_prompt_tokens = std::ssize(prompt_) - 1;
  if (!options_.sampling) options_.sampling = sampling_of(model_.generation());
  options_.sampling->check();

  Guidance guidance;
  if (needs_its_own_end_ || demands.conversation != nullptr) {
    require(guide != nullptr, "a constraint needs a tokenizer, which the model lacks");
    guidance = guide->guide(demands);
    options_.constraint = guidance.constraint;
  }
  reader_ = AnswerReader(demands.reasoning, guidance.calls, !needs_its_own_end_);
}

AnswerText PreparedQuery::read(std::string_view piece) {
  AnswerText added = reader_.push(piece);
  text_ += added;
  return added;
}

Answer PreparedQuery::finish(Generation generation, AnswerText& rest) {
  rest = reader_.flush();
  Answer answer = {.text = std::move(text_ += rest), .prompt_tokens = std::ssize(prompt_)};
  std::optional<std::vector<ToolCall>> calls = reader_.calls();
  const StopReason reason = generation.stop_reason;
  answer.is_cut_short = !calls || (reason != StopReason::kStopToken &&
                                   (reason != StopReason::kStopString || needs_its_own_end_));
  if (!answer.is_cut_short) answer.tool_calls = std::move(*calls);
  for (size_t i = 0; i < answer.tool_calls.size(); ++i)
    answer.tool_calls[i].id = id_of_call(prompt_, answer.tool_calls[i], i);
  answer.generation = std::move(generation);
  return answer;
}

}  // namespace ingot::runtime
