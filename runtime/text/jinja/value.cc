#include "runtime/text/jinja/value.h"

#include "runtime/text/jinja/objects.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime::jinja {

// They are out of line because nearly every function of the engine copies and destroys values.
[[gnu::flatten]] Value::Value(const Value& other) = default;
[[gnu::flatten]] Value::Value(Value&& other) noexcept
    : kind_(std::exchange(other.kind_, Kind::kUndefined)),
      depth_(other.depth_),
      source_(other.source_),
      number_(other.number_),
      object_(std::move(other.object_)) {}
[[gnu::flatten]] Value::~Value() = default;

Value& Value::operator=(const Value& other) { return *this = Value(other); }

[[gnu::flatten]] Value& Value::operator=(Value&& other) noexcept {
  kind_ = std::exchange(other.kind_, Kind::kUndefined);
  depth_ = other.depth_;
  source_ = other.source_;
  number_ = other.number_;
  object_ = std::move(other.object_);
  return *this;
}

Value::Value(Kind kind, int64_t number, std::shared_ptr<void> object, int depth)
    : kind_(kind), depth_(depth), number_(number), object_(std::move(object)) {
  if (depth > kValueDepth) past_limit(kValueDepth, "levels of nested values");
}

Value Value::recast(Kind kind, int64_t number) const {
  Value result = *this;
  result.kind_ = kind;
  result.number_ = number;
  return result;
}

Value Value::none() { return Value(Kind::kNone); }
Value Value::boolean(bool truth) { return Value(Kind::kBoolean, truth); }
Value Value::integer(int64_t number) { return Value(Kind::kInteger, number); }

Value Value::string(std::string text, int32_t source) {
  check_utf8(text);
  return String(std::move(text), source).finish();
}

Value Value::list(std::vector<Value> elements) {
  Collection list;
  for (Value& element : elements) list.add(std::move(element));
  return list.finish(Kind::kList);
}

Value Value::dict(std::vector<std::pair<std::string, Value>> fields) {
  Collection dict;
  for (auto& [key, value] : fields) dict.set(string(std::move(key)), value);
  return dict.finish(Kind::kDict);
}

std::vector<std::pair<std::string, Value>> Value::fields() const {
  const Collection& dict = expect(*this, Kind::kDict).as<Collection>();
  std::vector<std::pair<std::string, Value>> fields(dict.size() / 2);
  for (size_t i = 0; i < fields.size(); ++i) {
    fields[i].first = dict[2 * i].text();
    fields[i].second = dict[2 * i + 1];
  }
  return fields;
}

std::vector<Value> Value::elements() const {
  const Collection& list = expect(*this, Kind::kList).as<Collection>();
  return {list.begin(), list.end()};
}

std::string_view Value::text() const { return string_of(*this).view(); }

}  // namespace ingot::runtime::jinja
