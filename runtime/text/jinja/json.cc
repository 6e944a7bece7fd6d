// JSON in and out, as Python's json module reads and writes it.

#include "core/io/json.h"

#include <cmath>

#include "core/io/limits.h"
#include "runtime/text/jinja/characters.h"
#include "runtime/text/jinja/operators.h"
#include "runtime/text/jinja/printing.h"

namespace ingot::runtime::jinja {
namespace {

// Takes the events of nlohmann's parser, whose own objects would sort their keys.
class Reader {
 public:
  explicit Reader(int32_t source) : source_(source), open_(1) {}

  Value result() { return open_.front()[0]; }

  bool null() { return add(Value(Kind::kNone, 0, source_)); }
  bool boolean(bool truth) { return add(Value(Kind::kBoolean, truth, source_)); }
  bool number_integer(int64_t number) { return add(Value(Kind::kInteger, number, source_)); }
  bool number_unsigned(uint64_t number) {
    if (number > INT64_MAX) return number_float(0, std::to_string(number));
    return number_integer(static_cast<int64_t>(number));
  }
  // The parser also calls this for a whole number that is too large for it.
  bool number_float(double number, const std::string& text) {
    const bool whole = text.find_first_not_of("-0123456789") == kNowhere;
    return add(whole ? parse_integer(text, 10, source_) : Value::real(number, source_));
  }
  bool string(const std::string& text) { return add(String(text, source_).finish()); }
  bool key(const std::string& text) { return string(text); }
  static bool binary(const Json::binary_t& /*bytes*/) { return false; }

  bool start_array(size_t /*size*/) {
    limits::check(open_.size(), limits::kJsonDepth, "levels of nested JSON");
    open_.emplace_back();
    return true;
  }
  bool end_array() { return close(open_.back().finish(Kind::kList)); }
  bool start_object(size_t size) { return start_array(size); }
  bool end_object() {
    const Collection& items = open_.back();
    Collection dict;
    for (size_t i = 0; i < items.size(); i += 2) dict.set(items[i], items[i + 1]);
    return close(dict.finish(Kind::kDict));
  }

  static bool parse_error(size_t /*at*/, const std::string& /*token*/, const Json::exception& why) {
    malformed("not valid UTF-8 JSON, or cut short: {}", why.what());
  }

 private:
  bool add(Value&& value) {
    // Keys are counted here too, so there may be twice as many.
    limits::check(++count_ / 2, limits::kJsonValues, "JSON values");
    open_.back().add(std::move(value));
    return true;
  }

  bool close(Value&& value) {
    open_.pop_back();
    return add(std::move(value));
  }

  int32_t source_;
  uint64_t count_ = 0;
  std::vector<Collection> open_;  // The first holds the result, and the rest are not yet closed.
};

struct Writer {
  void write(const Value& value, int level) {
    const Nesting nesting;
    if (value.is(Kind::kString)) {
      out.add_own("\"");
      print_escaped(value.as<String>(), style.ensure_ascii ? Escapes::kAsciiJson : Escapes::kJson,
                    out);
      out.add_own("\"");
    } else if (value.is_between(Kind::kList, Kind::kTuple)) {
      write_items(value.as<Collection>(), false, level);
    } else if (value.is(Kind::kDict)) {
      write_dict(value, level);
    } else {
      write_scalar(value);
    }
  }

  void write_scalar(const Value& value) {
    if (!value.is_between(Kind::kNone, Kind::kLongInteger)) wrong_type(value, "a JSON value");
    const char* word = nullptr;
    if (value.is(Kind::kNone)) word = "null";
    if (value.is(Kind::kBoolean)) word = truthy(value) ? "true" : "false";
    if (value.is(Kind::kFloat) && !std::isfinite(real_of(value)))
      word = real_of(value) > 0 ? "Infinity" : real_of(value) < 0 ? "-Infinity" : "NaN";
    if (word == nullptr) return print(value, out);
    out.add(word, value.source());
  }

  [[gnu::noinline]] void write_dict(const Value& dict, int level) {
    const Nesting nesting;
    const Collection& items = dict.as<Collection>();
    if (!style.sort_keys) return write_items(items, true, level);
    Collection ordered;
    const Collection keys = items_of(dict);
    for (const Value& key : sorted(keys, keys, false)) {
      ordered.add(key);
      ordered.add(item_of(dict, key));
    }
    write_items(ordered, true, level);
  }

  void write_items(const Collection& items, bool is_dict, int level) {
    out.add_own(is_dict ? "{" : "[");
    for (size_t i = 0; i < items.size(); ++i) {
      if (i > 0) separate(style.item_separator, style.indent != nullptr ? "," : ", ");
      new_line(level + 1);
      if (is_dict) {
        write_key(items[i++]);
        separate(style.key_separator, ": ");
      }
      write(items[i], level + 1);
    }
    if (items.size() > 0) new_line(level);
    out.add_own(is_dict ? "}" : "]");
  }

  void write_key(const Value& key) {
    if (key.is(Kind::kString)) return write(key, 0);
    out.add_own("\"");
    write_scalar(key);
    out.add_own("\"");
  }

  void separate(const String* chosen, const char* usual) {
    if (chosen == nullptr) return out.add_own(usual);
    out.add(*chosen);
  }

  void new_line(int level) {
    if (style.indent == nullptr) return;
    out.add_own("\n");
    out.repeat(*style.indent, level);
  }

  const JsonStyle& style;
  String& out;
};

}  // namespace

void print_json(const Value& value, const JsonStyle& style, String& out) {
  Writer{style, out}.write(value, 0);
}

Value Value::from_json(std::string_view json, int32_t source) {
  limits::check(json.size(), limits::kHeaderBytes, "bytes of JSON");
  Reader reader(source);
  // Json::sax_parse would also compile the readers of five binary formats.
  using Input = decltype(nlohmann::detail::input_adapter(json));
  nlohmann::detail::parser<Json, Input>(nlohmann::detail::input_adapter(json)).sax_parse(&reader);
  return reader.result();
}

std::string Value::to_json() const {
  String out;
  print_json(*this, {}, out);
  return out.take().bytes;
}

}  // namespace ingot::runtime::jinja
