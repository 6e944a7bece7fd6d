#include "core/io/record_json.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/io/limits.h"

namespace ingot {
namespace {

// The library's own builder looks each key up among the earlier ones, which takes quadratic time,
// and copies an object's values whenever it grows.
class Builder : public nlohmann::json_sax<RecordJson> {
 public:
  explicit Builder(std::string_view text) : text_(text) {}

  RecordJson result() { return std::move(values_.back()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& spelling) override {
    if (spelling.find_first_not_of("-0123456789") != std::string::npos) return add(value);
    return add(RecordJson::binary(std::vector<uint8_t>(spelling.begin(), spelling.end())));
  }
  bool string(std::string& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool key(std::string& name) override {
    keys_.push_back(name);
    return true;
  }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }

  bool end_array() override { return add(close()); }

  bool end_object() override {
    RecordJson::array_t values = close();
    const auto first_key = keys_.end() - std::ssize(values);
    std::vector<std::string_view> sorted(first_key, keys_.end());
    std::ranges::sort(sorted);
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end())
      fail(ErrorCode::kCorrupt, "an object has the key '{:.60}' twice", *twice);
    RecordJson::object_t object;
    object.reserve(values.size());
    for (int64_t i = 0; i < std::ssize(values); ++i)
      object.emplace_back(std::move(first_key[i]), std::move(values[i]));
    keys_.erase(first_key, keys_.end());
    return add(std::move(object));
  }

  // The library's message counts lines from the record's start, and quotes a whole token.
  bool parse_error(size_t position, const std::string& /*token*/,
                   const RecordJson::exception& error) override {
    std::string_view cause = error.what();
    if (const size_t dash = cause.find(" - "); dash != cause.npos) cause.remove_prefix(dash + 3);
    cause = cause.substr(0, cause.find("; last read"));
    constexpr size_t kQuotedBytes = 30;
    size_t end = std::min(position, text_.size());
    size_t first = end - std::min(end, kQuotedBytes);
    for (size_t* at : {&first, &end}) {
      while (*at < text_.size() && (text_[*at] & 0xC0) == 0x80) ++*at;
    }
    std::string quoted(text_.substr(first, end - first));
    std::ranges::replace_if(quoted, [](uint8_t letter) { return letter < ' '; }, ' ');
    fail(ErrorCode::kCorrupt, "not valid UTF-8 JSON, or cut short: {:.200}, at the end of `{}`{}",
         cause, quoted,
         quoted.ends_with('\'')
             ? ". That is how Python prints a value; write it with json.dumps or to_json"
             : "");
  }

 private:
  bool add(RecordJson value) {
    values_.push_back(std::move(value));
    return true;
  }

  bool open() {
    starts_.push_back(std::ssize(values_));
    return true;
  }

  RecordJson::array_t close() {
    const auto first = values_.begin() + starts_.back();
    starts_.pop_back();
    RecordJson::array_t values(std::make_move_iterator(first),
                               std::make_move_iterator(values_.end()));
    values_.erase(first, values_.end());
    return values;
  }

  std::string_view text_;
  // The members of all open objects and lists, outermost first, and where each one's values start.
  std::vector<RecordJson> values_;
  std::vector<std::string> keys_;
  std::vector<int64_t> starts_;
};

void print(const RecordJson& value, bool spaced, std::string& text) {
  if (value.is_binary()) {
    text.append(value.get_binary().begin(), value.get_binary().end());
  } else if (value.is_primitive()) {
    text += value.dump(-1, ' ', false, RecordJson::error_handler_t::replace);
  } else {
    text += value.is_object() ? '{' : '[';
    for (auto item = value.begin(); item != value.end(); ++item) {
      if (item != value.begin()) text += spaced ? ", " : ",";
      if (value.is_object()) {
        print(item.key(), spaced, text);
        text += spaced ? ": " : ":";
      }
      print(*item, spaced, text);
    }
    text += value.is_object() ? '}' : ']';
  }
}

}  // namespace

void append_field(RecordJson& object, std::string name, RecordJson value) {
  object.get_ref<RecordJson::object_t&>().emplace_back(std::move(name), std::move(value));
}

RecordJson parse_record_json(std::string_view text) {
  limits::check(text.size(), limits::kRecordBytes, "bytes");
  JsonScanner scanner;
  scanner.scan(text);
  return scanner.parse(text);
}

std::string print_record_json(const RecordJson& value, bool spaced) {
  std::string text;
  print(value, spaced, text);
  return text;
}

size_t JsonScanner::scan(std::string_view part) {
  size_t at = 0;
  for (; at < part.size() && !has_ended_; ++at) {
    const char letter = part[at];
    if (in_string_) {
      has_ended_ = letter == '\n';
      in_string_ = is_escaped_ || letter != '"';
      is_escaped_ = !is_escaped_ && letter == '\\';
      continue;
    }
    if (letter == ' ' || letter == '\n' || letter == '\t' || letter == '\r') continue;
    if (letter == '"') {
      in_string_ = true;
    } else if (letter == '{' || letter == '[') {
      has_ended_ = depth_ > 0 && last_ != ',' && last_ != ':' && last_ != '[';
      deepest_ = std::max(deepest_, ++depth_);
      ++values_;
    } else if (letter == '}' || letter == ']') {
      has_ended_ = --depth_ <= 0;
    } else if (letter == ',') {
      ++values_;
    } else if (letter == 'N' && last_ == ':' && depth_ == 1 && std::ssize(nan_fields_) < values_) {
      nan_fields_.push_back(bytes_ + at);
    }
    last_ = letter;
  }
  bytes_ += at;
  return at;
}

void JsonScanner::check_limits() const {
  limits::check(bytes_, limits::kRecordBytes, "bytes");
  limits::check(deepest_, limits::kJsonDepth, "levels of nested JSON");
  limits::check(values_, limits::kJsonValues, "JSON values");
}

RecordJson JsonScanner::parse(std::string_view text) const {
  check_limits();
  std::string with_nulls;
  size_t copied = 0;
  for (const size_t at : nan_fields_) {
    if (!text.substr(at).starts_with("NaN")) continue;
    with_nulls.append(text.substr(copied, at - copied)).append("null");
    copied = at + 3;
  }
  if (copied > 0) text = with_nulls.append(text.substr(copied));
  Builder builder(text);
  RecordJson::sax_parse(text, &builder);
  return builder.result();
}

}  // namespace ingot
