#include "runtime/text/subword_normalizer.h"

#include <algorithm>
#include <string>

#include "core/io/limits.h"
#include "runtime/text/bert_characters.h"
#include "runtime/text/character_map.h"
#include "runtime/text/nfc.h"
#include "runtime/text/regex.h"
#include "runtime/text/tokenizer_json.h"
#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

using namespace tokenizer_json;
using Step = SubwordNormalizer::Step;

Step by_characters(void (*rule)(char32_t, std::string&)) {
  return [rule](const AlignedText& text) { return text.by_characters(rule); };
}

// Both normal forms work within graphemes.
Step normal_form(std::string (*normalize)(std::string_view)) {
  return [normalize](const AlignedText& text) {
    if (std::ranges::all_of(text.text(), [](uint8_t byte) { return byte < 0x80; })) return text;
    return text.by_graphemes(
        [&](std::string_view unit, std::string& result) { result += normalize(unit); });
  };
}

void clean(char32_t character, std::string& result) {
  if (!is_unprintable(character)) append_character(is_space(character) ? ' ' : character, result);
}

void space_ideograph(char32_t character, std::string& result) {
  const std::string_view around = is_ideograph(character) ? " " : "";
  append_character(character, result += around);
  result += around;
}

void drop_accent(char32_t character, std::string& result) {
  if (!is_accent(character)) append_character(character, result);
}

void add_bert_steps(const Json& step, std::vector<Step>& steps) {
  const bool lowercases = flag(step, "lowercase", true);
  if (flag(step, "clean_text", true)) steps.push_back(by_characters(clean));
  if (flag(step, "handle_chinese_chars", true)) steps.push_back(by_characters(space_ideograph));
  if (flag(step, "strip_accents", lowercases)) {
    steps.push_back(normal_form(to_nfd));
    steps.push_back(by_characters(drop_accent));
  }
  if (lowercases) steps.push_back(by_characters(append_lowercase));
}

Step precompiled(const Json& step) {
  return [map = CharacterMap(text_of(step.at("precompiled_charsmap")))](const AlignedText& text) {
    return text.by_graphemes(
        [&](std::string_view unit, std::string& result) { map.apply(unit, result); });
  };
}

Step replacement(const Json& step) {
  const Json& pattern = step.at("pattern");
  return [regex = pattern.contains("String") ? Regex::literal(text_of(pattern["String"]))
                                             : Regex(text_of(pattern.at("Regex"))),
          content = text_of(step.at("content"))](const AlignedText& text) {
    AlignedText result = text.emptied();
    size_t done = 0;
    regex.for_each_match(text.text(), [&](size_t begin, size_t end) {
      result.append(text, {done, begin});
      result.append(content, text, {begin, end});
      done = end;
    });
    result.append(text, {done, text.text().size()});
    return result;
  };
}

Step stripping(const Json& step) {
  return [left = flag(step, "strip_left"),
          right = flag(step, "strip_right")](const AlignedText& text) {
    const std::string& bytes = text.text();
    const size_t begin = left ? skip_forward(bytes, 0, is_space) : 0;
    const size_t end = right ? skip_backward(bytes, bytes.size(), is_space) : bytes.size();
    AlignedText result = text.emptied();
    if (begin < end) result.append(text, {begin, end});
    return result;
  };
}

}  // namespace

SubwordNormalizer::SubwordNormalizer(const Json& stage) {
  const std::vector<const Json*> steps = steps_of(stage, "normalizers");
  limits::check(steps.size(), limits::kPreTokenizerSteps, "steps");
  for (const Json* step : steps) {
    const std::string& type = type_of(*step);
    if (type == "BertNormalizer") {
      add_bert_steps(*step, steps_);
    } else if (type == "Precompiled") {
      steps_.push_back(precompiled(*step));
    } else if (type == "Replace") {
      steps_.push_back(replacement(*step));
    } else if (type == "Strip") {
      steps_.push_back(stripping(*step));
    } else if (type == "Lowercase") {
      steps_.push_back(by_characters(append_lowercase));
    } else if (type == "NFC" || type == "NFD") {
      steps_.push_back(normal_form(type == "NFC" ? to_nfc : to_nfd));
    } else {
      refuse(type);
    }
  }
}

}  // namespace ingot::runtime
