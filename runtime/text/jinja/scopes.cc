// Gives each variable its place, by Jinja's rules. The root, the body of a loop or a macro, and a
// with, set or filter block are scopes; an if is not. What a scope sets is its own, and starts as a
// copy of the variable of that name further out. But if its first mention of a name is to set it,
// outside any if, and no outer scope mentions that name, it starts undefined: so an inner scope
// that runs earlier does not see the caller's variable either.

#include "runtime/text/jinja/syntax.h"

namespace ingot::runtime::jinja {
namespace {

class Scope {
 public:
  Scope(Node& node, const Scope* outer, Tree& tree, int& line)
      : node_(node), outer_(outer), tree_(tree), line_(line) {}

  void resolve() {
    const Nesting nesting;
    store(*node_.children[0], kParameter);
    for (size_t i = 1; i < node_.children.size(); ++i) visit(node_.children[i], false);
    for (Node* inner : inner_) Scope(*inner, this, tree_, line_).resolve();
  }

 private:
  enum Mention : uint8_t { kParameter, kStore, kStoreInBranch, kLoad };

  void visit(Node* node, bool in_branch) {
    if (node == nullptr) return;
    const Nesting nesting;
    line_ = node->line;
    if (node->type == Node::kName) return bind(*node, kLoad);
    if (node->type == Node::kScope) {
      inner_.push_back(node);
      // Jinja counts the arguments of a filter block as read on both sides of it.
      for (Node* filter = node->children[1]; node->flags == 1 && filter->type == Node::kFilter;
           filter = filter->children[0]) {
        for (size_t i = 1; i < filter->children.size(); ++i) visit(filter->children[i], true);
      }
      return;
    }
    if (node->type == Node::kSet) {
      visit(node->children[0], in_branch);
      return store(*node->children[1], in_branch ? kStoreInBranch : kStore);
    }
    // Like Jinja, we let a name that it does not know pass only under a condition.
    if (!in_branch && node->type == Node::kFilter && !is_jinja_filter(node->value.text()))
      unsupported("the filter '{:.60}'", node->value.text());
    if (!in_branch && node->type == Node::kTest && node->builtin == nullptr)
      unsupported("the test '{:.60}'", node->value.text());
    in_branch = in_branch || node->type == Node::kIf || node->type == Node::kConditional;
    for (Node* child : node->children) visit(child, in_branch);
  }

  void store(Node& target, Mention mention) {
    const Nesting nesting;
    if (target.type == Node::kName) return bind(target, mention);
    for (Node* child : target.children)
      store(*child, target.type == Node::kAttribute ? kLoad : mention);
  }

  [[gnu::noinline]] void bind(Node& name, Mention mention) {
    Address found;
    const Value* index = nullptr;
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_, ++found.hops) {
      if ((index = scope->names_.find(name.value)) != nullptr) break;
    }
    if (index != nullptr) {
      name.address = found = {found.hops, static_cast<int>(index->number())};
      if (found.hops == 0 || mention == kLoad) return;
    }
    if (mention == kParameter || (index == nullptr && mention == kStore)) {
      found = {};
    } else if (index == nullptr) {
      found.index = index_in(tree_.globals, name.value);
    }
    name.address = {0, index_in(names_, name.value)};
    node_.variables.push_back(found);
  }

  // It numbers the names of a dict in the order in which they come.
  static int index_in(Collection& names, const Value& name) {
    if (names.find(name) == nullptr) names.set(name, Value::integer(std::ssize(names) / 2));
    return static_cast<int>(names.find(name)->number());
  }

  Node& node_;
  const Scope* outer_;
  Tree& tree_;
  int& line_;
  Collection names_;
  std::vector<Node*> inner_;  // They are resolved last, when all of this scope's names are known.
};

}  // namespace

void resolve_names(Tree& tree, int& line) { Scope(*tree.root, nullptr, tree, line).resolve(); }

}  // namespace ingot::runtime::jinja
