#pragma once

// What a JSON Schema means, as far as a grammar can enforce it. A grammar may leave out values that
// the schema allows, and never admits one that it does not.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/io/record_json.h"

namespace ingot::runtime {

// A set of them is their bits together.
enum JsonType : uint8_t {
  kNull = 1,
  kBoolean = 2,
  kInteger = 4,
  kFraction = 8,  // Any other number.
  kString = 16,
  kArray = 32,
  kObject = 64,
  kNumber = kInteger | kFraction,
  kAnyType = 127,
};

// Fails with kUnsupported.
[[noreturn]] void refuse_keyword(std::string_view keyword, std::string_view circumstance = {});

// A subschema is flat if it is `false`, or an object of checked keywords with no annotation,
// `$ref`, `allOf` or `const`, and whose `type` is a set of JsonType. These take flat ones.

// The types that it allows, and those that a grammar writes, which its other keywords may hint at.
int allowed_types(const RecordJson& flat);
int written_types(const RecordJson& flat);
// Whether objects get keys of the model's choosing. Otherwise they get only those that are named.
bool is_map(const RecordJson& flat);
// What the value of that key must fit.
const RecordJson& schema_of_property(const RecordJson& flat, const std::string& key);
// Null unless it has `anyOf` or `oneOf`.
const char* keyword_of_branches(const RecordJson& flat);

// One whole schema, against which references are resolved. Its work is limited, so use it for one
// grammar or one answer.
class Schema {
 public:
  explicit Schema(RecordJson root) : root_(std::move(root)) {}

  const RecordJson& root() const { return root_; }

  // Fails on a keyword that is malformed or cannot be enforced, and names it.
  RecordJson flat(const RecordJson& schema, int depth = 0);
  // The flat schema of each branch, with the keywords beside them. Fails on a `oneOf` unless it can
  // prove that no value is written for one branch and fits another.
  std::vector<RecordJson> branches_of(const RecordJson& flat);
  // The values of its `enum` that fit its other keywords.
  std::vector<RecordJson> values_of(const RecordJson& flat);
  // Whether the value is sure not to fit. It looks into no list or object.
  bool rejects(const RecordJson& schema, const RecordJson& value, int depth = 0);

 private:
  const RecordJson& resolve(const std::string& reference) const;
  void count_work_on(const RecordJson& schema);
  bool rejects_flat(const RecordJson& flat, const RecordJson& value, int depth);
  // Whether nothing that is written for `own` can fit `other`, as far as it can tell. Both are
  // flat.
  bool excludes(const RecordJson& own, const RecordJson& other, int depth);
  bool excludes_objects(const RecordJson& own, const RecordJson& other, int depth);

  RecordJson root_;
  int64_t work_ = 0;
};

}  // namespace ingot::runtime
