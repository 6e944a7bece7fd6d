#include "runtime/text/builtin_templates.h"

#include <algorithm>
#include <array>

#include "core/error.h"

namespace ingot::runtime {
namespace {

// Tools and reasoning are in the tags that servers' parsers know from Hermes and Qwen.
constexpr std::string_view kChatMl = R"(
{%- if tools %}
  {{- '<|im_start|>system\n<tools>\n' }}
  {%- for tool in tools %}{{ tool | tojson + '\n' }}{% endfor %}
  {{- '</tools><|im_end|>\n' }}
{%- endif %}
{%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\n' }}
  {%- if message.reasoning_content %}
    {{- '<think>\n' + message.reasoning_content + '\n</think>\n\n' }}
  {%- endif %}
  {{- message.content or '' }}
  {%- for call in message.tool_calls or [] %}
    {{- '\n' if message.content or not loop.first else '' }}
    {{- '<tool_call>\n' + call.function | tojson + '\n</tool_call>' }}
  {%- endfor %}
  {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %})";

// With a date, it opens as Llama 3.1 and later do.
constexpr std::string_view kLlama3 = R"(
{%- macro header(role) %}{{ '<|start_header_id|>' + role + '<|end_header_id|>\n\n' }}{% endmacro %}
{{- '<|begin_of_text|>' }}
{%- if date_string is defined %}
  {{- header('system') + 'Cutting Knowledge Date: December 2023\nToday Date: ' + date_string + '\n\n' }}
  {%- if messages and messages[0].role == 'system' %}
    {{- messages[0].content | trim }}
    {%- set messages = messages[1:] %}
  {%- endif %}
  {{- '<|eot_id|>' }}
{%- endif %}
{%- for message in messages %}
  {{- header(message.role) + message.content | trim + '<|eot_id|>' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ header('assistant') }}{% endif %})";

// The next two have no system turn, and no name for a role. This sets `system` and `turns` for
// them.
constexpr std::string_view kAlternatingTurns = R"(
{%- set has_system = messages and messages[0].role == 'system' %}
{%- set system = messages[0].content if has_system else '' %}
{%- set turns = messages[1:] if has_system else messages %}
{%- for message in turns %}
  {%- if message.role != ['user', 'assistant'][loop.index0 % 2] %}
    {{- raise_exception('user and assistant take turns after one optional system message; this '
                        + message.role + ' message is out of turn') }}
  {%- endif %}
{%- endfor %})";

// The system message leads the user's first one. "[INST]" is ordinary text.
constexpr std::string_view kLlama2 = R"(
{%- for message in turns %}
  {%- if message.role == 'user' %}
    {%- set lead = '<<SYS>>\n' + system + '\n<</SYS>>\n\n' if has_system and loop.first else '' %}
    {{- '<s>[INST] ' + (lead + message.content) | trim + ' [/INST]' }}
  {%- else %}
    {{- ' ' + message.content | trim + ' </s>' }}
  {%- endif %}
{%- endfor %})";

// The system message leads the user's last one. `space` is one space for Mistral 7B v0.3, which
// also trims answers, and empty for NeMo, whose tokenizer is byte-level.
constexpr std::string_view kMistral = R"(
{{- '<s>' }}
{%- for message in turns %}
  {%- if message.role == 'user' %}
    {%- set lead = system + '\n\n' if has_system and loop.revindex <= 2 else '' %}
    {{- '[INST]' + space + lead + message.content + '[/INST]' }}
  {%- else %}
    {{- space + (message.content | trim if space else message.content) + '</s>' }}
  {%- endif %}
{%- endfor %})";

// For a tokenizer that has no special token but the one that ends a text.
constexpr std::string_view kPlain = R"(
{%- for message in messages %}
  {{- message.role | capitalize + ': ' + message.content }}
  {{- eos_token if message.role == 'assistant' else '' }}{{ '\n\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ 'Assistant:' }}{% endif %})";

struct Builtin {
  std::string_view name;
  std::array<std::string_view, 2> source;    // In two parts.
  std::array<std::string_view, 4> controls;  // All that it spells; the rest are empty.
  bool is_recognizable = true;  // False if models with other formats have the same special tokens.

  // The first that the tokenizer lacks. Only a special token will do, since a message could spell
  // any other.
  std::string_view missing_from(const Tokenizer& tokenizer) const {
    for (const std::string_view spelling : controls) {
      if (spelling.empty()) continue;
      const std::vector<int32_t> ids = tokenizer.encode(spelling, {.post_process = false});
      if (ids.size() != 1 || !tokenizer.is_special(ids[0])) return spelling;
    }
    return {};
  }
};

constexpr std::array kBuiltins = {
    Builtin{"chatml", {kChatMl}, {"<|im_start|>", "<|im_end|>"}},
    Builtin{"llama2", {kAlternatingTurns, kLlama2}, {"<s>", "</s>"}, /*is_recognizable=*/false},
    Builtin{"llama3",
            {kLlama3},
            {"<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"}},
    Builtin{"mistral", {kAlternatingTurns, kMistral}, {"<s>", "</s>", "[INST]", "[/INST]"}},
    Builtin{"plain", {kPlain}, {}, /*is_recognizable=*/false},
};

}  // namespace

std::vector<std::string> builtin_template_names() {
  std::vector<std::string> names(kBuiltins.size());
  std::ranges::transform(kBuiltins, names.begin(), &Builtin::name);
  return names;
}

std::string builtin_template(std::string_view name, const Tokenizer& tokenizer) {
  const auto* found = std::ranges::find(kBuiltins, name, &Builtin::name);
  require(found != kBuiltins.end(), "unknown chat format '{}'", name);
  const std::string_view missing = found->missing_from(tokenizer);
  require(missing.empty(),
          "the {} chat format needs the special token {}, which the tokenizer lacks", name,
          missing);
  require(name != "plain" || tokenizer.chat().special_tokens.contains("eos_token"),
          "the plain chat format needs an eos_token, which the model's files do not name");
  std::string source = format("{{#- {} -#}}", name);
  if (name == "mistral") {
    source += tokenizer.style() == TokenizerStyle::kSentencePiece ? "\n{%- set space = ' ' %}"
                                                                  : "\n{%- set space = '' %}";
  }
  // Decided here, since llama.cpp gives a template some bos_token even if the model has none.
  if (name == "plain" && tokenizer.chat().special_tokens.contains("bos_token"))
    source += "\n{{- bos_token }}";
  return source.append(found->source[0]).append(found->source[1]);
}

std::string_view builtin_template_fitting(const Tokenizer& tokenizer) {
  std::string_view found;
  for (const Builtin& builtin : kBuiltins) {
    if (!builtin.is_recognizable || !builtin.missing_from(tokenizer).empty()) continue;
    require(found.empty(), "the tokenizer fits both {} and {}; name the chat format", found,
            builtin.name);
    found = builtin.name;
  }
  return found;
}

}  // namespace ingot::runtime
