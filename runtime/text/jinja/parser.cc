// Jinja's statements, by recursive descent.

#include <cstring>
#include <string>
#include <utility>

#include "runtime/text/jinja/expression_parser.h"

namespace ingot::runtime::jinja {
namespace {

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

  Node* statement() {
    const Nesting nesting;
    if (accept("if")) return if_statement();
    if (accept("for")) return for_statement();
    if (accept("set")) return set_statement();
    if (accept("with")) return with_statement();
    if (accept("call")) return call_statement();
    if (accept("generation"))  // In transformers it is a call block that only calls its body.
      return make(Node::kCall, macro_body(macro(own_string("caller"), false), " endgeneration "));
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
    const bool was_in_loop = std::exchange(in_loop_, false);
    add(inner, closed_body(end));
    in_loop_ = was_in_loop;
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
