#include "ptq/data/encoder.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/error.h"
#include "ptq/data/pinned_template.h"
#include "runtime/text/builtin_templates.h"

namespace ingot::ptq {
namespace {

using runtime::ChatTokens;
using runtime::Role;

constexpr size_t kBytesPerPart = 1 << 18;

void check_vocabulary(std::span<const int32_t> ids, const DataEncoding& encoding) {
  for (const int32_t id : ids) {
    if (id < encoding.vocabulary) continue;
    fail(ErrorCode::kInvalidArgument,
         "the token '{}' is outside the model's vocabulary: its id is {}, and the embedding has "
         "only {} rows",
         encoding.tokenizer.decode({&id, 1}), id, encoding.vocabulary);
  }
}

// Before the space that follows a word, where pre-tokenizers cut too, so the parts' ids are those
// of the whole. A text without one is cut between characters.
size_t end_of_part(std::string_view text) {
  for (size_t at = kBytesPerPart; at > 0; --at) {
    if (text[at] == ' ' && static_cast<uint8_t>(text[at - 1]) > ' ') return at;
  }
  size_t at = kBytesPerPart;
  while (at > kBytesPerPart - 3 && (text[at] & 0xC0) == 0x80) --at;
  return at;
}

bool is_blank(std::string_view text) {
  return text.find_first_not_of(" \t\r\n") == std::string_view::npos;
}

}  // namespace

TextEncoder::TextEncoder(const DataEncoding& encoding, std::string name, Visit visit)
    : encoding_(encoding), name_(std::move(name)), visit_(std::move(visit)) {
  check_vocabulary(encoding.tokenizer.opening(), encoding);
  visit_(encoding.tokenizer.opening());
}

std::vector<int32_t> TextEncoder::encode(std::string_view text) {
  std::vector<int32_t> ids =
      encoding_.tokenizer.encode(text, {.post_process = false, .after = previous_});
  check_vocabulary(ids, encoding_);
  if (!ids.empty()) previous_ = ids.back();
  return ids;
}

void TextEncoder::encode_part(std::string_view part) {
  std::vector<int32_t> ids;
  try {
    ids = encode(part);
  } catch (const Error&) {
    // Again, a line at a time, to say where.
    for (size_t at = 0, end = 0; at < part.size(); at = end + 1) {
      end = std::min(part.find('\n', at), part.size());
      with_subject(format("{}, line {}", name_, line_++),
                   [&] { encode(part.substr(at, end - at)); });
    }
    throw;
  }
  line_ += std::ranges::count(part, '\n');
  is_blank_ = is_blank_ && is_blank(part);
  visit_(ids);
}

void TextEncoder::add(std::string_view block) {
  pending_ += block;
  while (pending_.size() > kBytesPerPart) {
    const size_t end = end_of_part(pending_);
    encode_part({pending_.data(), end});
    pending_.erase(0, end);
  }
}

void TextEncoder::finish() {
  encode_part(std::exchange(pending_, {}));
  require(!is_blank_, "{} is empty: it holds no text", name_);
}

RecordEncoder::RecordEncoder(const DataEncoding& encoding) : encoding_(encoding) {
  // A choice that cannot work is refused whatever the data.
  if (!encoding.chat_format.empty() || !encoding.variables_json.empty()) chat_format();
}

const runtime::ChatFormat& RecordEncoder::chat_format() {
  if (chat_format_) return *chat_format_;
  const runtime::Tokenizer& tokenizer = encoding_.tokenizer;
  runtime::ChatSettings settings = tokenizer.chat();
  std::string name = encoding_.chat_format;
  if (name.empty() && settings.chat_template.empty()) {
    name = runtime::builtin_template_fitting(tokenizer);
    if (name.empty()) name = "plain";
  }
  // This checks the template, the name and the variables.
  const runtime::ChatFormat unpinned(tokenizer, name, {}, encoding_.variables_json);
  if (!name.empty()) {
    settings.chat_template = runtime::builtin_template(name, tokenizer);
    settings.named_chat_templates.clear();
  }
  check_can_be_pinned(encoding_.variables_json, settings);
  pin_variables(encoding_.variables_json, settings);
  pin_clock(encoding_.time.value_or(local_time()), settings);
  const std::optional<int32_t> end = unpinned.end_of_answer();
  if (end && std::ranges::count(settings.stop_tokens, *end) == 0)
    settings.stop_tokens.push_back(*end);
  taught_ = {std::string(unpinned.name()), settings};
  return chat_format_.emplace(tokenizer.with_chat(std::move(settings)));
}

// Whether it is a stop token, or the end of a turn in a chat that the user has laid out.
bool RecordEncoder::ends_text(int32_t token) {
  const runtime::Tokenizer& tokenizer = encoding_.tokenizer;
  if (token == encoding_.end_token || std::ranges::count(tokenizer.chat().stop_tokens, token) > 0)
    return true;
  if (!tokenizer.is_special(token) || std::ranges::count(tokenizer.opening(), token) > 0)
    return false;
  if (!std::exchange(has_tried_format_, true)) {
    try {
      chat_format();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // Laying records out by hand is the way around a template that cannot be run.
    }
  }
  const bool ends_turn = chat_format_ && token == chat_format_->end_of_answer();
  is_chat_taught_ = is_chat_taught_ || ends_turn;
  return ends_turn;
}

ChatTokens RecordEncoder::framed(const std::vector<int32_t>& prompt, std::vector<int32_t> answer) {
  const auto ends = [&](int32_t token) { return ends_text(token); };
  // A template's line end after the last end token is nothing that the model writes.
  const auto after_end = std::ranges::find_if(std::views::reverse(answer), ends).base();
  const bool has_end = after_end != answer.begin() &&
                       is_blank(encoding_.tokenizer.decode({after_end, answer.end()}));
  if (has_end) {
    // Nor is a second end token, since writing stops at the first.
    auto length = after_end - answer.begin();
    for (auto token = after_end - 1;
         token != answer.begin() &&
         (ends(token[-1]) || is_blank(encoding_.tokenizer.decode({token - 1, 1})));
         --token) {
      if (ends(token[-1])) length = token - answer.begin();
    }
    answer.resize(length);
  } else {
    // After a prompt that is laid out as a chat, an answer ends as the turns before it do.
    const auto earlier = std::views::reverse(prompt | std::views::drop(1));
    const auto found = std::ranges::find_if(earlier, ends);
    if (const auto end = found != earlier.end() ? *found : encoding_.end_token)
      answer.push_back(*end);
  }
  ChatTokens tokens = {prompt, std::vector<bool>(prompt.size(), false)};
  tokens.ids.insert(tokens.ids.end(), answer.begin(), answer.end());
  tokens.is_answer.resize(tokens.ids.size(), true);
  return tokens;
}

std::vector<ChatTokens> RecordEncoder::encode(const runtime::Conversation& conversation) {
  const std::vector<runtime::Message>& messages = conversation.messages;
  require(std::ranges::count(messages, Role::kAssistant, &runtime::Message::role) > 0,
          "the conversation has no assistant turn, so there is nothing to learn from it");
  std::vector<ChatTokens> sequences;
  try {
    sequences = chat_format().examples(conversation);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnsupported || !chat_format_) throw;
    fail(error.code(),
         "{}. Change the record, or use another template: --chat-format chatml holds tools and "
         "reasoning",
         error.what());
  }
  is_chat_taught_ = true;
  const auto system = messages.front().role == Role::kSystem
                          ? std::optional(messages.front().content)
                          : std::nullopt;
  const bool is_first = taught_.conversations++ == 0;
  if (taught_.system != system) taught_.system = is_first ? system : std::nullopt;
  common_variables_ = is_first ? conversation.variables_json
                               : common_variables(common_variables_, conversation.variables_json);
  return sequences;
}

std::vector<ChatTokens> RecordEncoder::encode(const Record& record) {
  const runtime::Tokenizer& tokenizer = encoding_.tokenizer;
  std::vector<ChatTokens> sequences;
  if (const auto* conversation = std::get_if<runtime::Conversation>(&record)) {
    sequences = encode(*conversation);
  } else if (const auto* pair = std::get_if<Completion>(&record)) {
    // The prompt has the ids that it has in `generate`, special tokens and all.
    const std::vector<int32_t> prompt = tokenizer.encode_prompt(pair->prompt);
    runtime::EncodeOptions place = {.post_process = false};
    if (!pair->prompt.empty() && !prompt.empty()) place.after = prompt.back();
    sequences = {framed(prompt, tokenizer.encode(pair->completion, place))};
  } else if (const std::string& text = std::get<Document>(record).text; !text.empty()) {
    std::vector<int32_t> ids = tokenizer.encode_prompt(text);
    const auto body = ids.begin() + std::ssize(tokenizer.opening());
    sequences = {framed({ids.begin(), body}, {body, ids.end()})};
  }
  for (ChatTokens& tokens : sequences) {
    check_vocabulary(tokens.ids, encoding_);
    if (!tokens.ids.empty()) tokens.is_answer[0] = false;
  }
  std::erase_if(sequences, [](const ChatTokens& tokens) {
    return std::ranges::count(tokens.is_answer, true) == 0;
  });
  return sequences;
}

std::optional<TaughtChat> RecordEncoder::taught_chat() const {
  if (!is_chat_taught_) return std::nullopt;
  TaughtChat taught = taught_;
  pin_variables(common_variables_, taught.settings);
  return taught;
}

}  // namespace ingot::ptq
