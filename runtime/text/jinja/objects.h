#pragma once

// The strings and containers behind a Value. Each charges the budget for its memory and its work.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/jinja/budget.h"
#include "runtime/text/jinja/text.h"
#include "runtime/text/jinja/value.h"

namespace ingot::runtime::jinja {

inline constexpr size_t kNowhere = std::string_view::npos;

// Every string is made here, by appending, and there is no way to append without saying where the
// bytes are from.
class String {
 public:
  String() = default;
  String(std::string bytes, int32_t source);
  String(String&& other) noexcept;
  ~String();

  std::string_view view() const { return text_.bytes; }
  size_t size() const { return text_.bytes.size(); }
  // The source of the first marked byte in a range, or 0.
  int32_t source(size_t begin = 0, size_t end = kNowhere) const;

  void add(std::string_view bytes, int32_t source);
  // It takes only literals, which are the engine's own text.
  void add_own(const char* literal);
  void add_character(char32_t character, int32_t source);
  // It appends bytes of another string, with their sources.
  void add(const String& other, size_t begin = 0, size_t end = kNowhere);
  void repeat(const String& other, int64_t times);

  // These leave the string empty.
  Value finish(bool markup = false);
  Text take();

 private:
  void add_bytes(std::string_view bytes);
  void mark(size_t begin, size_t end, int32_t source);
  size_t first_span_after(size_t offset) const;
  size_t memory() const { return size() + text_.spans.size() * sizeof(Text::Span); }

  Text text_;
};

enum View : uint8_t { kKeys, kValues, kItems };

// The items of a list; or the keys and values of a dict, in turn and in the order of insertion.
class Collection {
 public:
  Collection();
  Collection(const Collection& other);
  Collection(Collection&& other) noexcept;
  ~Collection();

  size_t size() const { return items_.size(); }
  const Value* begin() const { return items_.data(); }
  const Value* end() const { return begin() + size(); }
  const Value& operator[](size_t index) const { return items_[index]; }
  Value& operator[](size_t index) { return items_[index]; }
  // The levels of values that it owns, counting itself.
  int depth() const;

  void add(Value&& item);
  void add(const Value& item);
  void drop_last();
  void reverse();
  void clear();

  // These two treat it as a dict. `set` returns whether the key is new.
  const Value* find(const Value& key) const;
  bool set(const Value& key, const Value& value);

  // It leaves the collection empty.
  Value finish(Kind kind, int64_t number = 0);

 private:
  size_t bucket_of(const Value& key) const;

  std::vector<Value, Counted<Value>> items_;
  // A hash table of the positions of values in items_, with 0 for none. Small dicts have no table.
  std::vector<size_t, Counted<size_t>> buckets_;
};

// The name of the type in Python, for messages.
std::string_view type_name(Kind kind);
// It fails with a message that says what the value is, and that it is not `wanted`.
[[noreturn]] void wrong_type(const Value& value, std::string_view wanted);

// These fail if the value is of another type.
const Value& expect(const Value& value, Kind kind);
const Value& expect(Value&& value, Kind kind) = delete;
const String& string_of(const Value& value);
int64_t integer_of(const Value& value);
double real_of(const Value& value);

Value own_string(std::string_view text);
// Bytes of a string, which are Markup if it is.
Value substring(const Value& string, size_t begin, size_t end);
Value pair_of(const Value& first, const Value& second);

bool truthy(const Value& value);
bool hashable(const Value& value);
bool equal(const Value& left, const Value& right);

}  // namespace ingot::runtime::jinja
