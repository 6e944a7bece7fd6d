#pragma once

// The parsed form of a template.

#include <cstdint>
#include <ctime>
#include <forward_list>
#include <string_view>
#include <vector>

#include "runtime/text/jinja/builtins.h"
#include "runtime/text/jinja/operators.h"

namespace ingot::runtime::jinja {

// Where a variable is: in the frame so many scopes further out, at this index.
struct Address {
  int hops = 0;
  int index = 0;
};

struct Node {
  // The comments give the children. One with a question mark may be null.
  enum Type : uint8_t {
    kConstant,     // It has only its `value`.
    kName,         // `value` is the name of the variable at `address`.
    kList,         // items...
    kTuple,        // items...
    kDict,         // key, value, key, value...
    kAttribute,    // owner. `value` is the name, and `flags` is 1 if it is a method of dicts.
    kItem,         // owner, key
    kSlice,        // owner, begin?, end?, step?
    kCall,         // function, arguments...
    kFilter,       // subject, arguments... `value` is the name of the `builtin`.
    kTest,         // subject, arguments... `value` is the name of the `builtin`.
    kKeyword,      // argument. `value` is its name.
    kStar,         // arguments. It is *x.
    kDoubleStar,   // arguments. It is **x.
    kNot,          // operand
    kSign,         // operand. Its own `flags` is 1 for minus.
    kChain,        // operands... of one precedence. Each but the first has its `joint`.
    kConditional,  // condition, value, otherwise?
    kCapture,      // block. Its value is the text of the block.
    kMacro,        // scope. `value` is its name, and `flags` has the Specials that it takes.
    kScope,        // tuple of targets, defaults of the last parameters..., body. `flags` is 1 for a
                   // filter block.

    kBlock,     // statements... An expression among them is printed.
    kIf,        // condition, block, condition, block..., and maybe one more block
    kFor,       // items, scope of the body, of else?, of the condition?. `flags` is 1 if recursive.
    kSet,       // value, target. A target is a name, an attribute of one, or a tuple of targets.
    kWith,      // scope, values...
    kBreak,     //
    kContinue,  //
    kUnsupported,  // `value` is the name of a tag, which fails only if it is run.
  };

  // A macro whose body reads one of these has it as a further target, in this order.
  enum Special : uint8_t { kCaller = 1, kKwargs = 2, kVarargs = 4 };

  const Node& operator[](size_t index) const { return *children[index]; }

  Type type;
  Operator joint = Operator::kOr;  // It is the operator on the left of this operand of a chain.
  uint8_t flags = 0;
  int line = 0;
  Address address;
  Value value;
  const Builtin* builtin = nullptr;
  std::vector<Node*> children;
  // A scope has one for each variable: where its first value is copied from, or no hops for none.
  std::vector<Address> variables;
};

struct Tree {
  std::forward_list<Node> nodes;  // It owns them all, so no destructor recurses.
  Node* root = nullptr;           // It is a scope.
  // A dict from each name that is read from outside to its index in the frame around the root.
  Collection globals;
};

// In these three, `line` follows the work, to say where an Error is from.

// It fills in the nodes and the root.
void parse(std::string_view source, Tree& tree, int& line);
// It fills in the globals, and the addresses and variables of the nodes.
void resolve_names(Tree& tree, int& line);
Text interpret(const Tree& tree, const Value& variables, const std::tm& now, int& line);

}  // namespace ingot::runtime::jinja
