#pragma once

// Writes grammars in xgrammar's EBNF. An expression is a string that can stand in a sequence.

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace ingot::runtime::ebnf {

// It takes valid UTF-8.
std::string literal(std::string_view text);
// There is at least one.
std::string one_of(std::span<const std::string> expressions);
// Any text that does not hold the marker.
std::string text_without(std::string_view marker);

class Rules {
 public:
  // Each returns a rule's name. Equal expressions share one.
  std::string add(const std::string& expression);
  std::string declare();
  void define(const std::string& name, const std::string& expression);

  // As one_of(), for a list of any length.
  std::string one_of_many(std::span<const std::string> expressions);

  // The whole grammar.
  std::string with_root(const std::string& expression) const;

 private:
  std::map<std::string, std::string> names_;  // By expression.
  std::string text_;
  int64_t count_ = 0;
};

}  // namespace ingot::runtime::ebnf
