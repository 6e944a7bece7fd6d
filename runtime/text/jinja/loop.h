#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "runtime/text/jinja/objects.h"

namespace ingot::runtime::jinja {

// The `loop` variable. It fetches items only when they are needed, since the condition of a loop
// may read what its body has changed.
class Loop {
 public:
  bool advance();
  const Value& current() const { return current_; }
  int64_t length();
  Value attribute(std::string_view name);
  int64_t index() const { return index_; }
  bool changed(Value values);
  // It drops all values, which might hold the loop itself. Any later use of the loop fails.
  void end();

  std::function<bool(Value&)> fetch;
  // A recursive loop runs again for other items with this, and returns its text.
  std::function<Value(const Value&)> recurse;
  int64_t depth = 0;

 private:
  bool look_ahead(size_t count);

  int64_t index_ = -1;
  Value previous_;
  Value current_;
  Collection ahead_;
  size_t taken_ = 0;  // These many of ahead_ are no longer ahead.
  Value last_changed_;
};

}  // namespace ingot::runtime::jinja
