#pragma once

// The filters, tests, methods and functions that a template can call, and the objects they make.

#include <ctime>
#include <span>
#include <string_view>

#include "runtime/text/jinja/objects.h"
#include "runtime/text/jinja/operators.h"

namespace ingot::runtime::jinja {

// What one render shares with the functions that it calls.
class Environment {
 public:
  explicit Environment(const std::tm& now) : now_(now) {}
  ~Environment();

  const std::tm& now() const { return now_; }
  // Only a namespace can come to hold itself, or a chain of others with no end. So the environment
  // keeps a handle to each, and empties them all before it lets go.
  Value make_namespace(Collection& attributes);

 private:
  const std::tm& now_;
  Collection namespaces_;
};

struct Call {
  explicit Call(Environment& environment);
  Call(const Call& other);
  ~Call();

  // An argument, by its place in the signature. One that was left out is kMissing.
  const Value& operator[](size_t index) const;
  int64_t integer(size_t index, int64_t otherwise) const;

  Environment& environment;
  Value self;  // It is what a filter or a test is applied to, or the owner of a method.
  Collection positional;
  Collection named;  // It is a dict.
  int variant = 0;
};

struct Builtin {
  // The name, and then the parameters, with spaces between. A question mark follows one that may be
  // left out. A star in place of them all passes on any arguments as they are.
  const char* signature;
  Value (*run)(Call& call);
  int variant = 0;  // It tells apart the builtins that share a function.
};

extern const std::span<const Builtin> kFilters;
extern const std::span<const Builtin> kTests;
extern const std::span<const Builtin> kStringMethods;

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);
// It puts the named arguments in their places, and runs the builtin.
Value invoke(const Builtin& builtin, Call& call);
// `names` has a space before and after each.
bool is_listed(const char* names, std::string_view name);
// It tells whether Jinja has this filter, even if we do not.
bool is_jinja_filter(std::string_view name);

// One of the functions that every template has, or else kMissing.
Value global_function(const Value& name);
// It is value.name: an attribute, or else the item of that name, or else undefined.
Value attribute_of(const Value& value, const Value& name);
// It tells whether value.name on a dict is something else than the item of that name.
bool is_dict_attribute(std::string_view name);
// It calls a function or a method, and fails for any other value.
Value call_function(const Value& function, Call& call);

// Filters share these with the methods of strings.
Value strip(const Value& string, const Value& characters, bool left, bool right);
Value replace(const Value& string, const Value& old, const Value& replacement, int64_t count);
Value center(const Value& string, int64_t width, const String& fill);
Collection split_lines(const Value& string, bool keep_ends);
Value view_of(const Value& dict, View view);

struct Function {
  const Builtin* builtin;  // It is null for one that we lack, and `self` is then its name.
  Value self;
};

// What select, map and their like return. As in Python, it works as it is read, can be read only
// once, has no length, and is true even when it is empty.
struct Generator {
  Cursor cursor;
  // It may change an item, and returns whether to pass it on. Null passes on all.
  bool (*step)(Generator& generator, Value& item);
  Call call;
  Collection seen;  // The unique filter keeps its keys here.
};

}  // namespace ingot::runtime::jinja
