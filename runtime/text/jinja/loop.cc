#include "runtime/text/jinja/loop.h"

#include <utility>

namespace ingot::runtime::jinja {

// It tells whether there are `count` more items after the current one.
bool Loop::look_ahead(size_t count) {
  if (!fetch) unsupported("the use of 'loop' after its loop has ended");
  for (Value item; ahead_.size() - taken_ < count; ahead_.add(std::move(item))) {
    if (!fetch(item)) return false;
  }
  return true;
}

bool Loop::advance() {
  if (!look_ahead(1)) return false;
  previous_ = std::move(current_);
  current_ = std::move(ahead_[taken_++]);
  if (taken_ == ahead_.size()) {
    ahead_.clear();
    taken_ = 0;
  }
  ++index_;
  return true;
}

int64_t Loop::length() {
  look_ahead(SIZE_MAX);
  return index_ + 1 + static_cast<int64_t>(ahead_.size() - taken_);
}

Value Loop::attribute(std::string_view name) {
  look_ahead(0);
  enum Name {
    kIndex0,
    kIndex,
    kFirst,
    kLast,
    kLength,
    kRevindex0,
    kRevindex,
    kPrevitem,
    kNextitem,
    kDepth0,
    kDepth
  };
  static constexpr char kNames[][10] = {"index0",   "index",     "first",    "last",
                                        "length",   "revindex0", "revindex", "previtem",
                                        "nextitem", "depth0",    "depth"};
  size_t found = 0;
  while (found < std::size(kNames) && name != kNames[found]) ++found;
  switch (found) {
    case kIndex0:
    case kIndex:
      return Value::integer(index_ + (found == kIndex ? 1 : 0));
    case kFirst:
      return Value::boolean(index_ == 0);
    case kLast:
      return Value::boolean(!look_ahead(1));
    case kLength:
      return Value::integer(length());
    case kRevindex0:
    case kRevindex:
      return Value::integer(length() - index_ - (found == kRevindex0 ? 1 : 0));
    case kPrevitem:
      return previous_;
    case kNextitem:
      return look_ahead(1) ? ahead_[taken_] : Value();
    case kDepth0:
    case kDepth:
      return Value::integer(depth + (found == kDepth ? 1 : 0));
    default:
      return {};
  }
}

bool Loop::changed(Value values) {
  look_ahead(0);
  if (equal(values, last_changed_)) return false;
  last_changed_ = std::move(values);
  return true;
}

void Loop::end() {
  fetch = nullptr;
  recurse = nullptr;
  previous_ = current_ = last_changed_ = Value();
  ahead_.clear();
}

}  // namespace ingot::runtime::jinja
