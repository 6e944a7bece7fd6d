#pragma once

#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/constraints/guide.h"
#include "runtime/model.h"

namespace ingot::testing {

// Its tokenizer has a token for each byte, and those of ChatML.
inline const runtime::Model& chat_model() {
  static const runtime::Model kModel = runtime::Model::open("testdata/tiny_chat.ingot");
  return kModel;
}

// Whether the model could write this text under the constraint, and then stop.
inline bool allows(const runtime::Constraint& constraint, std::string_view text) {
  constexpr int32_t kStop = 0;
  const auto matcher = constraint.start();
  std::vector<int32_t> tokens = chat_model().tokenizer().encode(text, {.post_process = false});
  tokens.push_back(kStop);
  for (const int32_t token : tokens) {
    std::vector<float> logits(chat_model().spec().vocabulary);
    matcher->restrict(logits, {{kStop}});
    if (std::isinf(logits[token])) return false;
    if (token != kStop) matcher->accept(token);
  }
  return true;
}

// A template that lists the tools, and writes `call` for each call, whose name and arguments it
// has.
inline std::string template_calling(const std::string& call) {
  return "{{ tools | tojson }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
         "{% for c in m.tool_calls or [] %}{% set name = c.function.name %}"
         "{% set arguments = c.function.arguments %}" +
         call +
         "{% endfor %}<|im_end|>{% endfor %}"
         "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";
}

struct CallSyntax {
  const char* name;
  const char* call;     // For template_calling().
  const char* written;  // How it calls `weigh` with {"metal": "7", "bars": 7}.
};

inline const std::vector<CallSyntax> kCallSyntaxes = {
    {"tags", "{{ '<call>\n' + c.function | tojson + '\n</call>' }}",
     "<call>\n{\"name\": \"weigh\", \"arguments\": {\"metal\": \"7\", \"bars\": 7}}\n</call>"},
    {"ids", "[CALL]{{ name }}[ID]{{ c.id }}[ARGS]{{ arguments | tojson }}",
     R"([CALL]weigh[ID]abcDEF123[ARGS]{"metal":"7","bars":7})"},
    {"plain",
     "{% if not loop.first %}{{ raise_exception('one') }}{% endif %}"
     R"({"name": "{{ name }}", "parameters": {{ arguments | tojson }}})",
     R"({"name": "weigh", "parameters": {"metal": "7", "bars": 7}})"},
    {"python",
     "{{ '<calls>[' if loop.first else ', ' }}{{ name }}({% for key, value in arguments.items() %}"
     "{{ '' if loop.first else ', ' }}{{ key }}={{ \"'\" + value + \"'\" if value is string else "
     "value }}"
     "{% endfor %}){{ ']</calls>' if loop.last else '' }}",
     "<calls>[weigh(metal='7', bars=7)]</calls>"},
    {"quoted",
     "<call>{{ name }}{{ '{' }}{% for key, value in arguments | dictsort %}{{ '' if loop.first "
     "else ',' }}"
     R"({{ key }}:{{ '<|"|>' + value + '<|"|>' if value is string else value }}{% endfor %}}</call>)",
     R"(<call>weigh{bars:7,metal:<|"|>7<|"|>}</call>)"},
    {"fields",
     "{{ '<call><function=' + name + '>\n' }}{% for key, value in arguments.items() %}"
     "{{ '<parameter=' + key + '>\n' + value | string + '\n</parameter>\n' }}{% endfor %}</call>",
     "<call><function=weigh>\n<parameter=metal>\n7\n</parameter>\n<parameter=bars>\n7\n</"
     "parameter>\n</call>"},
};

inline constexpr const char* kTools = R"([
  {"type": "function", "function": {"name": "weigh", "parameters": {"type": "object",
    "required": ["metal", "bars"], "properties": {"metal": {"type": "string", "maxLength": 4},
    "bars": {"type": "integer", "minimum": 1, "maximum": 9},
    "marks": {"type": "array", "maxItems": 2, "items": {"enum": ["a b", null, {"x": true}]}}}}}},
  {"type": "function", "function": {"name": "weigh_all"}}])";

inline runtime::Model model_calling(const CallSyntax& syntax) {
  runtime::ModelData data = chat_model().data();
  data.info.chat_template = template_calling(syntax.call);
  return runtime::Model(data);
}

}  // namespace ingot::testing
