#include "runtime/text/jinja/expression_parser.h"

#include <string>
#include <utility>

namespace ingot::runtime::jinja {
namespace {

enum Level : uint8_t { kOr, kAnd, kComparison, kSum, kConcatenation, kProduct, kPower, kUnary };

// They are in the order of Operator. "not" stands for "not in".
constexpr struct {
  char spelling[4];
  Level level;
} kOperators[] = {{"or", kOr},           {"and", kAnd},       {"==", kComparison},
                  {"!=", kComparison},   {"<", kComparison},  {"<=", kComparison},
                  {">", kComparison},    {">=", kComparison}, {"in", kComparison},
                  {"not", kComparison},  {"+", kSum},         {"-", kSum},
                  {"~", kConcatenation}, {"*", kProduct},     {"/", kProduct},
                  {"//", kProduct},      {"%", kProduct},     {"**", kPower}};
static_assert(std::size(kOperators) == static_cast<size_t>(Operator::kPower) + 1);

}  // namespace

bool ExpressionParser::next_is(const char* spelling) const {
  return token_->type != Token::kEnd && token_[1].spelling == spelling;
}

const Token& ExpressionParser::take() {
  line_ = token_->line;
  return token_->type == Token::kEnd ? *token_ : *token_++;
}

bool ExpressionParser::accept(const char* spelling) {
  if (!at(spelling)) return false;
  take();
  return true;
}

void ExpressionParser::unexpected(std::string_view wanted) {
  line_ = token_->line;
  if (token_->type == Token::kEnd) malformed("expected {}, but the template ends", wanted);
  malformed("expected {}, found '{:.40}'", wanted, token_->spelling);
}

void ExpressionParser::expect(const char* spelling) {
  if (!accept(spelling)) unexpected(std::string("'").append(spelling).append("'"));
}

const Value& ExpressionParser::name() {
  if (token_->type != Token::kName) unexpected("a name");
  return take().value;
}

Node* ExpressionParser::make(Node::Type type, Node* first) {
  Node* node = &tree_.nodes.emplace_front(type);
  node->line = line_;
  return first == nullptr ? node : add(node, first);
}

Node* ExpressionParser::make(Node::Type type, const Value& value, Node* first) {
  Node* node = make(type, first);
  node->value = value;
  return node;
}

Node* ExpressionParser::add(Node* parent, Node* child) {
  parent->children.push_back(child);
  return parent;
}

bool ExpressionParser::more_items(bool first, const char* closing) {
  if (!first && !at(closing)) expect(",");
  return !accept(closing);
}

Node* ExpressionParser::tuple(Items items, bool in_parentheses) {
  Node* result = make(Node::kTuple);
  while (!at("}}") && !at("%}") && !at(")")) {
    Node* item = items == kTargets       ? target_item()
                 : items == kExpressions ? expression()
                                         : chain(kOr);
    if (result->children.empty() && !at(",")) return item;
    add(result, item);
    if (!accept(",")) break;
  }
  if (result->children.empty() && !in_parentheses) unexpected("an expression");
  return result;
}

Node* ExpressionParser::expression() {
  const Nesting nesting;
  Node* result = chain(kOr);
  while (accept("if")) {
    result = add(make(Node::kConditional, chain(kOr)), result);
    add(result, accept("else") ? expression() : nullptr);
  }
  return result;
}

Node* ExpressionParser::application(Node::Type type, Node* subject) {
  Node* result = make(type, name(), subject);
  while (accept(".")) {  // No builtin has such a name.
    result->value = calculate(std::move(result->value), Operator::kAdd, own_string("."));
    result->value = calculate(std::move(result->value), Operator::kAdd, name());
  }
  result->builtin = find_builtin(type == Node::kFilter ? kFilters : kTests, result->value.text());
  if (accept("(")) return arguments(result);
  const bool has_argument =
      token_->type == Token::kLiteral || at("[") || at("{") ||
      (token_->type == Token::kName && !at("else") && !at("or") && !at("and"));
  if (type == Node::kFilter || !has_argument) return result;
  if (at("is")) unexpected("one test at a time");
  return add(result, postfix(primary()));
}

Node* ExpressionParser::target_item() {
  const Nesting nesting;
  if (accept("(")) {
    Node* inner = tuple(kTargets, true);
    expect(")");
    return inner;
  }
  if (is_listed(" true True false False none None ", token_->spelling)) unexpected("a name");
  Node* variable = make(Node::kName, name());
  return accept(".") ? make(Node::kAttribute, name(), variable) : variable;
}

Node* ExpressionParser::chain(int level) {
  const Nesting nesting;
  if (level == kUnary) return filters(unary());
  if (level == kComparison && accept("not")) return make(Node::kNot, chain(level));
  Node* first = chain(level + 1);
  Node* result = first;
  for (;;) {
    size_t found = 0;
    while (found < std::size(kOperators) &&
           (kOperators[found].level != level || !at(kOperators[found].spelling)))
      ++found;
    if (found == std::size(kOperators)) return result;
    take();
    const auto joint = static_cast<Operator>(found);
    if (joint == Operator::kNotIn) expect("in");
    if (result == first) result = make(Node::kChain, first);
    Node* operand = chain(level + 1);
    operand->joint = joint;
    add(result, operand);
  }
}

Node* ExpressionParser::unary() {
  const Nesting nesting;
  const bool minus = accept("-");
  if (!minus && !accept("+")) return postfix(primary());
  Node* result = make(Node::kSign, unary());
  result->flags = minus ? 1 : 0;
  return result;
}

Node* ExpressionParser::filters(Node* subject) {
  for (;;) {
    if (accept("|")) {
      subject = application(Node::kFilter, subject);
    } else if (accept("is")) {
      const bool negate = accept("not");
      subject = application(Node::kTest, subject);
      if (negate) subject = make(Node::kNot, subject);
    } else if (accept("(")) {
      subject = arguments(make(Node::kCall, subject));
    } else {
      return subject;
    }
  }
}

Node* ExpressionParser::primary() {
  if (token_->type == Token::kLiteral) return literal();
  if (token_->type == Token::kName) return word();
  if (accept("(")) {
    Node* inner = tuple(kExpressions, true);
    expect(")");
    return inner;
  }
  const bool is_dict = accept("{");
  if (!is_dict && !accept("[")) unexpected("an expression");
  Node* result = make(is_dict ? Node::kDict : Node::kList);
  while (more_items(result->children.empty(), is_dict ? "}" : "]")) {
    add(result, expression());
    if (!is_dict) continue;
    expect(":");
    add(result, expression());
  }
  return result;
}

[[gnu::noinline]] Node* ExpressionParser::literal() {
  Node* result = make(Node::kConstant, take().value);
  while (result->value.is(Kind::kString) && token_->type == Token::kLiteral &&
         token_->value.is(Kind::kString))
    result->value = calculate(std::move(result->value), Operator::kAdd, take().value);
  return result;
}

[[gnu::noinline]] Node* ExpressionParser::word() {
  if (accept("true") || accept("True")) return make(Node::kConstant, Value::boolean(true));
  if (accept("false") || accept("False")) return make(Node::kConstant, Value::boolean(false));
  if (accept("none") || accept("None")) return make(Node::kConstant, Value::none());
  for (size_t i = 0; i < std::size(kSpecials); ++i) {
    if (at(kSpecials[i])) specials_ |= 1 << i;
  }
  return make(Node::kName, name());
}

Node* ExpressionParser::postfix(Node* owner) {
  for (;;) {
    if (accept("(")) {
      owner = arguments(make(Node::kCall, owner));
    } else if (accept("[")) {
      owner = subscript(owner);
    } else if (!accept(".")) {
      return owner;
    } else if (token_->value.is(Kind::kInteger)) {
      owner = add(make(Node::kItem, owner), literal());
    } else {
      owner = make(Node::kAttribute, name(), owner);
      owner->flags = is_dict_attribute(owner->value.text()) ? 1 : 0;
    }
  }
}

Node* ExpressionParser::subscript(Node* owner) {
  Node* result = make(Node::kItem, owner);
  if (!at(":")) {
    Node* key = at("]") ? make(Node::kTuple) : expression();
    if (at(",")) {
      key = make(Node::kTuple, key);
      while (accept(",")) add(key, expression());
    }
    add(result, key);
  }
  if (at(":")) {
    result->type = Node::kSlice;
    if (result->children.size() == 1) add(result, nullptr);
    for (int i = 0; i < 2; ++i)
      add(result, accept(":") && !at(":") && !at("]") ? expression() : nullptr);
  }
  expect("]");
  return result;
}

Node* ExpressionParser::arguments(Node* call) {
  bool named = false;
  while (more_items(call->children.size() == 1, ")")) {
    Node* argument = nullptr;
    if (accept("*")) {
      argument = make(Node::kStar);
    } else if (accept("**")) {
      argument = make(Node::kDoubleStar);
    } else if (token_->type == Token::kName && next_is("=")) {
      argument = make(Node::kKeyword, name());
      take();
    } else if (named) {
      unexpected("a named argument");
    }
    named = argument != nullptr;
    add(call, named ? add(argument, expression()) : expression());
  }
  return call;
}

}  // namespace ingot::runtime::jinja
