#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/constraints/call_layout.h"
#include "runtime/constraints/call_parser.h"
#include "runtime/constraints/ebnf.h"
#include "runtime/constraints/guide.h"

namespace ingot::runtime {

// The tools that one answer may call, as one model calls them.
class Toolbox final : public CallReader {
 public:
  // `tools_json` is as in Conversation.
  Toolbox(std::string_view tools_json, const ToolChoice& choice, CallLayout layout);

  // These add the rules that they need, and return an expression.
  std::string calls(ebnf::Rules& rules) const;
  std::string text_and_any_calls(ebnf::Rules& rules) const;
  // As in GrammarSource.
  std::string markers() const;

  const std::vector<std::string>& openings() const override { return openings_; }
  std::optional<std::vector<ToolCall>> read(std::string_view text) const override;

 private:
  // For each opening, the rule of all that follows it.
  std::vector<std::string> rules_after_openings(ebnf::Rules& rules) const;

  std::vector<Tool> tools_;
  CallLayout layout_;
  std::string marker_;  // What the layout opens with, if that is a tag that prose never has.
  std::vector<std::string> openings_;
};

}  // namespace ingot::runtime
