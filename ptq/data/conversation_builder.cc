#include "ptq/data/conversation_builder.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "ptq/data/messages.h"

namespace ingot::ptq {
namespace {

using runtime::Role;

std::string documents_json(Fields& record) {
  const Field* field = record.take_filled({"documents"});
  if (field == nullptr) return "";
  for (RecordJson& document : field->list()) {
    if (document.is_object()) remove_nulls(document);
  }
  return print_record_json(field->value);
}

std::string variables_json(Fields& record) {
  const Field* kwargs = record.take_filled({"chat_template_kwargs"});
  RecordJson variables = kwargs == nullptr ? RecordJson::object() : std::move(kwargs->object());
  remove_nulls(variables);
  const auto add = [&](const char* name, const RecordJson& value) {
    if (!variables.contains(name)) append_field(variables, name, value);
    require(variables[name] == value, "'{}' differs from that in 'chat_template_kwargs'", name);
  };
  if (const Field* field = record.take_filled({"enable_thinking"}))
    add("enable_thinking", field->flag());
  if (const Field* field = record.take_filled({"reasoning_effort"}))
    add("reasoning_effort", field->text());
  return variables.empty() ? "" : print_record_json(variables);
}

}  // namespace

ConversationBuilder::ConversationBuilder(Fields& record, bool wraps_tools)
    : record_(record), tools_(record, wraps_tools) {
  refuse_media(record);
  record.refuse({"chat_template"}, "one template lays out all records");
}

void ConversationBuilder::add(runtime::Message message) {
  conversation_.messages.push_back(std::move(message));
}

void ConversationBuilder::add_messages(const Field& list, bool is_trained) {
  RecordJson& items = list.list();
  for (runtime::Message& message :
       with_subject(format("'{}'", list.name), [&] { return read_messages(items, tools_); })) {
    if (!is_trained && message.role == Role::kAssistant) message.is_trained = false;
    add(std::move(message));
  }
}

void ConversationBuilder::add_history() {
  const Field* history = record_.take_filled({"history"});
  if (history == nullptr) return;
  RecordJson& turns = history->list();
  if (!turns.empty() && turns[0].is_object()) return add_messages(*history, /*is_trained=*/true);
  for (RecordJson& pair : turns) {
    require(pair.is_array() && pair.size() == 2,
            "each item of 'history' must be a list of a question and its answer");
    add({Role::kUser, Field{history->name, pair[0]}.text()});
    add({Role::kAssistant, Field{history->name, pair[1]}.text()});
  }
}

void ConversationBuilder::add_system_message() {
  std::vector<runtime::Message>& messages = conversation_.messages;
  for (const std::string_view name : kSystemNames) {
    const Field* field = record_.take_filled({name});
    if (field == nullptr) continue;
    if (messages[0].role != Role::kSystem) {
      messages.insert(messages.begin(), {Role::kSystem, field->text()});
    } else if (!contains(messages[0].content, field->text())) {
      record_.refuse({name}, "the conversation has another system message; remove one of the two");
    }
  }
}

runtime::Conversation ConversationBuilder::finish() {
  require(!conversation_.messages.empty(), "the conversation has no messages");
  add_system_message();
  conversation_.tools_json = tools_.tools_json();
  conversation_.documents_json = documents_json(record_);
  conversation_.variables_json = variables_json(record_);
  return std::move(conversation_);
}

}  // namespace ingot::ptq
