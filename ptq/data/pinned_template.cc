#include "ptq/data/pinned_template.h"

#include <algorithm>
#include <ctime>
#include <functional>
#include <set>
#include <string>

#include "core/error.h"
#include "runtime/text/jinja/template.h"

namespace ingot::ptq {
namespace {

namespace jinja = runtime::jinja;

// Jinja drops the line end after each line of a preamble, so the template's text is as it was.
void prepend(runtime::ChatSettings& settings,
             const std::function<std::string(const std::string& source)>& preamble_for) {
  settings.chat_template.insert(0, preamble_for(settings.chat_template));
  // Only this one of the others is ever run here.
  if (const auto found = settings.named_chat_templates.find("tool_use");
      found != settings.named_chat_templates.end())
    found->second.insert(0, preamble_for(found->second));
}

// JSON is a Jinja literal, apart from the name of null.
std::string literal_of(const jinja::Value& value) {
  const std::string json = value.to_json();
  std::string literal;
  bool in_string = false;
  for (size_t at = 0; at < json.size(); ++at) {
    if (!in_string && json.compare(at, 4, "null") == 0) {
      literal += "none";
      at += 3;
      continue;
    }
    literal += json[at];
    if (json[at] == '"') in_string = !in_string;
    if (json[at] == '\\') literal += json[++at];
  }
  return literal;
}

// Whatever in a template's source could be a directive of strftime.
std::set<std::string> directives_in(std::string_view source) {
  constexpr std::string_view kFlags = "-_0^#";
  std::set<std::string> found;
  for (size_t at = source.find('%'); at < source.size() - 1; at = source.find('%', at + 1)) {
    const size_t length = kFlags.find(source[at + 1]) == std::string_view::npos ? 2 : 3;
    const std::string_view directive = source.substr(at, length);
    if (jinja::kTimeLetters.find(directive.back()) != std::string_view::npos)
      found.emplace(directive);
  }
  return found;
}

}  // namespace

int64_t local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm local = {};
  localtime_r(&now, &local);
  return timegm(&local);
}

std::string common_variables(const std::string& first, const std::string& second) {
  if (first == second) return first;
  if (first.empty() || second.empty()) return {};
  auto variables = jinja::Value::from_json(first, 0).fields();
  const auto others = jinja::Value::from_json(second, 0).fields();
  std::erase_if(variables, [&](const auto& own) {
    return std::ranges::none_of(others, [&](const auto& other) {
      return other.first == own.first && other.second.to_json() == own.second.to_json();
    });
  });
  return variables.empty() ? "" : jinja::Value::dict(std::move(variables)).to_json();
}

void check_can_be_pinned(std::string_view variables_json, const runtime::ChatSettings& settings) {
  if (variables_json.empty()) return;
  for (const auto& [name, value] : jinja::Value::from_json(variables_json, 0).fields()) {
    require(name != "tools" && name != "documents",
            "'{}' is no variable of the template here; give it as a field of each record", name);
    require(name != "messages" && name != "add_generation_prompt" &&
                !settings.special_tokens.contains(name),
            "the template's '{}' cannot be set", name);
  }
}

void pin_variables(std::string_view variables_json, runtime::ChatSettings& settings) {
  if (variables_json.empty()) return;
  const auto variables = jinja::Value::from_json(variables_json, 0).fields();
  prepend(settings, [&](const std::string& source) {
    const jinja::Template parsed(source);
    std::string preamble;
    for (const auto& [name, value] : variables) {
      // A name that the template reads is an identifier, and so cannot end the statement.
      if (!parsed.mentions(name)) continue;
      preamble += format("{{% if {0} is not defined %}}{{% set {0} = {1} %}}{{% endif %}}\n", name,
                         literal_of(value));
    }
    return preamble;
  });
}

void pin_clock(int64_t time, runtime::ChatSettings& settings) {
  constexpr std::string_view kOpening = "{% macro strftime_now(pattern) %}";
  const auto seconds = static_cast<std::time_t>(time);
  std::tm clock = {};
  gmtime_r(&seconds, &clock);
  prepend(settings, [&](const std::string& source) -> std::string {
    if (source.find(kOpening) != std::string::npos ||
        !jinja::Template(source).mentions("strftime_now"))
      return {};
    // A doubled percent sign is set aside first, so that its second half begins no directive.
    std::string preamble = std::string(kOpening) + "{{ pattern | replace('%%', '<percent>')";
    for (const std::string& directive : directives_in(source)) {
      preamble += format(" | replace('{}', {})", directive,
                         literal_of(jinja::Value::string(jinja::format_time(directive, clock))));
    }
    preamble += " | replace('<percent>', '%')";
    return preamble + " }}{% endmacro %}\n";
  });
}

}  // namespace ingot::ptq
