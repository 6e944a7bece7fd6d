#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/text/jinja/lexer.h"
#include "runtime/text/jinja/syntax.h"

namespace ingot::runtime::jinja {

// They are in the order of Node::Special.
inline constexpr char kSpecials[][8] = {"caller", "kwargs", "varargs"};

// Jinja's expressions, by recursive descent. The parser of statements builds on it.
class ExpressionParser {
 public:
  ExpressionParser(const std::vector<Token>& tokens, Tree& tree, int& line)
      : token_(tokens.data()), tree_(tree), line_(line) {}

 protected:
  // What a tuple is made of.
  enum Items : uint8_t { kExpressions, kUnconditional, kTargets };
  bool at(const char* spelling) const { return token_->spelling == spelling; }
  bool next_is(const char* spelling) const;
  const Token& take();
  bool accept(const char* spelling);
  [[noreturn]] void unexpected(std::string_view wanted);
  void expect(const char* spelling);
  const Value& name();
  Node* make(Node::Type type, Node* first = nullptr);
  Node* make(Node::Type type, const Value& value, Node* first = nullptr);
  static Node* add(Node* parent, Node* child);

  // It steps to the next item of a list with commas, and returns false after its closing bracket.
  bool more_items(bool first, const char* closing);
  Node* tuple(Items items, bool in_parentheses = false);
  Node* expression();

  // The name of a filter or a test is next.
  Node* application(Node::Type type, Node* subject);

  const Token* token_;
  Tree& tree_;
  int& line_;
  uint8_t specials_ = 0;  // These are the Specials that have been read.

 private:
  Node* target_item();
  Node* chain(int level);
  Node* unary();
  Node* filters(Node* subject);
  Node* primary();
  Node* literal();
  Node* word();
  Node* postfix(Node* owner);
  Node* subscript(Node* owner);
  Node* arguments(Node* call);
};

}  // namespace ingot::runtime::jinja
