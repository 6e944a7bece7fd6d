#include "ptq/data/layouts.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/error.h"
#include "ptq/data/conversation_builder.h"
#include "ptq/data/messages.h"

namespace ingot::ptq {
namespace {

using runtime::Conversation;
using runtime::Role;

constexpr FieldNames kConversations = {"messages", "conversations", "conversation"};
constexpr FieldNames kQuestions = {"instruction", "question", "prompt", "input"};
constexpr FieldNames kAnswers = {"completion", "output", "response", "solution", "answer"};
// These are as often metadata, so they count only where nothing else does.
constexpr FieldNames kOtherQuestions = {"query", "problem", "inputs", "user", "human"};
constexpr FieldNames kOtherAnswers = {"assistant", "reply", "outputs", "target", "targets"};
// What a question cannot be answered without.
constexpr FieldNames kContexts = {"instruction", "input",   "context", "contexts", "passage",
                                  "document",    "choices", "options", "suffix"};
constexpr FieldNames kPreferences = {"rejected", "chosen", "rejected_response"};

bool holds_messages(const Field& field, bool may_be_spelled) {
  if (field.value.is_string()) return may_be_spelled && spells_messages(field.text());
  return field.value.is_array() && !field.value.empty() && field.value[0].is_object();
}

// Fails for an unused field of these names, unless it only repeats part of `text`.
void refuse_unless_repeated(Fields& fields, FieldNames names, std::string_view text,
                            std::string_view advice) {
  for (const std::string_view name : names) {
    const Field* field = fields.find_filled({name});
    if (field == nullptr || field->is_used) continue;
    if (field->value.is_primitive() && (field->value.is_boolean() || contains(text, field->text())))
      continue;
    fields.refuse({name}, advice);
  }
}

void refuse_tokens_and_weights(Fields& fields) {
  constexpr std::string_view kTokens = "Ingot tokenizes and masks the text itself; remove it";
  fields.refuse({"input_ids", "loss_mask", "completion_mask", "assistant_masks"}, kTokens);
  if (const Field* labels = fields.find({"labels"})) {
    // PyTorch's mark of a masked token tells these from the classes of a text.
    if (contains(print_record_json(labels->value), "-100")) fields.refuse({"labels"}, kTokens);
  }
  for (const std::string_view name : {"weight", "sample_weight", "loss_weight", "train"}) {
    const Field* field = fields.find_filled({name});
    if (field == nullptr || field->value.is_structured() || field->as_flag() == true) continue;
    // Words, such as "2 kg", are metadata.
    if (field->as_flag() == false ||
        field->text().find_first_not_of("0123456789.eE+-") == std::string::npos)
      fields.refuse({name}, "all records count alike; remove the field, or the record");
  }
}

// Only what was preferred may be learned, so a rejected answer must not pass for one.
void refuse_preferences(Fields& fields) {
  const Field* field = fields.find_filled(kPreferences);
  if (field == nullptr || (field->value.is_boolean() && fields.find({"text"}) != nullptr)) return;
  fields.refuse(kPreferences,
                "Ingot does not train on preferences. To learn the chosen answers, rename 'chosen' "
                "to 'response' (or to 'messages', if it is the whole chat) and remove 'rejected'");
}

void refuse_undesirable(Fields& fields) {
  const Field* label = fields.find({"label", "kto_tag"});
  if (label != nullptr && label->value.is_primitive() &&
      is_named(label->value.is_string() ? label->text() : print_record_json(label->value),
               {"false"})) {
    fields.refuse({label->name},
                  "false marks an answer to avoid, and Ingot does not train on preferences; remove "
                  "such records");
  }
}

Conversation from_messages(Fields& fields, Field& list) {
  list.is_used = true;
  refuse_undesirable(fields);
  ConversationBuilder builder(fields, is_sharegpt(list.list()));
  if (const Field* history = fields.find({"history"});
      history != nullptr && history->value.is_array())
    fields.refuse({"history"}, format("put its turns into '{}'", list.name));
  builder.add_messages(list, /*is_trained=*/true);
  Conversation conversation = builder.finish();

  std::string said;
  for (const runtime::Message& message : conversation.messages)
    said.append(message.reasoning).append(message.content);
  const std::string advice = format("put it into its turn of '{}'", list.name);
  refuse_unless_repeated(fields, kReasoningNames, said, advice);
  if (conversation.messages.back().role != Role::kAssistant)
    refuse_unless_repeated(fields, kAnswers, said, advice);
  if (conversation.messages.front().role == Role::kAssistant)
    refuse_unless_repeated(fields, kQuestions, said, advice);
  return conversation;
}

Record from_column(Fields& fields, const std::string& name, bool is_table) {
  if (is_table && fields.find({name}) == nullptr && !fields.name_of({name}).empty())
    return Document{};
  Field& column = fields.take_required({name});
  if (!holds_messages(column, /*may_be_spelled=*/true)) return Document{column.text()};
  refuse_tokens_and_weights(fields);
  return from_messages(fields, column);
}

Completion from_completion(Fields& fields, const Field& prompt, const Field& completion) {
  Completion pair = {prompt.text(), completion.text()};
  refuse_media(fields);
  constexpr std::string_view kNoTemplate =
      "'prompt' and 'completion' are trained as they are, with no template. Rename 'completion' to "
      "'response' to make them a conversation";
  refuse_unless_repeated(fields, kContexts, pair.prompt, "join it to 'prompt'");
  refuse_unless_repeated(fields, kSystemNames, pair.prompt, kNoTemplate);
  refuse_unless_repeated(fields, kReasoningNames, pair.prompt + pair.completion, kNoTemplate);
  fields.refuse(
      {"history", "tools", "functions", "documents", "chat_template_kwargs", "enable_thinking"},
      kNoTemplate);
  return pair;
}

// LLaMA-Factory and axolotl both put a line break between Alpaca's instruction and its input.
std::string user_turn(Fields& fields, const Field& question) {
  std::string text = question.text();
  if (is_named(question.name, {"instruction"})) {
    const Field* input = fields.take({"input"});
    if (input == nullptr || input->text().empty()) input = fields.take({"context"});
    if (input != nullptr && !input->text().empty())
      text.append(text.empty() ? "" : "\n").append(input->text());
  }
  const std::string advice = format(
      "join it to '{}', or name the two 'instruction' and 'input', which are joined in that order",
      question.name);
  refuse_unless_repeated(fields, kContexts, text, advice);
  // A `prompt` may be the question in some template.
  for (const std::string_view name : {"question", "prompt"}) {
    const Field* other = fields.find({name});
    if (other != nullptr && !(other->value.is_string() && contains(other->text(), question.text())))
      refuse_unless_repeated(fields, {name}, text, advice);
  }
  return text;
}

Record from_pair(Fields& fields, Field& question, Field* answer, const LayoutOptions& options) {
  question.is_used = true;
  if (answer != nullptr) answer->is_used = true;
  refuse_undesirable(fields);
  const bool question_is_list = holds_messages(question, options.is_table);
  const bool answer_is_list = answer != nullptr && holds_messages(*answer, options.is_table);
  if (options.needs_answer && is_named(question.name, {"prompt"}) &&
      is_named(answer->name, {"completion"}) && !question_is_list && !answer_is_list) {
    return from_completion(fields, question, *answer);
  }
  ConversationBuilder builder(fields, /*wraps_tools=*/false);
  builder.add_history();
  if (question_is_list) {
    builder.add_messages(question, /*is_trained=*/false);
  } else {
    builder.add({Role::kUser, user_turn(fields, question)});
  }
  if (answer_is_list) {
    builder.add_messages(*answer, /*is_trained=*/true);
    fields.refuse(kReasoningNames, format("put it into its turn of '{}'", answer->name));
  } else if (answer != nullptr) {
    const Field* reasoning = fields.take_filled(kReasoningNames);
    builder.add({Role::kAssistant, answer->text(), reasoning == nullptr ? "" : reasoning->text()});
    refuse_unless_repeated(fields, kAnswers, answer->text(),
                           format("'{}' is the answer; remove one of the two", answer->name));
  }
  return builder.finish();
}

[[noreturn]] void refuse_layout(Fields& fields, const Field* question, const Field* answer) {
  // The names may be right, and a value missing.
  const auto require_value = [&](FieldNames names) {
    if (!fields.name_of(names).empty()) fields.take_required(names);
  };
  if (question == nullptr) require_value(kQuestions);
  if (answer == nullptr) require_value(kAnswers);
  if (question == nullptr) require_value(kOtherQuestions);
  if (answer == nullptr) require_value(kOtherAnswers);
  require_value({"text", "messages"});
  require(fields.find({"messages"}) == nullptr, "'messages' has no messages");
  for (Field* field : fields.unused()) {
    if (!holds_messages(*field, /*may_be_spelled=*/true) || field == question) continue;
    fail(ErrorCode::kInvalidArgument,
         "no layout has the fields {}. If '{:.60}' holds messages, rename it to 'messages'. If it "
         "holds the records, save that list alone",
         fields.quoted_names(), field->name);
  }
  fail(ErrorCode::kInvalidArgument,
       "a record needs 'messages', or 'question' and 'answer', or 'prompt' and 'completion', or "
       "'text'; this has {}. Rename them, or name the one that holds the text with --text-column. "
       "A table's first row must hold the names",
       fields.quoted_names());
}

Field* find_conversation(Fields& fields) {
  if (Field* messages = fields.find_filled({"messages"})) return messages;
  Field* other = fields.find_filled(kConversations);
  const bool is_list =
      other != nullptr && (other->value.is_array() || holds_messages(*other, true));
  return is_list ? other : nullptr;
}

// Whether `chosen` is what `messages` holds, as in preference data that was made fit to learn from.
bool repeats_chosen(Fields& fields, const Field& messages) {
  const Field* chosen = fields.find({"chosen"});
  return chosen != nullptr && chosen->value == messages.value;
}

}  // namespace

bool is_layout_field(std::string_view name) {
  return is_named(name, {"text"}) || is_named(name, kConversations) ||
         std::ranges::any_of(
             std::array{kQuestions, kAnswers, kOtherQuestions, kOtherAnswers, kPreferences},
             [&](FieldNames names) { return is_named(name, names); });
}

// Data sets often repeat a record in several forms, so the richest one wins.
Record read_record(Fields& fields, const LayoutOptions& options) {
  if (options.text_column) return from_column(fields, *options.text_column, options.is_table);
  refuse_tokens_and_weights(fields);
  Field* messages = find_conversation(fields);
  if (messages == nullptr || !repeats_chosen(fields, *messages)) refuse_preferences(fields);
  if (messages != nullptr) return from_messages(fields, *messages);

  Field* text = fields.find({"text"});
  Field* answer = fields.find(kAnswers);
  // Some exports fill the columns that a row lacks with empty strings.
  if (text != nullptr && !text->is_blank() && answer != nullptr && answer->value == "" &&
      fields.find_filled(kQuestions) == nullptr)
    answer = nullptr;
  const bool is_completion = answer != nullptr && is_named(answer->name, {"completion"});
  Field* question = is_completion ? fields.find({"prompt"}) : nullptr;
  if (question != nullptr) return from_pair(fields, *question, answer, options);

  question = fields.find(kQuestions);
  if (text == nullptr) {
    if (question == nullptr) question = fields.find(kOtherQuestions);
    if (answer == nullptr) answer = fields.find(kOtherAnswers);
  } else if (answer != nullptr && !text->is_blank() && answer->value.is_string()) {
    // `text` is then no copy of the pair, but something that the answer depends on.
    refuse_unless_repeated(fields, {answer->name}, text->text(),
                           "'text' does not hold it. Rename 'text' to 'input' to learn the answer, "
                           "or pass --text-column text to learn the text");
  }
  if (question != nullptr && (answer != nullptr || !options.needs_answer))
    return from_pair(fields, *question, answer, options);
  if (text != nullptr || (options.is_table && question == nullptr && answer == nullptr &&
                          !fields.name_of({"text"}).empty())) {
    if (text != nullptr && holds_messages(*text, options.is_table))
      return from_messages(fields, *text);
    return Document{text == nullptr ? "" : fields.take_required({"text"}).text()};
  }
  refuse_layout(fields, question, answer);
}

runtime::Conversation parse_conversation(std::string_view json) {
  RecordJson value = parse_record_json(json);
  Fields fields(as_object(value));
  Record record = read_record(fields, {.needs_answer = false});
  auto* conversation = std::get_if<runtime::Conversation>(&record);
  require(conversation != nullptr, "'text' is no conversation; give 'messages'");
  return std::move(*conversation);
}

}  // namespace ingot::ptq
