#include "ptq/data/messages.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/error.h"
#include "core/names.h"

namespace ingot::ptq {
namespace {

using runtime::Role;

constexpr FieldNames kRoleNames = {"role", "from"};
constexpr FieldNames kContentNames = {"content", "value", "text"};
// Roles whose content is the call of a tool.
constexpr FieldNames kCallingRoles = {"function_call", "tool_call"};

constexpr FieldNames kTextParts = {"text", "input_text", "output_text"};
constexpr FieldNames kReasoningParts = {"thinking", "reasoning"};
constexpr FieldNames kCallParts = {"tool_call", "tool_use"};
constexpr FieldNames kMedia = {"image",       "images", "image_url", "image_path",
                               "input_image", "audio",  "audios",    "audio_url",
                               "input_audio", "video",  "videos",    "video_url"};

// A message whose calls are not yet printed, since the next message may add to them.
struct Turn {
  runtime::Message message;
  RecordJson calls = RecordJson::array();
  bool is_only_calls = false;
  bool has_weight_one = false;
};

Role role_of(std::string_view name) {
  if (is_named(name, {"human"})) return Role::kUser;
  if (is_named(name, {"gpt", "chatgpt", "model"}) || is_named(name, kCallingRoles))
    return Role::kAssistant;
  if (is_named(name, {"observation", "function", "function_response", "tool_response", "ipython"}))
    return Role::kTool;
  return runtime::role_named(lower_case(name.size() > 40 ? format("{:.40}", name) : name));
}

// What the fields of a message or of a part say about its loss, if anything.
struct Mask {
  bool is_trained;
  std::string_view name;
};

std::optional<Mask> mask_of(Fields& fields) {
  fields.refuse({"train_detail", "train_details", "training_detail", "training_details", "mask"},
                "a turn is trained whole or not at all, as its 'weight' of 1 or 0 says");
  std::optional<Mask> mask;
  for (const std::string_view name :
       {"train", "training", "trainable", "loss", "loss_weight", "loss_scale", "loss_mask",
        "step_loss_mask", "masked", "weight"}) {
    const Field* field = fields.take_filled({name});
    if (field == nullptr) continue;
    const bool is_trained = field->flag() != (name == "masked");
    if (!mask) mask = {is_trained, field->name};
    require(mask->is_trained == is_trained, "'{}' and '{}' disagree", mask->name, field->name);
  }
  return mask;
}

void add_part(RecordJson& part, const ToolUse& tools, Turn& turn) {
  if (part.is_string()) {
    turn.message.content += part.get_ref<const std::string&>();
    return;
  }
  Fields fields(part);
  const Field* type_field = fields.find({"type"});
  const std::string type = type_field == nullptr ? "text" : type_field->text();
  if (const std::optional<Mask> mask = mask_of(fields);
      mask &&
      mask->is_trained != (turn.message.role == Role::kAssistant && turn.message.is_trained)) {
    fail(ErrorCode::kUnsupported,
         "'{}' of a part cannot be honoured: a turn is trained whole or not at all", mask->name);
  }
  if (is_named(type, kTextParts)) {
    refuse_media(fields);
    turn.message.content += fields.take_required({"text", "value", "content"}).text();
  } else if (is_named(type, kReasoningParts)) {
    turn.message.reasoning +=
        fields.take_required({"thinking", "reasoning", "text", "value", "content"}).text();
  } else if (is_named(type, kCallParts)) {
    const Field* call = fields.find({"value", "tool_call"});
    tools.add_calls(call == nullptr ? part : call->value, turn.calls);
  } else {
    fail(ErrorCode::kUnsupported,
         "a part of type '{:.40}' cannot be honoured: Ingot reads text, reasoning and tool calls",
         type);
  }
}

// A tool's result may be any JSON, and so a list of something else.
bool is_list_of_parts(const RecordJson& content) {
  return content.is_array() && std::ranges::any_of(content, [](const RecordJson& item) {
           const auto type = item.find("type");
           if (type == item.end() || !type->is_string()) return false;
           const auto& name = type->get_ref<const std::string&>();
           return is_named(name, kTextParts) || is_named(name, kMedia);
         });
}

void read_content(const Field& content, const ToolUse& tools, Turn& turn) {
  RecordJson& value = content.value;
  if (turn.message.role == Role::kTool && !value.is_string() && !is_list_of_parts(value)) {
    turn.message.content = print_record_json(value, /*spaced=*/true);
  } else if (value.is_array()) {
    for (RecordJson& part : value) add_part(part, tools, turn);
  } else {
    turn.message.content = content.text();
  }
}

// LLaMA-Factory lets reasoning lead the JSON of a call.
void read_calls_in_content(const Field& content, const ToolUse& tools, Turn& turn) {
  constexpr std::string_view kOpen = "<think>";
  constexpr std::string_view kClose = "</think>";
  const std::string text = content.value.is_string() ? content.text() : "";
  if (const size_t end = text.find(kClose); text.starts_with(kOpen) && end != std::string::npos) {
    std::string& reasoning = turn.message.reasoning = text.substr(kOpen.size(), end - kOpen.size());
    reasoning.erase(reasoning.find_last_not_of('\n') + 1);
    reasoning.erase(0, reasoning.find_first_not_of('\n'));
    content.value = text.substr(end + kClose.size());
  }
  with_subject("the tool call", [&] { tools.add_calls(content.value, turn.calls); });
}

void read_mask(Fields& fields, Turn& turn) {
  const std::optional<Mask> mask = mask_of(fields);
  if (!mask) return;
  if (turn.message.role == Role::kAssistant) {
    turn.message.is_trained = mask->is_trained;
  } else if (mask->is_trained && mask->name == "weight") {
    turn.has_weight_one = true;
  } else if (mask->is_trained) {
    fail(ErrorCode::kUnsupported,
         "'{}' on a {} turn cannot be honoured: only the assistant's turns are trained", mask->name,
         name_of(turn.message.role));
  }
}

Turn turn_of(RecordJson& json, const ToolUse& tools) {
  Fields fields(decoded(json));
  const std::string role = fields.take_required(kRoleNames).text();
  Turn turn = {{role_of(role)}};
  runtime::Message& message = turn.message;
  turn.is_only_calls = is_named(role, kCallingRoles);
  refuse_media(fields);
  read_mask(fields, turn);

  const Field* content = fields.take(kContentNames);
  if (content != nullptr)
    (turn.is_only_calls ? read_calls_in_content : read_content)(*content, tools, turn);
  for (const std::string_view name : kReasoningNames) {
    const Field* field = fields.take({name});
    if (field == nullptr || field->is_blank()) continue;
    require(message.reasoning.empty() || message.reasoning == field->text(),
            "'{}' differs from the turn's other reasoning", field->name);
    message.reasoning = field->text();
  }
  for (const std::string_view name : {"tool_calls", "function_call", "function_calls"}) {
    const Field* field = fields.take({name});
    if (field == nullptr || field->is_blank()) continue;
    with_subject(format("'{}'", field->name), [&] { tools.add_calls(field->value, turn.calls); });
  }
  const bool has_more = !turn.calls.empty() || !message.reasoning.empty();
  require(!has_more || message.role == Role::kAssistant,
          "a {} turn has reasoning or tool calls, which only the assistant's can",
          name_of(message.role));
  if (content == nullptr && !has_more) fields.take_required(kContentNames);

  RecordJson others = RecordJson::object();
  for (Field* field : fields.unused())
    append_field(others, std::string(field->name), std::move(field->value));
  if (!others.empty()) message.other_fields_json = print_record_json(others);
  return turn;
}

bool shows_padding(const RecordJson& message) {
  const auto calls = message.find("tool_calls");
  const auto role = message.find("role");
  return calls != message.end() && calls->is_null() && role != message.end() && *role == "user";
}

// Some files give each call a message of its own, after the assistant's words.
bool continues(const Turn& turn, const Turn& previous) {
  return turn.is_only_calls && previous.message.role == Role::kAssistant &&
         turn.message.is_trained == previous.message.is_trained && turn.message.reasoning.empty() &&
         turn.message.other_fields_json.empty();
}

}  // namespace

bool spells_messages(std::string_view text) {
  const auto opens_with = [](std::string_view& rest, char bracket) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    if (!rest.starts_with(bracket)) return false;
    rest.remove_prefix(1);
    return true;
  };
  const auto has_key = [&](std::string_view key) {
    return contains(text, format("\"{}\":", key)) || contains(text, format("'{}':", key));
  };
  return opens_with(text, '[') && opens_with(text, '{') &&
         ((has_key("role") && has_key("content")) || (has_key("from") && has_key("value")));
}

bool is_sharegpt(RecordJson& list) {
  return !list.empty() && list[0].contains("from") && !list[0].contains("role");
}

void refuse_media(Fields& fields) { fields.refuse(kMedia, "Ingot's models read only text"); }

std::vector<runtime::Message> read_messages(RecordJson& list, ToolUse& tools) {
  if (std::ranges::any_of(list, shows_padding)) tools.note_padding();
  std::vector<Turn> turns;
  for (size_t i = 0; i < list.size(); ++i) {
    Turn turn =
        with_subject("message " + std::to_string(i + 1), [&] { return turn_of(list[i], tools); });
    if (turns.empty() || !continues(turn, turns.back())) {
      turns.push_back(std::move(turn));
    } else {
      for (RecordJson& call : turn.calls) turns.back().calls.push_back(std::move(call));
    }
  }
  // A weight of 1 on every turn is a default that says nothing. Beside a 0, it asks for a loss.
  if (std::ranges::any_of(turns, &Turn::has_weight_one) &&
      std::ranges::any_of(turns, [](const Turn& turn) { return !turn.message.is_trained; })) {
    fail(ErrorCode::kUnsupported,
         "'weight' 1 on a turn that is not the assistant's cannot be honoured: only the "
         "assistant's turns are trained");
  }
  std::vector<runtime::Message> messages;
  for (Turn& turn : turns) {
    if (!turn.calls.empty()) turn.message.tool_calls_json = print_record_json(turn.calls);
    messages.push_back(std::move(turn.message));
  }
  return messages;
}

}  // namespace ingot::ptq
