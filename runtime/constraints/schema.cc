#include "runtime/constraints/schema.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "core/io/limits.h"
#include "core/names.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

// In bytes of subschemas that were flattened. Branches within branches multiply.
constexpr int64_t kMostWork = 20'000'000;
constexpr int kDeepestProof = 8;

enum class Shape : uint8_t {
  kAny,
  kCount,
  kNumber,
  kText,
  kTexts,
  kList,
  kSchema,
  kSchemas,
  kNamed
};

constexpr Names<Shape, 9> kShapeNames = {{{Shape::kAny, "anything"},
                                          {Shape::kCount, "a whole number of 0 or more"},
                                          {Shape::kNumber, "a number"},
                                          {Shape::kText, "a string"},
                                          {Shape::kTexts, "a list of strings"},
                                          {Shape::kList, "a list"},
                                          {Shape::kSchema, "one schema"},
                                          {Shape::kSchemas, "a list of schemas"},
                                          {Shape::kNamed, "an object of schemas"}}};

struct Keyword {
  std::string_view name;
  Shape shape;
  int types = kAnyType;  // Those that it says anything about.
};

constexpr auto kKeywords = std::to_array<Keyword>({
    {"$ref", Shape::kText},
    {"allOf", Shape::kSchemas},
    {"anyOf", Shape::kSchemas},
    {"oneOf", Shape::kSchemas},
    {"type", Shape::kAny},
    {"const", Shape::kAny},
    {"enum", Shape::kList},
    {"minimum", Shape::kNumber, kNumber},
    {"maximum", Shape::kNumber, kNumber},
    {"exclusiveMinimum", Shape::kNumber, kNumber},
    {"exclusiveMaximum", Shape::kNumber, kNumber},
    {"multipleOf", Shape::kNumber, kNumber},
    {"minLength", Shape::kCount, kString},
    {"maxLength", Shape::kCount, kString},
    {"pattern", Shape::kText, kString},
    {"format", Shape::kText, kString | kNumber},
    {"items", Shape::kSchema, kArray},
    {"prefixItems", Shape::kSchemas, kArray},
    {"minItems", Shape::kCount, kArray},
    {"maxItems", Shape::kCount, kArray},
    {"properties", Shape::kNamed, kObject},
    {"required", Shape::kTexts, kObject},
    {"additionalProperties", Shape::kSchema, kObject},
    {"propertyNames", Shape::kSchema, kObject},
    {"minProperties", Shape::kCount, kObject},
    {"maxProperties", Shape::kCount, kObject},
});

// No value can break these.
constexpr auto kAnnotations = std::to_array<std::string_view>(
    {"$schema", "$comment", "$defs", "definitions", "title", "description", "default", "example",
     "examples", "deprecated", "readOnly", "writeOnly", "discriminator"});

constexpr Names<int, 7> kTypeNames = {{{kNull, "null"},
                                       {kBoolean, "boolean"},
                                       {kInteger, "integer"},
                                       {kNumber, "number"},
                                       {kString, "string"},
                                       {kArray, "array"},
                                       {kObject, "object"}}};

const Keyword& keyword_named(std::string_view name) {
  const auto* found = std::ranges::find(kKeywords, name, &Keyword::name);
  if (found == kKeywords.end()) refuse_keyword(name);
  return *found;
}

const RecordJson& member(const RecordJson& flat, std::string_view key, const RecordJson& absent) {
  const auto found = flat.find(key);
  return found == flat.end() ? absent : *found;
}

const RecordJson& list_of(const RecordJson& flat, std::string_view key) {
  static const RecordJson kEmpty = RecordJson::array();
  return member(flat, key, kEmpty);
}

bool holds(const RecordJson& list, const RecordJson& value) {
  return std::find(list.begin(), list.end(), value) != list.end();
}

bool is_schema(const RecordJson& value) { return value.is_object() || value.is_boolean(); }

int type_of(const RecordJson& value) {
  if (value.is_number_float()) return std::fmod(value.get<double>(), 1) == 0 ? kInteger : kFraction;
  if (value.is_number() || value.is_binary()) return kInteger;
  return value_in(kTypeNames, value.type_name(), "type");
}

bool has_shape(const RecordJson& value, Shape shape) {
  const auto all = [&](const auto& fits) { return std::all_of(value.begin(), value.end(), fits); };
  switch (shape) {
    case Shape::kAny:
      return true;
    case Shape::kCount:
      return value.is_number() && type_of(value) == kInteger && value.get<double>() >= 0;
    case Shape::kNumber:
      return value.is_number();
    case Shape::kText:
      return value.is_string();
    case Shape::kTexts:
      return value.is_array() && all([](const RecordJson& item) { return item.is_string(); });
    case Shape::kList:
      return value.is_array();
    case Shape::kSchema:
      return is_schema(value);
    case Shape::kSchemas:
      return value.is_array() && !value.empty() && all(is_schema);
    case Shape::kNamed:
      return value.is_object() && all(is_schema);
  }
  return false;
}

int types_named(const RecordJson& names) {
  int types = 0;
  for (const RecordJson& name : names.is_array() ? names : RecordJson::array({names})) {
    require(name.is_string(), "'type' must be a string, or a list of them");
    types |= value_in(kTypeNames, name.get_ref<const std::string&>().substr(0, 40), "'type'");
  }
  return types;
}

RecordJson object_of(const char* key, RecordJson value) {
  RecordJson object = RecordJson::object();
  append_field(object, key, std::move(value));
  return object;
}

RecordJson all_of(const RecordJson& first, const RecordJson& second) {
  return object_of("allOf", RecordJson::array({first, second}));
}

// What a keyword that two schemas have becomes in their conjunction.
RecordJson tighter(const std::string& key, const RecordJson& first, const RecordJson& second) {
  if (first == second) return first;
  if (key == "type") return first.get<int>() & second.get<int>();
  if (key.starts_with("min") || key == "exclusiveMinimum") return std::max(first, second);
  if (key.starts_with("max") || key == "exclusiveMaximum") return std::min(first, second);
  if (keyword_named(key).shape == Shape::kSchema) return all_of(first, second);
  RecordJson list = key == "required" ? second : RecordJson::array();
  for (const RecordJson& item : first) {
    if (key == "anyOf" || key == "oneOf") {
      list.push_back(all_of(item, object_of(key.c_str(), second)));
    } else if (key != "enum" && key != "required") {
      refuse_keyword(key, "twice for one value");
    } else if (holds(second, item) == (key == "enum")) {
      list.push_back(item);
    }
  }
  return list;
}

// Of two flat schemas.
RecordJson both(const RecordJson& first, const RecordJson& second) {
  if (first.is_boolean() || second.is_boolean()) return false;
  if (first.empty() || second.empty()) return first.empty() ? second : first;
  if ((first.contains("prefixItems") && second.contains("items")) ||
      (second.contains("prefixItems") && first.contains("items")))
    refuse_keyword("prefixItems", "beside the 'items' of another schema");
  RecordJson result = first;
  for (const auto& [key, value] : second.items()) {
    if (key != "properties")
      result[key] = first.contains(key) ? tighter(key, first[key], value) : value;
  }
  // Each one's `additionalProperties` governs the properties that only the other names.
  for (const RecordJson* each : {&first, &second}) {
    if (!each->contains("properties")) continue;
    if (!result.contains("properties")) result["properties"] = RecordJson::object();
    for (const auto& [key, value] : (*each)["properties"].items()) {
      result["properties"][key] =
          all_of(schema_of_property(first, key), schema_of_property(second, key));
    }
  }
  return result;
}

bool is_out_of_bounds(const RecordJson& flat, const RecordJson& value) {
  const auto passes = [&](const char* key, const RecordJson& figure, const auto& compare) {
    return flat.contains(key) && compare(figure, flat[key]);
  };
  if (value.is_string()) {
    const RecordJson length =
        std::ranges::count_if(value.get_ref<const std::string&>(), starts_character);
    return passes("minLength", length, std::less()) || passes("maxLength", length, std::greater());
  }
  return value.is_number() &&
         (passes("minimum", value, std::less()) || passes("maximum", value, std::greater()) ||
          passes("exclusiveMinimum", value, std::less_equal()) ||
          passes("exclusiveMaximum", value, std::greater_equal()));
}

// Whether every number that fits the first is less than any that fits the second.
bool lies_below(const RecordJson& low, const RecordJson& high) {
  for (const std::string_view top : {"maximum", "exclusiveMaximum"}) {
    for (const std::string_view bottom : {"minimum", "exclusiveMinimum"}) {
      if (!low.contains(top) || !high.contains(bottom)) continue;
      const bool may_share = top == "maximum" && bottom == "minimum";
      if (low[top] < high[bottom] || (!may_share && low[top] == high[bottom])) return true;
    }
  }
  return false;
}

}  // namespace

void refuse_keyword(std::string_view keyword, std::string_view circumstance) {
  fail(ErrorCode::kUnsupported, "the keyword '{:.60}' cannot be enforced{}{}", keyword,
       circumstance.empty() ? "" : " ", circumstance);
}

int allowed_types(const RecordJson& flat) {
  return flat.is_boolean() ? 0 : flat.value("type", int{kAnyType});
}

int written_types(const RecordJson& flat) {
  if (flat.is_boolean() || flat.contains("type")) return allowed_types(flat);
  int hinted = 0;
  for (const auto& [key, value] : flat.items()) {
    const int types = key == "format" ? kString : keyword_named(key).types;
    if (types != kAnyType) hinted |= types;
  }
  return hinted == 0 || flat.contains("enum") ? kAnyType : hinted;
}

bool is_map(const RecordJson& flat) {
  if (!list_of(flat, "properties").empty() || !list_of(flat, "required").empty()) return false;
  return flat.contains("additionalProperties") || !flat.contains("properties");
}

const RecordJson& schema_of_property(const RecordJson& flat, const std::string& key) {
  static const RecordJson kAnything = true;
  return member(list_of(flat, "properties"), key, member(flat, "additionalProperties", kAnything));
}

const char* keyword_of_branches(const RecordJson& flat) {
  return flat.contains("anyOf") ? "anyOf" : flat.contains("oneOf") ? "oneOf" : nullptr;
}

const RecordJson& Schema::resolve(const std::string& reference) const {
  if (reference != "#" && !reference.starts_with("#/"))
    refuse_keyword("$ref", format("with '{:.100}', which is no place in this schema", reference));
  try {
    return root_.at(RecordJson::json_pointer(reference.substr(1)));
  } catch (const RecordJson::exception&) {
    fail(ErrorCode::kInvalidArgument, "'$ref' names '{:.100}', which the schema lacks", reference);
  }
}

void Schema::count_work_on(const RecordJson& schema) {
  constexpr int64_t kLeastWork = 50;
  work_ += std::ssize(print_record_json(schema)) + kLeastWork;
  limits::check(work_, kMostWork, "bytes, once its references and branches are spelled out");
}

RecordJson Schema::flat(const RecordJson& schema, int depth) {
  require(is_schema(schema), "a schema must be an object, true or false");
  if (schema.is_boolean()) return schema.get<bool>() ? RecordJson::object() : schema;
  limits::check(depth, limits::kJsonDepth, "references or 'allOf' that lead to each other");
  count_work_on(schema);
  RecordJson own = RecordJson::object();
  std::vector<RecordJson> parts;
  for (const auto& [key, value] : schema.items()) {
    // Below the root, an `$id` would change what references mean.
    if (std::ranges::count(kAnnotations, key) > 0 || key.starts_with("x-") ||
        (key == "$id" && root_.contains(key) && root_[key] == value) ||
        (key == "uniqueItems" && value == RecordJson(false)))
      continue;
    const Shape shape = keyword_named(key).shape;
    require(has_shape(value, shape), "'{}' must be {}", key, name_in(kShapeNames, shape));
    if (key == "$ref") {
      parts.push_back(flat(resolve(value.get<std::string>()), depth + 1));
    } else if (key == "allOf") {
      for (const RecordJson& part : value) parts.push_back(flat(part, depth + 1));
    } else if (key == "const") {
      parts.push_back(object_of("enum", RecordJson::array({value})));
    } else {
      append_field(own, key, key == "type" ? RecordJson(types_named(value)) : value);
    }
  }
  for (const RecordJson& part : parts) count_work_on(own = both(own, part));
  return own;
}

std::vector<RecordJson> Schema::branches_of(const RecordJson& schema) {
  const std::string keyword = keyword_of_branches(schema);
  RecordJson beside = schema;
  beside.erase(keyword);
  std::vector<RecordJson> branches;
  for (const RecordJson& branch : schema[keyword])
    count_work_on(branches.emplace_back(both(beside, flat(branch))));
  for (size_t i = 0; keyword == "oneOf" && i < branches.size(); ++i) {
    for (size_t j = 0; j < branches.size(); ++j) {
      if (i != j && !excludes(branches[i], flat(schema[keyword][j]), 0)) {
        refuse_keyword(keyword, format("where a value might fit both branch {} and branch {}; "
                                       "'anyOf' can",
                                       std::min(i, j) + 1, std::max(i, j) + 1));
      }
    }
  }
  return branches;
}

std::vector<RecordJson> Schema::values_of(const RecordJson& flat) {
  std::vector<RecordJson> values;
  for (const RecordJson& value : flat["enum"]) {
    const int type = type_of(value);
    if ((type & allowed_types(flat)) == 0 || is_out_of_bounds(flat, value)) continue;
    for (const auto& [key, bound] : flat.items()) {
      const bool is_checked = key == "type" || key == "enum" || key.ends_with("Length") ||
                              (key.ends_with("imum") && value.is_number());
      if (!is_checked && (keyword_named(key).types & type) != 0)
        refuse_keyword(key, "beside 'enum' or 'const'");
    }
    values.push_back(value);
  }
  return values;
}

bool Schema::rejects(const RecordJson& schema, const RecordJson& value, int depth) {
  return rejects_flat(flat(schema), value, depth);
}

bool Schema::rejects_flat(const RecordJson& flat, const RecordJson& value, int depth) {
  if ((type_of(value) & allowed_types(flat)) == 0 || is_out_of_bounds(flat, value)) return true;
  // Equal objects may differ in the order of their keys.
  if (value.is_primitive() && flat.contains("enum") && !holds(flat["enum"], value)) return true;
  const char* keyword = keyword_of_branches(flat);
  return keyword != nullptr && depth < kDeepestProof &&
         std::all_of(
             flat[keyword].begin(), flat[keyword].end(),
             [&](const RecordJson& branch) { return rejects(branch, value, depth + 1); });
}

bool Schema::excludes(const RecordJson& own, const RecordJson& other, int depth) {
  if (depth > kDeepestProof) return false;
  if (const char* keyword = keyword_of_branches(own)) {
    // What is written for a branch has that branch's keys too.
    RecordJson loose = own;
    loose.erase(keyword);
    return std::all_of(own[keyword].begin(), own[keyword].end(), [&](const RecordJson& branch) {
      return excludes(both(loose, flat(branch)), other, depth + 1);
    });
  }
  const int shared = written_types(own) & allowed_types(other);
  if (shared == 0) return true;
  if (own.contains("enum")) {
    return std::ranges::all_of(
        values_of(own), [&](const RecordJson& value) { return rejects_flat(other, value, 0); });
  }
  if (const char* keyword = keyword_of_branches(other);
      keyword != nullptr &&
      std::all_of(other[keyword].begin(), other[keyword].end(),
                  [&](const RecordJson& branch) { return excludes(own, flat(branch), depth + 1); }))
    return true;
  if ((shared & ~kNumber) == 0) return lies_below(own, other) || lies_below(other, own);
  return shared == kObject && excludes_objects(own, other, depth);
}

bool Schema::excludes_objects(const RecordJson& own, const RecordJson& other, int depth) {
  const RecordJson& required = list_of(own, "required");
  for (const RecordJson& name : required) {
    const auto& key = name.get_ref<const std::string&>();
    if (excludes(flat(schema_of_property(own, key)), flat(schema_of_property(other, key)),
                 depth + 1))
      return true;
  }
  for (const RecordJson& name : list_of(other, "required")) {
    if (!is_map(own) && !holds(required, name) &&
        !list_of(own, "properties").contains(name.get_ref<const std::string&>()))
      return true;
  }
  return false;
}

}  // namespace ingot::runtime
