// Walks the tree. Most cases have a function of their own that is never inlined, so that each level
// of a deep template takes only the stack that its own case needs.

#include <bit>
#include <utility>

#include "runtime/text/jinja/loop.h"
#include "runtime/text/jinja/printing.h"
#include "runtime/text/jinja/syntax.h"

namespace ingot::runtime::jinja {
namespace {

class Interpreter {
 public:
  Interpreter(const Budget& budget, const std::tm& now, int& line)
      : budget_(budget), environment_(now), line_(line) {}

  Text render(const Tree& tree, const Collection& variables) {
    Frame globals(*this, nullptr);
    for (size_t i = 0; i < tree.globals.size(); i += 2) {
      const Value* given = variables.find(tree.globals[i]);
      globals.variables.add(given != nullptr ? *given : global_function(tree.globals[i]));
    }
    run_scope(*tree.root, globals, output_);
    return output_.take();
  }

 private:
  // The variables of a scope that is running. A macro knows the frame of its definition by serial
  // number, since a namespace can keep it for longer than the frame lives.
  struct Frame {
    Frame(Interpreter& interpreter, Frame* outer)
        : outer(outer),
          innermost(interpreter.innermost_),
          previous(std::exchange(innermost, this)),
          serial(++interpreter.frames_) {}
    ~Frame() { innermost = previous; }
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;

    Value& at(Address address) {
      Frame* frame = this;
      for (int i = 0; i < address.hops; ++i) frame = frame->outer;
      return frame->variables[address.index];
    }

    [[gnu::noinline]] void start(const Node& scope) {
      variables.clear();
      for (const Address& first : scope.variables)
        variables.add(first.hops == 0 ? Value(Kind::kMissing) : at(first));
    }

    Frame* outer;  // It is the frame of the scope around this one in the source.
    Frame*& innermost;
    Frame* previous;  // It is the frame that was started before this one.
    int64_t serial;
    Collection variables;
  };

  Value evaluate(const Node& node, Frame& frame) {
    const Nesting nesting;
    line_ = node.line;
    switch (node.type) {
      case Node::kConstant:
        return node.value;
      case Node::kName: {
        const Value& value = frame.at(node.address);
        return value.is(Kind::kMissing) ? node.value.recast(Kind::kUndefined, 0) : value;
      }
      case Node::kList:
        return collect(node, frame, Kind::kList);
      case Node::kTuple:
        return collect(node, frame, Kind::kTuple);
      case Node::kDict:
        return collect(node, frame, Kind::kDict);
      case Node::kCall:
      case Node::kFilter:
      case Node::kTest:
        return call(node, frame);
      case Node::kChain:
        return chain(node, frame);
      case Node::kNot:
        return Value::boolean(!holds(node[0], frame));
      case Node::kConditional:
        if (holds(node[0], frame)) return evaluate(node[1], frame);
        return node.children[2] == nullptr ? Value() : evaluate(node[2], frame);
      case Node::kSlice:
        return slice(node, frame);
      case Node::kCapture:
        return capture(node[0], frame);
      case Node::kScope:
        return evaluate_scope(node, frame, nullptr);
      case Node::kMacro:
        return macro(node, frame);
      default:
        return operate(node, frame);
    }
  }

  [[gnu::noinline]] bool holds(const Node& condition, Frame& frame) {
    return truthy(evaluate(condition, frame));
  }

  // The handle owns nothing, since the tree outlives the render.
  [[gnu::noinline]] static Value macro(const Node& node, const Frame& frame) {
    return {Kind::kMacro, frame.serial, {std::shared_ptr<void>(), const_cast<Node*>(&node)}, 0};
  }

  // It takes an attribute, an item or a sign.
  [[gnu::noinline]] Value operate(const Node& node, Frame& frame) {
    const Value operand = evaluate(node[0], frame);
    if (node.type == Node::kItem) return item_of(operand, evaluate(node[1], frame));
    if (node.type == Node::kSign) {
      if (node.flags == 1) return negated(operand);
      return operand.is(Kind::kFloat) ? operand : truncated(operand);
    }
    if (operand.is(Kind::kDict) && node.flags == 0) {
      if (const Value* found = operand.as<Collection>().find(node.value)) return *found;
    }
    return attribute_of(operand, node.value);
  }

  [[gnu::noinline]] Value collect(const Node& node, Frame& frame, Kind kind) {
    const Nesting nesting;
    Collection items;
    for (size_t i = 0; i < node.children.size(); ++i) {
      Value item = evaluate(node[i], frame);
      if (kind == Kind::kDict) {
        items.set(item, evaluate(node[++i], frame));
      } else {
        items.add(std::move(item));
      }
    }
    return items.finish(kind);
  }

  [[gnu::noinline]] Value slice(const Node& node, Frame& frame) {
    const Nesting nesting;
    Collection parts;
    for (const Node* part : node.children)
      parts.add(part == nullptr ? Value::none() : evaluate(*part, frame));
    return slice_of(parts[0], parts[1], parts[2], parts[3]);
  }

  [[gnu::noinline]] Value chain(const Node& node, Frame& frame) {
    const Nesting nesting;
    Value left = evaluate(node[0], frame);
    const Operator first = node[1].joint;
    const bool compares = first >= Operator::kEqual && first <= Operator::kNotIn;
    for (size_t i = 1; i < node.children.size(); ++i) {
      if (first <= Operator::kAnd && truthy(left) == (first == Operator::kOr)) break;
      Value right = evaluate(node[i], frame);
      if (compares && !compare(left, node[i].joint, right)) return Value::boolean(false);
      if (first >= Operator::kAdd) right = calculate(std::move(left), node[i].joint, right);
      left = std::move(right);
    }
    return compares ? Value::boolean(true) : std::move(left);
  }

  [[gnu::noinline]] Value capture(const Node& block, Frame& frame) {
    String text;
    run(block, frame, text);
    return text.finish();
  }

  // It takes a scope whose body is an expression. `item` is for the target of a loop's condition.
  [[gnu::noinline]] Value evaluate_scope(const Node& scope, Frame& outer, const Value* item) {
    const Nesting nesting;
    Frame frame(*this, &outer);
    frame.start(scope);
    if (item != nullptr) assign(scope[0][0], *item, frame);
    return evaluate(scope[1], frame);
  }

  static void add_named(const Value& name, const Value& value, Call& call) {
    if (!call.named.set(expect(name, Kind::kString), value))
      invalid("the argument '{:.60}' is given twice", name.text());
  }

  [[gnu::noinline]] void add_argument(const Node& node, Frame& frame, Call& call) {
    const bool plain = node.type < Node::kKeyword || node.type > Node::kDoubleStar;
    Value value = evaluate(plain ? node : node[0], frame);
    if (plain) {
      call.positional.add(std::move(value));
    } else if (node.type == Node::kKeyword) {
      add_named(node.value, value, call);
    } else if (node.type == Node::kStar) {
      for (const Value& item : items_of(value)) call.positional.add(item);
    } else {
      const Collection& dict = expect(value, Kind::kDict).as<Collection>();
      for (size_t i = 0; i < dict.size(); i += 2) add_named(dict[i], dict[i + 1], call);
    }
  }

  [[gnu::noinline]] Value call(const Node& node, Frame& frame) {
    const Nesting nesting;
    Call call(environment_);
    call.self = evaluate(node[0], frame);
    for (size_t i = 1; i < node.children.size(); ++i) add_argument(node[i], frame, call);
    line_ = node.line;
    if (node.type != Node::kCall) {
      if (node.builtin != nullptr) return invoke(*node.builtin, call);
      unsupported("the {} '{:.60}'", node.type == Node::kTest ? "test" : "filter",
                  node.value.text());
    }
    if (call.self.is(Kind::kMacro)) return call_macro(call);
    if (!call.self.is(Kind::kLoop)) return call_function(Value(call.self), call);
    const Loop& loop = call.self.as<Loop>();
    if (!loop.recurse || call.positional.size() != 1)
      invalid("only a recursive loop can be called, with one argument");
    return loop.recurse(call[0]);
  }

  [[gnu::noinline]] Value call_macro(const Call& call) {
    const Nesting nesting;
    const Node& macro = call.self.as<const Node>();
    Frame* home = innermost_;
    while (home != nullptr && home->serial != call.self.number()) home = home->previous;
    if (home == nullptr)
      unsupported("calling '{:.60}' after its scope has ended", macro.value.text());
    Frame frame(*this, home);
    frame.start(macro[0]);
    bind(macro, call, frame);
    return capture(*macro[0].children.back(), frame);
  }

  // It gives the parameters of a macro their values.
  [[gnu::noinline]] void bind(const Node& macro, const Call& call, Frame& frame) {
    const Nesting nesting;
    const Node& scope = macro[0];
    const Node& targets = scope[0];
    const size_t count = targets.children.size() - std::popcount(macro.flags);
    const size_t named = count + (macro.flags & Node::kCaller);  // `caller` comes only by name.
    Collection extra;
    size_t special = named;
    for (size_t i = 0; i < call.named.size(); i += 2) {
      size_t found = std::min(call.positional.size(), count);
      while (found < named && !equal(targets[found].value, call.named[i])) ++found;
      if (found < named) {
        frame.at(targets[found].address) = call.named[i + 1];
      } else if ((macro.flags & Node::kKwargs) != 0) {
        extra.set(call.named[i], call.named[i + 1]);
      } else {
        invalid("the macro '{:.60}' takes no argument '{:.60}'", macro.value.text(),
                call.named[i].text());
      }
    }
    if ((macro.flags & Node::kKwargs) != 0)
      frame.at(targets[special++].address) = extra.finish(Kind::kDict);
    for (size_t i = 0; i < call.positional.size(); ++i) {
      if (i < count) {
        frame.at(targets[i].address) = call[i];
      } else if ((macro.flags & Node::kVarargs) != 0) {
        extra.add(call[i]);
      } else {
        invalid("the macro '{:.60}' has too many arguments", macro.value.text());
      }
    }
    if ((macro.flags & Node::kVarargs) != 0)
      frame.at(targets[special].address) = extra.finish(Kind::kTuple);
    const size_t defaults = scope.children.size() - 2;
    spend(defaults);
    for (size_t i = 0; i < defaults; ++i) {
      Value& parameter = frame.at(targets[count - defaults + i].address);
      if (parameter.is(Kind::kMissing)) parameter = evaluate(scope[1 + i], frame);
    }
  }

  [[gnu::noinline]] void assign(const Node& target, const Value& value, Frame& frame) {
    const Nesting nesting;
    if (target.type == Node::kName) {
      frame.at(target.address) = value;
    } else if (target.type == Node::kAttribute) {
      const Value owner = evaluate(target[0], frame);
      if (target.value.text().starts_with('_'))
        invalid("a namespace cannot have the attribute '{:.60}'", target.value.text());
      expect(owner, Kind::kNamespace).as<Collection>().set(target.value, value);
    } else {
      const Collection items = items_of(value);
      if (items.size() != target.children.size())
        invalid("too {} values to unpack", items.size() < target.children.size() ? "few" : "many");
      for (size_t i = 0; i < items.size(); ++i) assign(target[i], items[i], frame);
    }
  }

  void run(const Node& block, Frame& frame, String& out) {
    const Nesting nesting;
    for (const Node* statement : block.children) {
      const Node& node = *statement;
      line_ = node.line;
      spend(1);
      switch (node.type) {
        case Node::kBlock:
          run(node, frame, out);
          break;
        case Node::kIf: {
          size_t i = 0;
          while (i + 1 < node.children.size() && !holds(node[i], frame)) i += 2;
          if (i < node.children.size())
            run(node[std::min(i + 1, node.children.size() - 1)], frame, out);
          break;
        }
        case Node::kWith:
          run_scope(node[0], frame, out, &node);
          break;
        case Node::kBreak:
        case Node::kContinue:
          jump_ = &node;
          break;
        case Node::kUnsupported:
          unsupported("the tag '{}'", node.value.text());
        default:
          use_value(node, frame, out);
      }
      if (jump_ != nullptr) return;
    }
  }

  // It takes a loop, an assignment or an expression to print.
  [[gnu::noinline]] void use_value(const Node& node, Frame& frame, String& out) {
    const Value value = evaluate(node.type > Node::kBlock ? node[0] : node, frame);
    if (jump_ != nullptr) return;  // It came from inside a set block or a filter block.
    if (node.type == Node::kFor) return run_loop(node, value, 0, frame, out);
    if (node.type == Node::kSet) return assign(node[1], value, frame);
    print(value, out);
    budget_.check_output(output_.size());
  }

  // `with` has the values of the scope's targets, if there are any.
  [[gnu::noinline]] void run_scope(const Node& scope, Frame& outer, String& out,
                                   const Node* with = nullptr) {
    const Nesting nesting;
    Frame frame(*this, &outer);
    frame.start(scope);
    for (size_t i = 0; i < scope[0].children.size(); ++i)
      assign(scope[0][i], evaluate((*with)[i + 1], outer), frame);
    run(scope[1], frame, out);
  }

  // One run of a for statement, which its `loop` variable calls back.
  struct Iteration {
    ~Iteration() { loop.as<Loop>().end(); }

    bool fetch(Value& item) {
      const Nesting nesting;
      while (cursor.next(item)) {
        if (node.children[3] == nullptr) return true;
        // Jinja passes on the targets, so an item that was unpacked becomes a tuple.
        if (node[3][0][0].type == Node::kTuple) item = items_of(item).finish(Kind::kTuple);
        if (truthy(interpreter.evaluate_scope(node[3], outer, &item))) return true;
      }
      return false;
    }

    Value recurse(const Value& items) {
      String text;
      interpreter.run_loop(node, items, loop.as<Loop>().depth + 1, outer, text);
      return text.finish();
    }

    Interpreter& interpreter;
    const Node& node;
    Frame& outer;
    Cursor cursor;
    Value loop{Kind::kLoop, 0, std::allocate_shared<Loop>(Counted<Loop>()), 1};
  };

  [[gnu::noinline]] void run_loop(const Node& node, const Value& items, int64_t depth, Frame& outer,
                                  String& out) {
    const Nesting nesting(3);
    Iteration iteration{*this, node, outer, Cursor(items)};
    Loop& loop = iteration.loop.as<Loop>();
    loop.depth = depth;
    loop.fetch = [&](Value& item) { return iteration.fetch(item); };
    if (node.flags == 1)
      loop.recurse = [&](const Value& inner) { return iteration.recurse(inner); };
    const Node& body = node[1];
    Frame frame(*this, &outer);
    // Jinja runs the else block unless the body has once reached its end.
    bool reached_end = false;
    while (loop.advance()) {
      frame.start(body);
      assign(body[0][0], loop.current(), frame);
      frame.at(body[0][1].address) = iteration.loop;
      run(body[1], frame, out);
      const Node* jump = std::exchange(jump_, nullptr);
      reached_end = reached_end || jump == nullptr;
      if (jump != nullptr && jump->type == Node::kBreak) break;
    }
    if (!reached_end && node.children[2] != nullptr) run_scope(node[2], outer, out);
  }

  const Budget& budget_;
  Environment environment_;
  int& line_;
  String output_;
  Frame* innermost_ = nullptr;
  int64_t frames_ = 0;
  const Node* jump_ = nullptr;  // It is a break or a continue on its way to its loop.
};

void measure(const Value& value, int64_t& values, int64_t& bytes) {
  ++values;
  if (value.is_between(Kind::kLongInteger, Kind::kString)) {
    bytes += std::ssize(value.as<String>());
  } else if (value.is_between(Kind::kList, Kind::kDict)) {
    for (const Value& item : value.as<Collection>()) measure(item, values, bytes);
  }
}

}  // namespace

Text interpret(const Tree& tree, const Value& variables, const std::tm& now, int& line) {
  int64_t values = 0;
  int64_t bytes = 0;
  measure(variables, values, bytes);
  const Budget budget(values, bytes);
  return Interpreter(budget, now, line).render(tree, variables.as<Collection>());
}

}  // namespace ingot::runtime::jinja
