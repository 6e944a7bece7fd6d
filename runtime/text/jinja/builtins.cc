// Calls and attributes, the global functions, and the methods of all but strings.

#include "runtime/text/jinja/builtins.h"

#include <algorithm>
#include <cstring>

#include "runtime/text/jinja/loop.h"
#include "runtime/text/jinja/printing.h"

namespace ingot::runtime::jinja {
namespace {

// Python has these, and we do not. They are defined, so that only a call of one fails.
constexpr char kOtherFunctions[] = " cycler lipsum ";
constexpr char kOtherStringMethods[] =
    " casefold encode expandtabs format_map isidentifier isnumeric istitle maketrans swapcase "
    "translate ";
// The sandbox makes these undefined, even where a dict has such a key.
constexpr char kDictChangers[] = " clear pop popitem setdefault update ";

Value make_function(const Builtin* builtin, const Value& self) {
  return {Kind::kFunction, 0,
          std::allocate_shared<Function>(Counted<Function>(), Function{builtin, self}),
          self.depth() + 1};
}

// The arguments of dict() and namespace().
Collection dict_from(const Call& call) {
  if (call.positional.size() > 1) invalid("a dict is made of one argument at most");
  Collection dict;
  if (call.positional.size() == 1) {
    if (call[0].is(Kind::kUndefined)) wrong_type(call[0], "dict");
    for (const Value& pair :
         items_of(call[0].is(Kind::kDict) ? view_of(call[0], kItems) : call[0])) {
      const Collection parts = items_of(pair);
      if (parts.size() != 2) invalid("a dict is made of pairs");
      dict.set(parts[0], parts[1]);
    }
  }
  for (size_t i = 0; i < call.named.size(); i += 2) dict.set(call.named[i], call.named[i + 1]);
  return dict;
}

Value make_namespace(Call& call) {
  Collection attributes = dict_from(call);
  for (size_t i = 0; i < attributes.size(); i += 2) {
    if (attributes[i].is(Kind::kString) && attributes[i].text().starts_with('_'))
      invalid("a namespace cannot have the attribute '{:.60}'", attributes[i].text());
  }
  return call.environment.make_namespace(attributes);
}

Value range(Call& call) {
  const bool has_start = !call[1].is(Kind::kMissing);
  const int64_t stop = integer_of(call[has_start ? 1 : 0]);
  const int64_t step = call.integer(2, 1);
  if (step == 0) invalid("the step of a range cannot be zero");
  const int32_t source = std::max(has_start ? call[0].source() : 0, call[2].source());
  Collection items;
  for (int64_t i = has_start ? integer_of(call[0]) : 0; step > 0 ? i < stop : i > stop;) {
    if (std::ssize(items) == kRangeItems) past_limit(kRangeItems, "items in a range");
    items.add(Value(Kind::kInteger, i, source));
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return items.finish(Kind::kRange);
}

Value strftime_now(Call& call) {
  String text;
  print_time(string_of(call[0]), call.environment.now(), text);
  return text.finish();
}

// Its owner is a pair: the separator, and whether it has been called.
constexpr Builtin kJoiner = {"joiner", [](Call& call) {
                               Collection& state = call.self.as<Collection>();
                               const bool used = truthy(state[1]);
                               state[1] = Value::boolean(true);
                               return used ? state[0] : own_string("");
                             }};

Value joiner(Call& call) {
  const Value separator = call[0].is(Kind::kMissing) ? own_string(", ") : call[0];
  return make_function(&kJoiner, pair_of(separator, {}));
}

constexpr Builtin kFunctions[] = {
    {"raise_exception message",
     [](Call& call) -> Value { invalid("{:.2000}", to_string(call[0]).text()); }},
    {"namespace *", make_namespace},
    {"range start stop? step?", range},
    {"strftime_now format", strftime_now},
    {"dict *", [](Call& call) { return dict_from(call).finish(Kind::kDict); }},
    {"joiner sep?", joiner},
};

Value dict_get(Call& call) {
  if (const Value* found = call.self.as<Collection>().find(call[0])) return *found;
  return call[1].is(Kind::kMissing) ? Value::none() : call[1];
}

Value dict_view(Call& call) { return view_of(call.self, static_cast<View>(call.variant)); }

// Nothing can change a list or a dict, so it serves as its own copy.
Value copy(Call& call) { return call.self; }

constexpr Builtin kDictMethods[] = {
    {"get key default?", dict_get},
    {"items", dict_view, kItems},
    {"keys", dict_view, kKeys},
    {"values", dict_view, kValues},
    {"copy", copy},
};

Value list_index(Call& call) {
  const Collection& items = call.self.as<Collection>();
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    if (equal(items[i], call[0])) return Value::integer(i);
  }
  invalid("the value is not in the list");
}

Value list_count(Call& call) {
  int64_t count = 0;
  for (const Value& item : call.self.as<Collection>()) count += equal(item, call[0]) ? 1 : 0;
  return Value::integer(count);
}

// Tuples and ranges lack the last.
constexpr Builtin kListMethods[] = {
    {"index value", list_index},
    {"count value", list_count},
    {"copy", copy},
};

Value loop_cycle(Call& call) {
  if (call.positional.size() == 0) invalid("loop.cycle needs items");
  return call[call.self.as<Loop>().index() % call.positional.size()];
}

Value loop_changed(Call& call) {
  return Value::boolean(call.self.as<Loop>().changed(call.positional.finish(Kind::kTuple)));
}

constexpr Builtin kLoopMethods[] = {{"cycle *", loop_cycle}, {"changed *", loop_changed}};

std::span<const Builtin> methods_of(Kind kind) {
  if (kind == Kind::kDict) return kDictMethods;
  if (kind == Kind::kString) return kStringMethods;
  if (kind == Kind::kList) return kListMethods;
  if (kind == Kind::kTuple || kind == Kind::kRange) return std::span(kListMethods).first(2);
  if (kind == Kind::kLoop) return kLoopMethods;
  return {};
}

// It takes the first word off the text.
std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(text.size(), word.size() + 1));
  return word;
}

}  // namespace

Environment::~Environment() {
  for (const Value& kept : namespaces_) kept.as<Collection>().clear();
}

Value Environment::make_namespace(Collection& attributes) {
  // A loop may make one for each item, and those that nothing holds need not wait for the end.
  while (namespaces_.size() > 0 && namespaces_[namespaces_.size() - 1].is_only_handle())
    namespaces_.drop_last();
  Value result = Collection().finish(Kind::kNamespace);
  namespaces_.add(result);
  for (size_t i = 0; i < attributes.size(); i += 2)
    result.as<Collection>().set(attributes[i], attributes[i + 1]);
  return result;
}

Call::Call(Environment& environment) : environment(environment) {}
Call::Call(const Call& other) = default;
Call::~Call() = default;

const Value& Call::operator[](size_t index) const {
  static const Value kLeftOut(Kind::kMissing);
  return index < positional.size() ? positional[index] : kLeftOut;
}

int64_t Call::integer(size_t index, int64_t otherwise) const {
  return (*this)[index].is(Kind::kMissing) ? otherwise : integer_of((*this)[index]);
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  if (name.empty()) return nullptr;
  for (const Builtin& builtin : table) {
    if (builtin.signature[0] != name[0]) continue;
    std::string_view signature = builtin.signature;
    if (take_word(signature) == name) return &builtin;
  }
  return nullptr;
}

Value invoke(const Builtin& builtin, Call& call) {
  const Nesting nesting;
  std::string_view parameters = builtin.signature;
  const std::string_view name = take_word(parameters);
  call.variant = builtin.variant;
  if (parameters == "*") return builtin.run(call);
  size_t index = 0;
  size_t placed = 0;
  for (; !parameters.empty(); ++index) {
    std::string_view parameter = take_word(parameters);
    const bool optional = parameter.ends_with('?');
    if (optional) parameter.remove_suffix(1);
    if (index < call.positional.size()) continue;
    const Value* found = call.named.size() == 0 ? nullptr : call.named.find(own_string(parameter));
    if (found == nullptr && !optional) invalid("{} needs the argument '{}'", name, parameter);
    if (found != nullptr) placed += 2;
    if (call.named.size() > 0) call.positional.add(found != nullptr ? *found : call[index]);
  }
  if (call.positional.size() > index || placed < call.named.size())
    invalid("'{}' does not take these arguments", builtin.signature);
  return builtin.run(call);
}

bool is_listed(const char* names, std::string_view name) {
  for (std::string_view rest = names + 1; !rest.empty();) {
    if (take_word(rest) == name) return true;
  }
  return false;
}

Value global_function(const Value& name) {
  if (const Builtin* function = find_builtin(kFunctions, name.text()))
    return make_function(function, {});
  return is_listed(kOtherFunctions, name.text()) ? make_function(nullptr, name)
                                                 : Value(Kind::kMissing);
}

bool is_dict_attribute(std::string_view name) {
  return find_builtin(kDictMethods, name) != nullptr || is_listed(kDictChangers, name);
}

Value attribute_of(const Value& value, const Value& name) {
  const std::string_view text = name.text();
  if (value.is(Kind::kUndefined)) wrong_type(value, "a value with attributes");
  if (value.is(Kind::kMacro)) unsupported("the attribute '{:.60}' of a macro", text);
  if (const Builtin* method = find_builtin(methods_of(value.kind()), text))
    return make_function(method, value);
  if (value.is(Kind::kString) && is_listed(kOtherStringMethods, text))
    return make_function(nullptr, name);
  if (value.is(Kind::kLoop)) return value.as<Loop>().attribute(text);
  if (value.is(Kind::kNamespace) || (value.is(Kind::kDict) && !is_listed(kDictChangers, text))) {
    if (const Value* found = value.as<Collection>().find(name)) return *found;
  }
  return name.recast(Kind::kUndefined, static_cast<int64_t>(value.kind()));
}

Value call_function(const Value& function, Call& call) {
  if (function.is(Kind::kUndefined) && function.address() != nullptr) {
    // A method that only another type has points to the data, and not to the template.
    const std::string_view name = function.as<String>().view();
    if (find_builtin(kStringMethods, name) == nullptr &&
        find_builtin(kDictMethods, name) == nullptr)
      unsupported(function.number() == 0 ? "the function '{:.60}'" : "the method '{:.60}'", name);
  }
  const auto& [builtin, self] = expect(function, Kind::kFunction).as<Function>();
  if (builtin == nullptr) unsupported("the function '{}'", self.text());
  call.self = self;
  return invoke(*builtin, call);
}

Value view_of(const Value& dict, View view) {
  const Collection& items = expect(dict, Kind::kDict).as<Collection>();
  Collection result;
  for (size_t i = 0; i < items.size(); i += 2)
    result.add(view == kItems ? pair_of(items[i], items[i + 1]) : items[i + view]);
  return result.finish(Kind::kView, view);
}

}  // namespace ingot::runtime::jinja
