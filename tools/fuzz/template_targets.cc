// A chat template, rendered over messages whose letters are Cyrillic, so that they can be told
// apart.

#include <algorithm>

#include "core/io/file.h"
#include "core/io/json.h"
#include "runtime/text/jinja/template.h"
#include "tools/fuzz/targets.h"

namespace ingot::fuzz {
namespace {

namespace jinja = runtime::jinja;

// The names are those that the templates of the golden file read.
constexpr std::string_view kMessages = R"({
  "s": " Жук <ёж&Я> 'ю'\n\n%s{}ъ\u3000", "csv": "ж,ы,,я", "n": 7, "x": 2.5, "null": null,
  "huge": 12345678901234567890123, "numbers": [3, 1, 2, 1], "words": ["ы", "Ж", "ж"],
  "d": {"z": 1, "a": [1.0, null, true], "items": "Ю", "ключ": {}},
  "messages": [{"role": "user", "content": "Да", "rank": 2},
               {"role": "assistant", "content": "<think>хм</think>\n\nНет", "rank": 1},
               {"role": "tool", "content": null, "rank": 2, "calls": [{"name": "ф"}]}]})";

// No message has this character, and nothing escapes to it.
constexpr char kOwn = '@';

bool starts_cyrillic(char byte) { return byte == '\xD0' || byte == '\xD1'; }

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

void run_template(std::string_view input) {
  static const jinja::Value kVariables = jinja::Value::from_json(kMessages, 1);
  const jinja::Text text = jinja::Template(input).render(kVariables, {.tm_mday = 1});
  static_cast<void>(Json(text.bytes).dump());  // Throws unless it is UTF-8.

  std::vector<bool> marked(text.bytes.size());
  for (size_t last = 0; const auto& [begin, end, source] : text.spans) {
    expect(source == 1 && begin < end && end <= marked.size() && (last == 0 || begin > last),
           "spans are in order, and apart");
    expect((text.bytes[begin] & 0xC0) != 0x80 && (text.bytes[end] & 0xC0) != 0x80,
           "spans hold whole characters");
    std::fill(marked.begin() + begin, marked.begin() + end, true);
    last = end;
  }
  // A template may spell Cyrillic itself, or an old form of a letter whose capital is Cyrillic.
  const bool spells_none = std::ranges::none_of(input, starts_cyrillic) && !has(input, "\\u04") &&
                           !has(input, "\\U") && !has(input, "\xE1\xB2") && !has(input, "\\u1");
  for (size_t i = 0; i < marked.size(); ++i) {
    expect(marked[i] || !spells_none || !starts_cyrillic(text.bytes[i]),
           "a message's characters stay marked");
    // The fill of a field has the source of the field, which a message may be part of.
    expect(!marked[i] || text.bytes[i] != kOwn || has(input, "format"),
           "the template's characters stay unmarked");
  }
}

std::vector<std::string> template_seeds() {
  std::vector<std::string> seeds = {
      "{% for m in messages %}@{{ ('@' ~ m.content).replace(' ', '@')[1:] | trim }}{% endfor %}"};
  const Json golden = parse_json_object(read_file("testdata/jinja/golden.json"));
  for (const Json& each : golden.at("cases")) {
    try {
      run_template(each[0].get<std::string>());
      seeds.push_back(each[0]);
    } catch (const Error&) {
      continue;  // Some cases are there to fail.
    }
  }
  return seeds;
}

}  // namespace

const Target kTemplate = {template_seeds, run_template};

}  // namespace ingot::fuzz
