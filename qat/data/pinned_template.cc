#include "qat/data/pinned_template.h"

#include <algorithm>
#include <ctime>
#include <functional>
#include <string>

#include "core/error.h"
#include "runtime/text/jinja/template.h"

namespace ingot::qat {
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

}  // namespace

int64_t local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm local = {};
  localtime_r(&now, &local);
  return timegm(&local);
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
  constexpr std::string_view kDirectives = "aAbBdeHIjmMpSyYFTD";
  const auto seconds = static_cast<std::time_t>(time);
  std::tm clock = {};
  gmtime_r(&seconds, &clock);
  prepend(settings, [&](const std::string& source) -> std::string {
    if (source.find(kOpening) != std::string::npos ||
        !jinja::Template(source).mentions("strftime_now"))
      return {};
    std::string preamble = std::string(kOpening) + "{{ pattern";
    for (const char letter : kDirectives) {
      for (const std::string& directive : {format("%{}", letter), format("%-{}", letter)}) {
        if (source.find(directive) == std::string::npos) continue;
        preamble +=
            format(" | replace('{}', '{}')", directive, jinja::format_time(directive, clock));
      }
    }
    return preamble + " }}{% endmacro %}\n";
  });
}

}  // namespace ingot::qat
