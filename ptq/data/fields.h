#pragma once

// The fields of a record, a message or a tool call, found by name as people spell it.

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/io/record_json.h"

namespace ingot::ptq {

// Spellings of one thing, the preferred one first.
using FieldNames = std::initializer_list<std::string_view>;

// Case, spaces, hyphens and underscores do not count, so "System Prompt" is "system_prompt".
bool is_named(std::string_view name, FieldNames names);

// std::string::find can take quadratic time.
bool contains(std::string_view text, std::string_view part);

// A table's cell holds an object or a list as JSON text. This parses such a string in place, and
// leaves any other value as it is.
RecordJson& decoded(RecordJson& value);

// A list by itself is a conversation's messages. This makes an object of it, in place.
RecordJson& as_object(RecordJson& json);

// Removes the null fields of an object, but not those of objects within it.
void remove_nulls(RecordJson& object);

// Each conversion fails with the field's name.
struct Field {
  std::string_view name;
  RecordJson& value;
  bool is_used = false;

  // Whether it is an empty string, list or object, which says as little as a null.
  bool is_blank() const;
  // A number counts as its digits, which a table's cell would hold.
  std::string text() const;
  RecordJson& list() const;
  RecordJson& object() const;
  // Nothing unless it is true, false, 1 or 0, perhaps within a string.
  std::optional<bool> as_flag() const;
  bool flag() const;
};

// A view of an object. A null field counts as absent, since exports of tables write null for the
// columns that a row lacks.
class Fields {
 public:
  explicit Fields(RecordJson& object);

  // The field with the first of these names, or null. An exact spelling wins over any other.
  Field* find(FieldNames names);
  // The same, but a blank field counts as absent.
  Field* find_filled(FieldNames names);
  // As the two above, and the field is then used.
  Field* take(FieldNames names);
  Field* take_filled(FieldNames names);
  // As `take`, but fails if there is none.
  Field& take_required(FieldNames names);

  // Fails with `reason` if such a field is there and not blank.
  void refuse(FieldNames names, std::string_view reason);

  // The name of such a field even if it is null, or an empty string.
  std::string_view name_of(FieldNames names) const;
  std::vector<Field*> unused();
  // For messages, as in "'a', 'b'".
  std::string quoted_names() const;

 private:
  std::vector<Field> fields_;
};

}  // namespace ingot::ptq
