#include "ptq/data/tool_use.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/error.h"

namespace ingot::ptq {
namespace {

const RecordJson& member(const RecordJson& object, const char* name) {
  static const RecordJson kNull;
  const auto found = object.find(name);
  return found == object.end() ? kNull : *found;
}

// JSON Schema has a use for null only under these keys.
bool has_stray_null(const RecordJson& schema) {
  if (!schema.is_structured()) return false;
  for (auto item = schema.begin(); item != schema.end(); ++item) {
    if (schema.is_object()) {
      if (is_named(item.key(), {"default", "const", "example", "examples"})) continue;
      if (item->is_null()) return true;
    }
    if (has_stray_null(*item)) return true;
  }
  return false;
}

// Removes null fields at every depth, but for those that `schema` requires.
void remove_padding(RecordJson& value, const RecordJson& schema) {
  if (value.is_array()) {
    const RecordJson& items = member(schema, "items");
    for (RecordJson& item : value) remove_padding(item, items);
  }
  if (!value.is_object()) return;
  std::set<std::string_view> required;
  for (const RecordJson& name : member(schema, "required")) {
    if (name.is_string()) required.insert(name.get_ref<const std::string&>());
  }
  // A padded schema has a `type` too, so without one this is meant.
  if (schema.is_null() && (!value.contains("type") || member(value, "type") == RecordJson("null")))
    required.insert("const");
  std::map<std::string_view, const RecordJson*> properties;
  if (const RecordJson& given = member(schema, "properties"); given.is_object()) {
    for (const auto& [name, property] : given.get_ref<const RecordJson::object_t&>())
      properties[name] = &property;
  }
  RecordJson::object_t kept;
  kept.reserve(value.size());
  const RecordJson no_schema;
  for (auto& [name, item] : value.get_ref<RecordJson::object_t&>()) {
    if (item.is_null() && !required.contains(name)) continue;
    const auto property = properties.find(name);
    remove_padding(item, property == properties.end() ? no_schema : *property->second);
    kept.emplace_back(name, std::move(item));
  }
  value = std::move(kept);
}

RecordJson wrapped(RecordJson function) {
  RecordJson wrapper = RecordJson::object();
  append_field(wrapper, "type", "function");
  append_field(wrapper, "function", std::move(function));
  return wrapper;
}

// Visits a value, or each of a list, with JSON text parsed.
void for_each_of(RecordJson& given, const std::function<void(RecordJson&)>& visit) {
  if (!decoded(given).is_array()) return visit(given);
  for (RecordJson& item : given) visit(decoded(item));
}

}  // namespace

ToolUse::ToolUse(Fields& record, bool wrap) {
  for (const std::string_view name : {"tools", "functions"}) {
    const Field* field = record.take_filled({name});
    if (field == nullptr) continue;
    with_subject(format("'{}'", field->name), [&] {
      for_each_of(field->value, [&](RecordJson& tool) {
        require(tool.is_object(), "expected a tool's schema, found {}", tool.type_name());
        const bool is_bare = member(tool, "function").is_null() && tool.contains("name");
        const bool wraps = is_bare && (wrap || name == "functions");
        tools_.push_back(wraps ? wrapped(std::move(tool)) : std::move(tool));
      });
    });
  }
  is_padded_ = has_stray_null(tools_);
  if (is_padded_) remove_padding(tools_, nullptr);
  for (const RecordJson& tool : tools_) {
    const RecordJson& function = tool.contains("function") ? member(tool, "function") : tool;
    if (const RecordJson& name = member(function, "name"); name.is_string())
      parameters_[name.get_ref<const std::string&>()] = &member(function, "parameters");
  }
}

std::string ToolUse::tools_json() const { return tools_.empty() ? "" : print_record_json(tools_); }

void ToolUse::add_calls(RecordJson& given, RecordJson& calls) const {
  for_each_of(given, [&](RecordJson& call) { calls.push_back(call_of(call)); });
}

// A call keeps its keys in their order. A bare one, {"name", "arguments"}, is wrapped.
RecordJson ToolUse::call_of(RecordJson& call) const {
  Fields fields(call);
  fields.take({"index"});  // A streamed response numbers its calls.
  const Field* type = fields.find({"type"});
  require(type == nullptr || is_named(type->text(), {"function", "tool_call", "tool_use"}),
          "only calls of a function are read, and this one's 'type' is '{:.40}'",
          type == nullptr ? "" : type->text());
  const Field* function = fields.find({"function"});
  RecordJson result = RecordJson::object();
  if (function == nullptr) {
    const Field* id = fields.find({"id"});
    if (id != nullptr) append_field(result, "id", std::exchange(id->value, nullptr));
    if (type != nullptr) type->value = nullptr;
    append_field(result, "type", "function");
    append_field(result, "function", function_of(call));
    return result;
  }
  if (type == nullptr) append_field(result, "type", "function");
  for (Field* field : fields.unused()) {
    if (field == type) {
      append_field(result, "type", "function");
    } else if (field == function) {
      append_field(result, "function", function_of(field->object()));
    } else {
      append_field(result, std::string(field->name), std::move(field->value));
    }
  }
  return result;
}

RecordJson ToolUse::function_of(RecordJson& function) const {
  Fields fields(function);
  const std::string name = fields.take_required({"name"}).text();
  Field* name_field = fields.find({"name"});
  name_field->is_used = false;
  fields.take({"parsed_arguments"});  // OpenAI's client adds this copy.
  const Field* arguments = fields.find({"arguments", "parameters", "args", "input"});
  RecordJson result = RecordJson::object();
  for (Field* field : fields.unused()) {
    if (field == name_field) {
      append_field(result, "name", name);
    } else if (field != arguments) {
      append_field(result, std::string(field->name), std::move(field->value));
    } else if (field->is_blank()) {
      append_field(result, "arguments", RecordJson::object());
    } else {
      // Nothing is added to arguments that are JSON text.
      if (is_padded_ && field->value.is_object()) {
        const auto schema = parameters_.find(name);
        const RecordJson no_schema;
        remove_padding(field->value, schema == parameters_.end() ? no_schema : *schema->second);
      }
      append_field(result, "arguments", std::move(field->object()));
    }
  }
  if (arguments == nullptr) append_field(result, "arguments", RecordJson::object());
  return result;
}

}  // namespace ingot::ptq
