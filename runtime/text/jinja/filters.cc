// Jinja's filters, with the tojson of transformers.

#include <algorithm>
#include <cmath>

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/characters.h"
#include "runtime/text/jinja/printing.h"
#include "runtime/text/unicode.h"

namespace ingot::runtime::jinja {
namespace {

// Jinja has these, and we do not.
constexpr char kOtherFilters[] =
    " attr filesizeformat groupby pprint random slice striptags urlencode urlize wordwrap xmlattr ";

// These bits make up the variants of select.
constexpr int kReject = 1;
constexpr int kByAttribute = 2;

Value plain_string(const Value& value) { return to_string(value).recast(Kind::kString, 0); }

// It follows a path such as "function.name" or "calls.0". Where that leads to nothing, it goes on
// with `fallback`, if that is given.
Value follow(Value item, const Value& path, const Value& fallback = Value::none()) {
  if (!path.is_given()) return item;
  const std::string_view text = path.is(Kind::kString) ? path.text() : "";
  for (size_t begin = 0, end = 0; end != kNowhere; begin = end + 1) {
    end = search(text, ".", begin);
    Value key = path.is(Kind::kString) ? substring(path, begin, end) : path;
    const std::string_view name = text.substr(begin, end - begin);
    if (!name.empty() && skip_forward(name, 0, is_decimal) == name.size())
      key = parse_integer(name, 10, 0);
    spend(name.size() / kScannedPerStep);
    item = item_of(item, key);
    if (item.is(Kind::kUndefined) && fallback.is_given()) item = fallback;
  }
  return item;
}

Value sort_key(const Value& item, const Value& case_sensitive, const Value& path) {
  Value key = follow(item, path);
  return key.is(Kind::kString) && !truthy(case_sensitive) ? with_case(key, Case::kLower) : key;
}

Value generate(const Call& call, const Value& items, bool (*step)(Generator&, Value&)) {
  const int depth = std::max(
      {items.depth() + 1, call.self.depth() + 1, call.positional.depth(), call.named.depth()});
  return {Kind::kGenerator, 0,
          std::allocate_shared<Generator>(Counted<Generator>(), Cursor(items), step, call), depth};
}

// It applies the filter or the test that the argument at `index` names, with the arguments after
// it.
Value apply_named(std::span<const Builtin> table, const Call& outer, size_t index,
                  const Value& item) {
  const Nesting nesting(3);
  const std::string_view name = outer[index].text();
  const Builtin* builtin = find_builtin(table, name);
  if (builtin == nullptr)
    unsupported("the {} '{:.60}'", table.data() == kTests.data() ? "test" : "filter", name);
  Call call(outer.environment);
  call.self = item;
  while (++index < outer.positional.size()) call.positional.add(outer[index]);
  for (const Value& part : outer.named) call.named.add(part);
  return invoke(*builtin, call);
}

bool select_step(Generator& generator, Value& item) {
  const Call& call = generator.call;
  const size_t test = (call.variant & kByAttribute) != 0 ? 1 : 0;
  if (call.positional.size() < test) invalid("the name of the attribute is missing");
  Value subject = test == 1 ? follow(item, call[0]) : item;
  if (test < call.positional.size()) subject = apply_named(kTests, call, test, subject);
  return truthy(subject) == ((call.variant & kReject) == 0);
}

bool map_step(Generator& generator, Value& item) {
  const Call& call = generator.call;
  if (call.positional.size() > 0) {
    item = apply_named(kFilters, call, 0, item);
    return true;
  }
  const Value* path = call.named.find(own_string("attribute"));
  const Value* fallback = call.named.find(own_string("default"));
  if (path == nullptr || call.named.size() != (fallback == nullptr ? 2 : 4))
    invalid("map takes a filter, or an attribute and a default");
  item = follow(item, *path, fallback == nullptr ? call[0] : *fallback);
  return true;
}

bool unique_step(Generator& generator, Value& item) {
  return generator.seen.set(sort_key(item, generator.call[0], generator.call[1]), {});
}

Value select(Call& call) {
  return generate(call, truthy(call.self) ? call.self : Value(), select_step);
}

Value map(Call& call) { return generate(call, truthy(call.self) ? call.self : Value(), map_step); }

Value items(Call& call) {
  if (call.self.is(Kind::kDict)) return generate(call, view_of(call.self, kItems), nullptr);
  if (call.self.is(Kind::kUndefined)) return generate(call, call.self, nullptr);
  // It is only reading the generator that fails.
  return generate(call, pair_of(call.self, {}),
                  [](Generator& /*generator*/, Value& item) -> bool { wrong_type(item, "dict"); });
}

Value reverse(Call& call) {
  const Value none = Value::none();
  if (call.self.is(Kind::kString)) return slice_of(call.self, none, none, Value::integer(-1));
  Collection reversed = items_of(call.self);
  reversed.reverse();
  Value list = reversed.finish(Kind::kList);
  return call.self.is(Kind::kGenerator) ? list : generate(call, list, nullptr);
}

Value batch(Call& call) {
  const int64_t size = integer_of(call[0]);
  if (size < 1) unsupported("a batch of no items");
  Collection batches;
  Collection open;
  for (const Value& item : items_of(call.self)) {
    open.add(item);
    if (std::ssize(open) == size) batches.add(open.finish(Kind::kList));
  }
  while (open.size() > 0 && call[1].is_given() && std::ssize(open) < size) open.add(call[1]);
  if (open.size() > 0) batches.add(open.finish(Kind::kList));
  return generate(call, batches.finish(Kind::kList), nullptr);
}

Value first(Call& call) {
  Value item;
  return Cursor(call.self).next(item) ? item : Value();
}

Value last(Call& call) {
  length_of(call.self);  // What has no length cannot be read from its end.
  const bool indexed = call.self.is_between(Kind::kString, Kind::kRange);
  return item_of(indexed ? call.self : items_of(call.self).finish(Kind::kList), Value::integer(-1));
}

Value sort(Call& call) {
  const Collection all = items_of(call.self);
  const std::string_view paths = call[2].is(Kind::kString) ? call[2].text() : "";
  Collection keys;
  for (const Value& item : all) {
    Collection parts;  // Commas part the attributes to sort by.
    for (size_t begin = 0, end = 0; end != kNowhere; begin = end + 1) {
      end = search(paths, ",", begin);
      parts.add(sort_key(item, call[1], paths.empty() ? call[2] : substring(call[2], begin, end)));
    }
    keys.add(parts.finish(Kind::kList));
  }
  return sorted(all, keys, truthy(call[0])).finish(Kind::kList);
}

Value dictsort(Call& call) {
  const std::string_view by = call[1].is(Kind::kMissing) ? "key" : call[1].text();
  if (by != "key" && by != "value") invalid("dictsort sorts by 'key' or by 'value'");
  const Value pairs = view_of(call.self, kItems);
  Collection keys;
  for (const Value& pair : pairs.as<Collection>())
    keys.add(sort_key(pair, call[0], Value::integer(by == "key" ? 0 : 1)));
  return sorted(pairs.as<Collection>(), keys, truthy(call[2])).finish(Kind::kList);
}

// The variant is the Operator that a better item satisfies.
Value extreme(Call& call) {
  Value best;
  Value best_key(Kind::kMissing);
  for (const Value& item : items_of(call.self)) {
    const Value key = sort_key(item, call[0], call[1]);
    if (best_key.is(Kind::kMissing) ||
        compare(key, static_cast<Operator>(call.variant), best_key)) {
      best = item;
      best_key = key;
    }
  }
  return best;
}

Value sum(Call& call) {
  Value total = call[1].is(Kind::kMissing) ? Value::integer(0) : call[1];
  if (total.is(Kind::kString)) invalid("sum cannot add strings");
  for (const Value& item : items_of(call.self))
    total = calculate(std::move(total), Operator::kAdd, follow(item, call[0]));
  return total;
}

Value join(Call& call) {
  const Value separator = to_string(call[0]);
  String result;
  Cursor cursor(call.self);
  bool first = true;
  for (Value item; cursor.next(item); first = false) {
    if (!first) print(separator, result);
    print(follow(item, call[1]), result);
  }
  return result.finish();
}

Value fall_back(Call& call) {
  if (!call.self.is(Kind::kUndefined) && (!truthy(call[1]) || truthy(call.self))) return call.self;
  return call[0].is(Kind::kMissing) ? own_string("") : call[0];
}

Value to_int(Call& call) {
  Value number = call.self;
  if (number.is(Kind::kUndefined)) wrong_type(number, "a number");
  if (number.is(Kind::kString)) {
    const int32_t source = number.as<String>().source();
    number = parse_integer(call.self.text(), call.integer(1, 10), source);
    if (number.is(Kind::kUndefined)) number = parse_float(call.self.text(), source);
    if (number.is(Kind::kFloat) && std::isinf(real_of(number))) number = {};
  }
  if (number.is(Kind::kLongInteger)) return number;
  if (number.is_number() && !std::isnan(real_of(number))) return truncated(number);
  return call[0].is(Kind::kMissing) ? Value::integer(0) : call[0];
}

Value to_float(Call& call) {
  Value number = call.self;
  if (number.is(Kind::kUndefined)) wrong_type(number, "a number");
  if (number.is_between(Kind::kLongInteger, Kind::kString))
    number = parse_float(call.self.as<String>().view(), call.self.as<String>().source());
  if (number.is_number()) return Value::real(real_of(number), number.source());
  return call[0].is(Kind::kMissing) ? Value::real(0, 0) : call[0];
}

Value absolute(Call& call) {
  if (std::signbit(real_of(call.self))) return negated(call.self);
  return call.self.is_integer() ? truncated(call.self) : call.self;
}

Value round(Call& call) {
  const double number = real_of(call.self);
  const int32_t source = call.self.source();
  const int64_t digits = call.integer(0, 0);
  const std::string_view method = call[1].is(Kind::kMissing) ? "common" : call[1].text();
  if (digits < 0) unsupported("rounding to a negative precision");
  if (method == "common") {
    return call.self.is_integer() ? truncated(call.self)
                                  : parse_float(format_real(number, 'f', digits), source);
  }
  if (method != "ceil" && method != "floor") invalid("round has no method '{:.60}'", method);
  const double scale = std::pow(10.0, static_cast<double>(digits));
  const double whole = method == "ceil" ? std::ceil(number * scale) : std::floor(number * scale);
  return Value::real(real_of(truncated(Value::real(whole, 0))) / scale, source);
}

// A number stands for that many spaces.
Value indentation(const Value& width) {
  if (width.is(Kind::kString)) return width;
  return calculate(own_string(" "), Operator::kMultiply, width);
}

Value indent(Call& call) {
  const Value margin = indentation(call[0].is(Kind::kMissing) ? Value::integer(4) : call[0]);
  const Value text = calculate(expect(call.self, Kind::kString), Operator::kAdd, own_string("\n"));
  if (margin.is_markup() && !text.is_markup()) unsupported("an indentation that is marked safe");
  const String& from = text.as<String>();
  String result;
  if (truthy(call[1])) print(margin, result);
  size_t at = 0;
  const Collection ended = split_lines(text, true);
  const Collection lines = split_lines(text, false);
  for (size_t i = 0; i < lines.size(); at += ended[i++].text().size()) {
    if (i > 0) {
      result.add("\n", from.source(at - 1, at));  // It takes the place of any end of a line.
      if (truthy(lines[i]) || truthy(call[2])) print(margin, result);
    }
    print(lines[i], result);
  }
  return result.finish(text.is_markup());
}

Value truncate(Call& call) {
  const int64_t length = call.integer(0, 255);
  const Value ending = call[2].is(Kind::kMissing) ? own_string("...") : call[2];
  const int64_t leeway = call[3].is_given() ? integer_of(call[3]) : 5;
  if (length < length_of(ending) || leeway < 0) invalid("truncate has no room for its ending");
  if (length_of(call.self) - leeway <= length) return call.self;
  const std::string_view text = call.self.text();
  size_t end = offset_of(text, length - length_of(ending));
  if (!truthy(call[1])) end = std::min(end, search_backward(text.substr(0, end), " "));
  return calculate(substring(call.self, 0, end), Operator::kAdd, ending);
}

Value wordcount(Call& call) {
  const Value string = to_string(call.self);
  const std::string_view text = string.text();
  spend(text.size());
  int64_t words = 0;
  for (size_t at = 0;; at = skip_forward(text, at, is_word), ++words) {
    at = skip_forward(text, at, [](char32_t character) { return !is_word(character); });
    if (at == text.size()) return Value::integer(words);
  }
}

Value format_filter(Call& call) {
  const bool named = call.named.size() > 0;
  if (named && call.positional.size() > 0) invalid("format takes arguments of one kind only");
  return format_percent(to_string(call.self), named ? call.named.finish(Kind::kDict)
                                                    : call.positional.finish(Kind::kTuple));
}

Value tojson(Call& call) {
  JsonStyle style{.ensure_ascii = truthy(call[0]), .sort_keys = truthy(call[3])};
  Value margin;
  if (call[1].is_given()) style.indent = &string_of(margin = indentation(call[1]));
  const Collection separators = call[2].is_given() ? items_of(call[2]) : Collection();
  if (call[2].is_given()) {
    if (separators.size() != 2) invalid("tojson takes two separators");
    style.item_separator = &string_of(separators[0]);
    style.key_separator = &string_of(separators[1]);
  }
  String result;
  print_json(call.self, style, result);
  return result.finish();
}

Value replace_text(Call& call) {
  return replace(plain_string(call.self), to_string(call[0]), to_string(call[1]),
                 call[2].is_given() ? integer_of(call[2]) : -1);
}

Value change_case(Call& call) {
  return with_case(to_string(call.self), static_cast<Case>(call.variant));
}

Value length(Call& call) { return Value::integer(length_of(call.self)); }

Value escape(Call& call) { return to_markup(call.self); }

constexpr Builtin kTable[] = {
    {"abs", absolute},
    {"batch linecount fill_with?", batch},
    {"capitalize", change_case, static_cast<int>(Case::kCapitalized)},
    {"center width?",
     [](Call& call) { return center(to_string(call.self), call.integer(0, 80), String(" ", 0)); }},
    {"count", length},
    {"d default_value? boolean?", fall_back},
    {"default default_value? boolean?", fall_back},
    {"dictsort case_sensitive? by? reverse?", dictsort},
    {"e", escape},
    {"escape", escape},
    {"first", first},
    {"float default?", to_float},
    {"forceescape", [](Call& call) { return to_markup(plain_string(call.self)); }},
    {"format *", format_filter},
    {"indent width? first? blank?", indent},
    {"int default? base?", to_int},
    {"items", items},
    {"join d? attribute?", join},
    {"last", last},
    {"length", length},
    {"list", [](Call& call) { return items_of(call.self).finish(Kind::kList); }},
    {"lower", change_case, static_cast<int>(Case::kLower)},
    {"map *", map},
    {"max case_sensitive? attribute?", extreme, static_cast<int>(Operator::kGreater)},
    {"min case_sensitive? attribute?", extreme, static_cast<int>(Operator::kLess)},
    {"reject *", select, kReject},
    {"rejectattr *", select, kReject | kByAttribute},
    {"replace old new count?", replace_text},
    {"reverse", reverse},
    {"round precision? method?", round},
    {"safe", [](Call& call) { return to_string(call.self).recast(Kind::kString, 1); }},
    {"select *", select},
    {"selectattr *", select, kByAttribute},
    {"sort reverse? case_sensitive? attribute?", sort},
    {"string", [](Call& call) { return to_string(call.self); }},
    {"sum attribute? start?", sum},
    {"title", change_case, static_cast<int>(Case::kTitleFilter)},
    {"tojson ensure_ascii? indent? separators? sort_keys?", tojson},
    {"trim chars?", [](Call& call) { return strip(to_string(call.self), call[0], true, true); }},
    {"truncate length? killwords? end? leeway?", truncate},
    {"unique case_sensitive? attribute?",
     [](Call& call) { return generate(call, call.self, unique_step); }},
    {"upper", change_case, static_cast<int>(Case::kUpper)},
    {"wordcount", wordcount},
};

}  // namespace

constinit const std::span<const Builtin> kFilters = kTable;

bool is_jinja_filter(std::string_view name) {
  return find_builtin(kFilters, name) != nullptr || is_listed(kOtherFilters, name);
}

}  // namespace ingot::runtime::jinja
