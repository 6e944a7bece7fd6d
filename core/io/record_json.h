#pragma once

// JSON whose keys keep their order, as in a data set's record, a schema or a request.

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

// Inserting by key takes time in proportion to an object's size, so use `append_field`.
using RecordJson = nlohmann::ordered_json;

// Adds a field without looking for another of that name.
void append_field(RecordJson& object, std::string name, RecordJson value);

// Parses one value within the limits of limits.h. A key that an object has twice is refused. A
// field of the outermost object may be NaN, as Python writes an empty cell, and is then null. An
// integer beyond 64 bits becomes a binary value that holds its digits.
RecordJson parse_record_json(std::string_view text);

// `spaced` puts a space after each comma and colon, as Python does.
std::string print_record_json(const RecordJson& value, bool spaced = false);

// Finds the end of the object or list that a text begins with, without parsing it.
class JsonScanner {
 public:
  // Takes the text's next part, and returns how many of its bytes belong to the value.
  size_t scan(std::string_view part);
  // A value also ends, broken, where a string or a line was plainly cut. Otherwise one cut line of
  // JSONL would take in all that follow.
  bool has_ended() const { return has_ended_; }
  bool is_whole() const { return has_ended_ && depth_ == 0; }
  void check_limits() const;
  // parse_record_json() of the text that it has scanned.
  RecordJson parse(std::string_view text) const;

 private:
  size_t bytes_ = 0;
  int64_t depth_ = 0;
  int64_t deepest_ = 0;
  int64_t values_ = 1;
  bool in_string_ = false;
  bool is_escaped_ = false;
  bool has_ended_ = false;
  char last_ = ',';  // The last character outside a string that is not white space.
  // The offsets of the outermost object's values that begin as NaN does.
  std::vector<size_t> nan_fields_;
};

}  // namespace ingot
