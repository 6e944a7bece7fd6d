// Jinja's grammar, by recursive descent.

#include <cstring>
#include <string>
#include <utility>

#include "runtime/text/jinja/lexer.h"
#include "runtime/text/jinja/syntax.h"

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

// They are in the order of Node::Special.
constexpr char kSpecials[][8] = {"caller", "kwargs", "varargs"};

class ExpressionParser {
 public:
  ExpressionParser(const std::vector<Token>& tokens, Tree& tree, int& line)
      : token_(tokens.data()), tree_(tree), line_(line) {}

 protected:
  // What a tuple is made of.
  enum Items : uint8_t { kExpressions, kUnconditional, kTargets };

  bool at(const char* spelling) const { return token_->spelling == spelling; }
  bool next_is(const char* spelling) const {
    return token_->type != Token::kEnd && token_[1].spelling == spelling;
  }

  const Token& take() {
    line_ = token_->line;
    return token_->type == Token::kEnd ? *token_ : *token_++;
  }

  bool accept(const char* spelling) {
    if (!at(spelling)) return false;
    take();
    return true;
  }

  [[noreturn]] void unexpected(std::string_view wanted) {
    line_ = token_->line;
    if (token_->type == Token::kEnd) malformed("expected {}, but the template ends", wanted);
    malformed("expected {}, found '{:.40}'", wanted, token_->spelling);
  }

  void expect(const char* spelling) {
    if (!accept(spelling)) unexpected(std::string("'").append(spelling).append("'"));
  }

  const Value& name() {
    if (token_->type != Token::kName) unexpected("a name");
    return take().value;
  }

  Node* make(Node::Type type, Node* first = nullptr) {
    Node* node = &tree_.nodes.emplace_front(type);
    node->line = line_;
    return first == nullptr ? node : add(node, first);
  }

  Node* make(Node::Type type, const Value& value, Node* first = nullptr) {
    Node* node = make(type, first);
    node->value = value;
    return node;
  }

  [[gnu::noinline]] static Node* add(Node* parent, Node* child) {
    parent->children.push_back(child);
    return parent;
  }

  // It steps to the next item of a list with commas, and returns false after its closing bracket.
  bool more_items(bool first, const char* closing) {
    if (!first && !at(closing)) expect(",");
    return !accept(closing);
  }

  Node* tuple(Items items, bool in_parentheses = false) {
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

  Node* expression() {
    const Nesting nesting;
    Node* result = chain(kOr);
    while (accept("if")) {
      result = add(make(Node::kConditional, chain(kOr)), result);
      add(result, accept("else") ? expression() : nullptr);
    }
    return result;
  }

  // The name of a filter or a test is next.
  Node* application(Node::Type type, Node* subject) {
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

  const Token* token_;
  Tree& tree_;
  int& line_;
  uint8_t specials_ = 0;  // These are the Specials that have been read.

 private:
  Node* target_item() {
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

  Node* chain(int level) {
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

  Node* unary() {
    const Nesting nesting;
    const bool minus = accept("-");
    if (!minus && !accept("+")) return postfix(primary());
    Node* result = make(Node::kSign, unary());
    result->flags = minus ? 1 : 0;
    return result;
  }

  Node* filters(Node* subject) {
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

  Node* primary() {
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

  [[gnu::noinline]] Node* literal() {
    Node* result = make(Node::kConstant, take().value);
    while (result->value.is(Kind::kString) && token_->type == Token::kLiteral &&
           token_->value.is(Kind::kString))
      result->value = calculate(std::move(result->value), Operator::kAdd, take().value);
    return result;
  }

  [[gnu::noinline]] Node* word() {
    if (accept("true") || accept("True")) return make(Node::kConstant, Value::boolean(true));
    if (accept("false") || accept("False")) return make(Node::kConstant, Value::boolean(false));
    if (accept("none") || accept("None")) return make(Node::kConstant, Value::none());
    for (size_t i = 0; i < std::size(kSpecials); ++i) {
      if (at(kSpecials[i])) specials_ |= 1 << i;
    }
    return make(Node::kName, name());
  }

  Node* postfix(Node* owner) {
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

  Node* subscript(Node* owner) {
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

  Node* arguments(Node* call) {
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
};

class Parser : ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  Node* run() {
    Node* root = scope(statements(" "));
    if (token_->type != Token::kEnd) unexpected("the end of the template");
    return root;
  }

 private:
  // It makes a scope with no targets yet.
  Node* scope(Node* body) { return add(make(Node::kScope, make(Node::kTuple)), body); }

  Node* scope_with(Node* target, Node* body) {
    Node* result = scope(body);
    add(result->children[0], target);
    return result;
  }

  // It stops at the name of a tag that is listed in `ends`, or at the end of the template.
  Node* statements(const char* ends) {
    const Nesting nesting;
    Node* block = make(Node::kBlock);
    while (token_->type != Token::kEnd) {
      if (token_->type == Token::kText) {
        add(block, make(Node::kConstant, take().value));
      } else if (accept("{{")) {
        add(block, tuple(kExpressions));
        expect("}}");
      } else {
        expect("{%");
        if (is_listed(ends, token_->spelling)) break;
        add(block, statement());
        expect("%}");
      }
    }
    return block;
  }

  Node* body(const char* ends) {
    accept(":");
    expect("%}");
    return statements(ends);
  }

  // `end` is the name of the closing tag, with a space on each side.
  Node* closed_body(const char* end) {
    Node* block = body(end);
    if (token_->type == Token::kEnd) unexpected(std::string_view(end + 1, std::strlen(end) - 2));
    take();
    return block;
  }

  // Jinja makes a function of such a body, so it cannot break out of a loop around it.
  Node* function_body(const char* end) {
    const bool outer = std::exchange(in_loop_, false);
    Node* block = closed_body(end);
    in_loop_ = outer;
    return block;
  }

  Node* statement() {
    const Nesting nesting;
    if (accept("if")) return if_statement();
    if (accept("for")) return for_statement();
    if (accept("set")) return set_statement();
    if (accept("with")) return with_statement();
    if (accept("call")) return call_statement();
    if (accept("generation")) return make(Node::kWith, scope(function_body(" endgeneration ")));
    if (accept("filter")) return captured(true, " endfilter ");
    if (accept("macro")) {
      Node* target = make(Node::kName, name());
      Node* definition = macro(target->value, true);
      return add(make(Node::kSet, macro_body(definition, " endmacro ")), target);
    }
    if (accept("print")) {
      Node* block = make(Node::kBlock);
      while (!at("%}")) {
        if (!block->children.empty()) expect(",");
        add(block, expression());
      }
      return block;
    }
    if (at("break") || at("continue")) {
      if (!in_loop_) malformed("'{}' is outside a loop", take().spelling);
      return make(take().spelling[0] == 'b' ? Node::kBreak : Node::kContinue);
    }
    return unsupported_statement();
  }

  Node* unsupported_statement() {
    const bool is_block = at("block");
    const bool has_body = is_block || at("autoescape");
    Node* result = make(Node::kUnsupported, name());
    if (!has_body && !is_listed(" include extends import from ", result->value.text()))
      malformed("unexpected tag '{:.40}'", result->value.text());
    while (!at("%}") && token_->type != Token::kEnd) take();
    if (has_body) closed_body(is_block ? " endblock " : " endautoescape ");
    if (is_block && token_->type == Token::kName) take();
    return result;
  }

  Node* if_statement() {
    Node* result = make(Node::kIf);
    do {
      add(result, tuple(kUnconditional));
      add(result, body(" elif else endif "));
    } while (accept("elif"));
    if (accept("else")) return add(result, closed_body(" endif "));
    expect("endif");
    return result;
  }

  void check_target(const Node& target, bool allow_attributes) {
    const Nesting nesting;
    if (target.type == Node::kAttribute && !allow_attributes)
      malformed("only set takes an attribute");
    if (target.type == Node::kName && loops_ > 0 && target.value.text() == "loop")
      malformed("a loop cannot assign to 'loop'");
    if (target.type != Node::kTuple) return;
    for (const Node* item : target.children) check_target(*item, allow_attributes);
  }

  Node* target(bool allow_attributes) {
    Node* result = tuple(kTargets);
    check_target(*result, allow_attributes);
    return result;
  }

  Node* for_statement() {
    Node* result = make(Node::kFor);
    ++loops_;
    const Token* start = token_;
    Node* variables = target(false);
    expect("in");
    add(result, tuple(kUnconditional));
    Node* condition = nullptr;
    if (accept("if")) {
      // The condition has a scope of its own, and so needs nodes of its own for the targets.
      const Token* resume = std::exchange(token_, start);
      Node* again = target(false);
      token_ = resume;
      condition = scope_with(again, expression());
    }
    result->flags = accept("recursive") ? 1 : 0;
    const bool outer = std::exchange(in_loop_, true);
    Node* each = scope_with(variables, body(" else endfor "));
    add(each->children[0], make(Node::kName, own_string("loop")));
    in_loop_ = outer && result->flags == 0;
    Node* otherwise = accept("else") ? scope(closed_body(" endfor ")) : nullptr;
    if (otherwise == nullptr) expect("endfor");
    in_loop_ = outer;
    --loops_;
    return add(add(add(result, each), otherwise), condition);
  }

  // It reads filters and then a body, whose text they are applied to.
  Node* captured(bool starts_with_name, const char* end) {
    Node* capture = make(Node::kCapture);
    Node* value = starts_with_name ? application(Node::kFilter, capture) : capture;
    while (accept("|")) value = application(Node::kFilter, value);
    add(capture, closed_body(end));
    Node* result = scope(value);
    result->flags = starts_with_name ? 1 : 0;
    return result;
  }

  Node* set_statement() {
    Node* result = make(Node::kSet);
    Node* variables = target(true);
    return add(add(result, accept("=") ? tuple(kExpressions) : captured(false, " endset ")),
               variables);
  }

  Node* with_statement() {
    Node* inner = scope(nullptr);
    Node* result = make(Node::kWith, inner);
    while (!at("%}")) {
      if (result->children.size() > 1) expect(",");
      add(inner->children[0], target(false));
      expect("=");
      add(result, expression());
    }
    inner->children[1] = closed_body(" endwith ");
    return result;
  }

  // It makes a macro, with no body yet.
  Node* macro(const Value& macro_name, bool has_parameters) {
    Node* parameters = make(Node::kTuple);
    Node* inner = make(Node::kScope, parameters);
    if (has_parameters) expect("(");
    while (has_parameters && more_items(parameters->children.empty(), ")")) {
      add(parameters, make(Node::kName, name()));
      if (inner->children.size() == 1 && !at("=")) continue;
      expect("=");
      add(inner, expression());
    }
    return make(Node::kMacro, macro_name, inner);
  }

  Node* macro_body(Node* definition, const char* end) {
    Node* inner = definition->children[0];
    Node* parameters = inner->children[0];
    const uint8_t outer = std::exchange(specials_, 0);
    add(inner, function_body(end));
    for (size_t i = 0; i < std::size(kSpecials); ++i) {
      bool wanted = (specials_ >> i & 1) != 0;
      for (const Node* parameter : parameters->children)
        wanted = wanted && parameter->value.text() != kSpecials[i];
      if (!wanted) continue;
      definition->flags |= 1 << i;
      add(parameters, make(Node::kName, own_string(kSpecials[i])));
    }
    specials_ |= outer;
    return definition;
  }

  // It is a call with its body as one more argument.
  Node* call_statement() {
    const Value caller = own_string("caller");
    Node* definition = macro(caller, at("("));
    Node* call = expression();
    if (call->type != Node::kCall) malformed("a call block needs a call");
    return add(call, make(Node::kKeyword, caller, macro_body(definition, " endcall ")));
  }

  bool in_loop_ = false;  // It tells whether break and continue are allowed.
  int loops_ = 0;         // It counts the loops around this place, even those around its macro.
};

}  // namespace

void parse(std::string_view source, Tree& tree, int& line) {
  std::string text(source);
  const std::vector<Token> tokens = tokenize(text, line);
  tree.root = Parser(tokens, tree, line).run();
}

}  // namespace ingot::runtime::jinja
