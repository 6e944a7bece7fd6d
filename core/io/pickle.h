#pragma once

// Reads a Python pickle as data. Nothing is imported or called: a global stays a name, and a call
// stays a record of its callee and arguments.

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

// Values may refer to each other in cycles, so never walk them without a bound on the depth.
struct PickleValue {
  enum class Kind : uint8_t {
    kOpaque,  // None, a float or a huge integer: nothing that describes a tensor.
    kInteger,
    kText,
    kGlobal,
    kSequence,
    kDictionary,
    kCall,
    kPersistentId,
  };

  Kind kind = Kind::kOpaque;
  int64_t integer = 0;
  std::string text;  // For a global, and for the callee of a call, "module.name".
  // A tuple's or a list's; of a call, its arguments; of a persistent id, that one value.
  std::vector<const PickleValue*> items;
  // Keys and values in turn. A call has them too if it stands for an OrderedDict.
  std::vector<const PickleValue*> entries;

  // Each fails with kCorrupt unless the value is of that kind.
  int64_t as_integer() const;
  const std::string& as_text() const;
  const PickleValue& item(size_t index) const;
  // Null if no entry has this key.
  const PickleValue* find(std::string_view key) const;
};

class Pickle {
 public:
  // Takes protocols 2 to 5, as far as torch.save uses them. A global that is not in `allowed` is
  // kUnsupported, and the message names it.
  Pickle(std::string_view bytes, std::span<const std::string> allowed);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }

 private:
  std::deque<PickleValue> values_;
  const PickleValue* root_;
};

}  // namespace ingot
