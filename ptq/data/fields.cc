#include "ptq/data/fields.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/error.h"

namespace ingot::ptq {
namespace {

bool same_name(std::string_view a, std::string_view b) {
  const auto next_letter = [](std::string_view& name) {
    while (!name.empty() && (name[0] == ' ' || name[0] == '_' || name[0] == '-'))
      name.remove_prefix(1);
    if (name.empty()) return -1;
    const int letter = static_cast<uint8_t>(name[0]);
    name.remove_prefix(1);
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
  };
  while (true) {
    const int letter = next_letter(a);
    if (letter != next_letter(b)) return false;
    if (letter < 0) return true;
  }
}

RecordJson& decoded_as(const Field& field, RecordJson::value_t type, std::string_view expected) {
  RecordJson* value =
      with_subject(format("'{}'", field.name), [&] { return &decoded(field.value); });
  require(value->type() == type, "'{}' is {}, not {}", field.name, value->type_name(), expected);
  return *value;
}

Field* used(Field* field) {
  if (field != nullptr) field->is_used = true;
  return field;
}

}  // namespace

bool is_named(std::string_view name, FieldNames names) {
  return std::ranges::any_of(names, [&](std::string_view known) { return same_name(name, known); });
}

bool contains(std::string_view text, std::string_view part) {
  return part.empty() ||
         (!text.empty() && memmem(text.data(), text.size(), part.data(), part.size()) != nullptr);
}

RecordJson& decoded(RecordJson& value) {
  if (!value.is_string()) return value;
  const auto& text = value.get_ref<const std::string&>();
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && (text[first] == '[' || text[first] == '{'))
    value = parse_record_json(text);
  return value;
}

RecordJson& as_object(RecordJson& json) {
  if (json.is_array()) {
    RecordJson list = std::exchange(json, RecordJson::object());
    append_field(json, "messages", std::move(list));
  }
  return json;
}

void remove_nulls(RecordJson& object) {
  RecordJson::object_t kept;
  kept.reserve(object.size());
  for (auto& [name, value] : object.get_ref<RecordJson::object_t&>()) {
    if (!value.is_null()) kept.emplace_back(name, std::move(value));
  }
  object = std::move(kept);
}

bool Field::is_blank() const {
  if (!value.is_string()) return value.empty();
  const auto& text = value.get_ref<const std::string&>();
  return text.empty() || text == "[]" || text == "{}" || text == "null";
}

std::string Field::text() const {
  if (value.is_number() || value.is_binary()) return print_record_json(value);
  require(value.is_string(), "'{}' is {}, not text", name, value.type_name());
  return value.get_ref<const std::string&>();
}

RecordJson& Field::list() const { return decoded_as(*this, RecordJson::value_t::array, "a list"); }

RecordJson& Field::object() const {
  return decoded_as(*this, RecordJson::value_t::object, "an object");
}

std::optional<bool> Field::as_flag() const {
  if (value.is_structured()) return std::nullopt;
  const std::string word = value.is_boolean() ? print_record_json(value) : text();
  if (word.starts_with('-')) return std::nullopt;
  if (is_named(word, {"true", "1", "1.0"})) return true;
  if (is_named(word, {"false", "0", "0.0"})) return false;
  return std::nullopt;
}

bool Field::flag() const {
  if (const std::optional<bool> known = as_flag()) return *known;
  fail(ErrorCode::kUnsupported, "'{}' is {:.40}, but can only be 1, 0, true or false", name,
       print_record_json(value));
}

Fields::Fields(RecordJson& object) {
  require(object.is_object(), "expected an object, found {}", object.type_name());
  fields_.reserve(object.size());
  for (auto& [name, value] : object.get_ref<RecordJson::object_t&>())
    fields_.push_back({name, value});
}

Field* Fields::find(FieldNames names) {
  for (const std::string_view name : names) {
    Field* found = nullptr;
    for (Field& field : fields_) {
      if (field.value.is_null() || !same_name(field.name, name)) continue;
      if (found != nullptr) {
        require((found->name == name) != (field.name == name),
                "both '{}' and '{}' are there; remove one", found->name, field.name);
      }
      if (found == nullptr || field.name == name) found = &field;
    }
    if (found != nullptr) return found;
  }
  return nullptr;
}

Field* Fields::find_filled(FieldNames names) {
  for (const std::string_view name : names) {
    if (Field* field = find({name}); field != nullptr && !field->is_blank()) return field;
  }
  return nullptr;
}

Field* Fields::take(FieldNames names) { return used(find(names)); }

Field* Fields::take_filled(FieldNames names) { return used(find_filled(names)); }

Field& Fields::take_required(FieldNames names) {
  if (Field* field = take(names)) return *field;
  require(name_of(names).empty(), "'{}' is null or an empty cell", name_of(names));
  fail(ErrorCode::kInvalidArgument, "no field '{}' among {}", *names.begin(), quoted_names());
}

void Fields::refuse(FieldNames names, std::string_view reason) {
  if (const Field* field = find_filled(names))
    fail(ErrorCode::kUnsupported, "'{}' cannot be honoured: {}", field->name, reason);
}

std::string_view Fields::name_of(FieldNames names) const {
  for (const Field& field : fields_) {
    if (is_named(field.name, names)) return field.name;
  }
  return {};
}

std::vector<Field*> Fields::unused() {
  std::vector<Field*> rest;
  for (Field& field : fields_) {
    if (!field.is_used && !field.value.is_null()) rest.push_back(&field);
  }
  return rest;
}

std::string Fields::quoted_names() const {
  constexpr size_t kMostBytes = 300;
  std::string names;
  for (const Field& field : fields_) {
    if (names.size() > kMostBytes) return names + ", ...";
    names += format("{}'{:.60}'", names.empty() ? "" : ", ", field.name);
  }
  return names.empty() ? "none" : names;
}

}  // namespace ingot::ptq
