#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot::runtime::jinja {

// The Python types that a template can meet. The comments say what number() and the object hold;
// objects.h has the classes.
enum class Kind : uint8_t {
  kUndefined,    // The Kind that lacked it, and a String with its name, if there is one.
  kMissing,      // An argument that was left out, or a variable that is not yet set.
  kNone,         //
  kBoolean,      // 0 or 1.
  kInteger,      // The integer.
  kFloat,        // The bits of a double.
  kLongInteger,  // A String of digits that do not fit in 64 bits. It prints, and does no more.
  kString,       // Whether it is Markup, and a String.
  kList,         // A Collection, like each kind from here to kNamespace.
  kTuple,        //
  kRange,        //
  kView,         // Which View of a dict it is.
  kDict,         //
  kNamespace,    //
  kGenerator,    // A Generator.
  kLoop,         // A Loop.
  kMacro,        // The serial number of the frame that defined it, and its Node.
  kFunction,     // A Function.
};

// A cheap handle to a value of a template. What the factories make never changes, so threads may
// share it. Text must be valid UTF-8, or they fail with kInvalidArgument.
class Value {
 public:
  Value() = default;  // It is undefined.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  static Value none();
  static Value boolean(bool truth);
  static Value integer(int64_t number);
  // A source above 0 marks the text wherever it comes out: see text.h.
  static Value string(std::string text, int32_t source = 0);
  static Value list(std::vector<Value> elements);
  // It keeps the order of its keys, which have source 0. A repeated key takes the last value.
  static Value dict(std::vector<std::pair<std::string, Value>> fields);
  // It keeps the order of keys. Every string, key, number, boolean and null has that source. Text
  // that is not JSON is kCorrupt, and JSON past the limits of core/io/limits.h is kUnsupported.
  static Value from_json(std::string_view json, int32_t source);

  // These fail with kInvalidArgument unless it is a dict with string keys, a list, and a string.
  std::vector<std::pair<std::string, Value>> fields() const;
  std::vector<Value> elements() const;
  std::string_view text() const;

  // What the tojson filter gives with no arguments.
  std::string to_json() const;

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }

  // The rest is for the engine.

  explicit Value(Kind kind, int64_t number = 0, int32_t source = 0)
      : kind_(kind), source_(source), number_(number) {}
  // `depth` counts the levels of values that the object owns.
  Value(Kind kind, int64_t number, std::shared_ptr<void> object, int depth);
  static Value real(double number, int32_t source) {
    return Value(Kind::kFloat, std::bit_cast<int64_t>(number), source);
  }

  bool is_between(Kind first, Kind last) const { return kind_ >= first && kind_ <= last; }
  bool is_integer() const { return is_between(Kind::kBoolean, Kind::kInteger); }
  bool is_number() const { return is_between(Kind::kBoolean, Kind::kFloat); }
  bool is_markup() const { return is(Kind::kString) && number_ != 0; }
  // This tells whether an optional argument has a value other than None.
  bool is_given() const { return !is_between(Kind::kMissing, Kind::kNone); }

  int64_t number() const { return number_; }
  int32_t source() const { return source_; }  // Only None, booleans and numbers have it here.
  int depth() const { return depth_; }
  const void* address() const { return object_.get(); }
  bool is_only_handle() const { return object_.use_count() == 1; }
  template <class Object>
  Object& as() const {
    return *static_cast<Object*>(object_.get());
  }
  // The same object as another kind, or with another number.
  Value recast(Kind kind, int64_t number) const;

 private:
  Kind kind_ = Kind::kUndefined;
  uint8_t depth_ = 0;
  int32_t source_ = 0;
  int64_t number_ = 0;
  std::shared_ptr<void> object_;
};

}  // namespace ingot::runtime::jinja
