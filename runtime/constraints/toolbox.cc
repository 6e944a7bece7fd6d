#include "runtime/constraints/toolbox.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/io/limits.h"
#include "runtime/constraints/schema_rules.h"

namespace ingot::runtime {
namespace {

constexpr int64_t kMostTools = 256;

// The template writes a name as it is, even within a JSON string.
bool is_plain_name(const std::string& name) {
  return !name.empty() && name.size() <= 128 && std::ranges::all_of(name, [](char letter) {
    return (letter >= '-' && letter <= ':') || letter == '_' ||
           ((letter | 32) >= 'a' && (letter | 32) <= 'z');
  });
}

Tool tool_of(const RecordJson& entry) {
  require(entry.is_object(), "it is no object");
  if (entry.contains("type") && entry["type"] != RecordJson("function"))
    fail(ErrorCode::kUnsupported, "its 'type' is not \"function\"");
  const RecordJson& function = entry.contains("function") ? entry["function"] : entry;
  require(function.contains("name") && function["name"].is_string() &&
              is_plain_name(function["name"].get<std::string>()),
          "it needs a 'name' of up to 128 letters, digits and any of - . / : _");
  Tool tool = {function["name"].get<std::string>()};
  tool.parameters["properties"] = RecordJson::object();
  for (const char* key : {"input_schema", "parameters"}) {
    if (function.contains(key) && !function[key].is_null() && function[key] != RecordJson::object())
      tool.parameters = function[key];
  }
  return tool;
}

std::vector<Tool> tools_in(std::string_view json) {
  const RecordJson list = parse_record_json(json);
  require(list.is_array(), "the tools must be a list");
  limits::check(list.size(), kMostTools, "tools");
  std::vector<Tool> tools;
  for (const RecordJson& entry : list) {
    Tool tool = with_subject(format("tool {}", tools.size() + 1), [&] { return tool_of(entry); });
    require(std::ranges::count(tools, tool.name, &Tool::name) == 0, "two tools are named '{}'",
            tool.name);
    tools.push_back(std::move(tool));
  }
  return tools;
}

// Such as "<tool_call>" or "[TOOL_CALLS]".
std::string marker_of(const std::string& opening) {
  const bool is_bracketed = opening.size() > 1 && opening[0] == '[' &&
                            std::isupper(static_cast<unsigned char>(opening[1])) != 0;
  if (!opening.starts_with('<') && !is_bracketed) return {};
  const size_t end = opening.find(is_bracketed ? ']' : '>');
  return end == std::string::npos ? "" : opening.substr(0, end + 1);
}

// For one of a layout's texts.
std::string text_expression(std::string_view text) {
  const size_t id = text.find(CallLayout::kId);
  if (id == std::string_view::npos) return ebnf::literal(text);
  return format("{} [a-zA-Z0-9]{{{}}} {}", ebnf::literal(text.substr(0, id)),
                CallLayout::kId.size(), text_expression(text.substr(id + CallLayout::kId.size())));
}

}  // namespace

Toolbox::Toolbox(std::string_view tools_json, const ToolChoice& choice, CallLayout layout)
    : tools_(tools_in(tools_json)),
      layout_(std::move(layout)),
      marker_(marker_of(layout_.opening)) {
  if (!choice.name.empty())
    std::erase_if(tools_, [&](const Tool& tool) { return tool.name != choice.name; });
  require(!tools_.empty(), "the tool choice names '{:.60}', which is none of the tools",
          choice.name);
  if (!choice.allows_several || !choice.name.empty()) layout_.between.reset();
  if (!marker_.empty()) {
    openings_ = {marker_};
    return;
  }
  // Llama 3 writes plain JSON, so only a tool's name tells a call from other text.
  if ((layout_.opening + layout_.after_name).find(CallLayout::kId) != std::string::npos)
    fail(ErrorCode::kUnsupported, "this model's calls of tools cannot be told from its text");
  for (const Tool& tool : tools_)
    openings_.push_back(layout_.opening + tool.name + layout_.after_name);
}

std::vector<std::string> Toolbox::rules_after_openings(ebnf::Rules& rules) const {
  std::vector<std::string> arguments;
  std::vector<std::string> calls;
  for (const Tool& tool : tools_) {
    arguments.push_back(with_subject(format("the tool '{}'", tool.name), [&] {
      return arguments_expression(tool.parameters, layout_.arguments, rules);
    }));
    calls.push_back(text_expression(tool.name + layout_.after_name) + " " + arguments.back());
  }
  const std::string call = rules.add(ebnf::one_of(calls));
  std::string rest = text_expression(layout_.closing);
  if (layout_.between) rest = format("({} {})* {}", text_expression(*layout_.between), call, rest);
  if (!marker_.empty())
    return {rules.add(
        format("{} {} {}", text_expression(layout_.opening.substr(marker_.size())), call, rest))};
  for (std::string& each : arguments) each = rules.add(format("{} {}", each, rest));
  return arguments;
}

std::string Toolbox::calls(ebnf::Rules& rules) const {
  std::vector<std::string> all = rules_after_openings(rules);
  for (size_t i = 0; i < all.size(); ++i) all[i] = ebnf::literal(openings_[i]) + " " + all[i];
  return ebnf::one_of(all);
}

std::string Toolbox::text_and_any_calls(ebnf::Rules& rules) const {
  std::string tags;
  for (size_t i = 0; const std::string& rule : rules_after_openings(rules))
    tags += format("({}, {}), ", ebnf::literal(openings_[i++]), rule);
  return rules.add(format("TagDispatch({}loop_after_dispatch=false)", tags));
}

std::string Toolbox::markers() const {
  return format("{}{}{}{}{}", layout_.opening, layout_.after_name, layout_.arguments.sample,
                layout_.between.value_or(""), layout_.closing);
}

std::optional<std::vector<ToolCall>> Toolbox::read(std::string_view text) const {
  return parse_calls(text, layout_, tools_);
}

}  // namespace ingot::runtime
