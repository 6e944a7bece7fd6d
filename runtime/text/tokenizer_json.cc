#include "runtime/text/tokenizer_json.h"

#include "core/io/limits.h"
#include "runtime/text/sentencepiece.h"

namespace ingot::runtime::tokenizer_json {

void refuse(std::string_view what) {
  fail(ErrorCode::kUnsupported,
       "{} is not supported; Ingot reads byte-level and SentencePiece-style BPE tokenizers, such "
       "as those of GPT-2, SmolLM2, Llama 2 and 3, Mistral and Qwen2, and the WordPiece and "
       "Unigram ones of BERT and XLM-R",
       what);
}

const Json& member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

bool flag(const Json& object, const char* key, bool otherwise) {
  const Json& value = member(object, key);
  return value.is_null() ? otherwise : value.get<bool>();
}

const std::string& text_of(const Json& value) { return value.get_ref<const std::string&>(); }
const std::string& type_of(const Json& step) { return text_of(step.at("type")); }
const Json::array_t& list_of(const Json& value) { return value.get_ref<const Json::array_t&>(); }

int32_t read_id(const Json& value) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() >= limits::kTokenIds) {
    fail(ErrorCode::kCorrupt, "{} is not a token id", value.dump());
  }
  return value.get<int32_t>();
}

std::vector<const Json*> steps_of(const Json& stage, const char* list_key) {
  if (stage.is_null()) return {};
  if (type_of(stage) != "Sequence") return {&stage};
  std::vector<const Json*> steps;
  for (const Json& child : list_of(stage.at(list_key))) {
    for (const Json* step : steps_of(child, list_key)) steps.push_back(step);
  }
  return steps;
}

void check_marker(const Json& step, const char* key) {
  if (text_of(step.at(key)) == kSpaceMarker) return;
  refuse(format("{} with the marker {}", type_of(step), step.at(key).dump()));
}

MetaspaceSpec read_metaspace(const Json& step) {
  check_marker(step, "replacement");
  // Older files have this flag in place of the scheme.
  const bool add_prefix_space = flag(step, "add_prefix_space", true);
  MetaspaceSpec metaspace = {
      .prefix = add_prefix_space ? MetaspaceSpec::kAlways : MetaspaceSpec::kNever,
      .split = flag(step, "split", true)};
  const Json& scheme = member(step, "prepend_scheme");
  if (scheme.is_null()) return metaspace;
  if (text_of(scheme) == "never") {
    metaspace.prefix = MetaspaceSpec::kNever;
  } else if (!add_prefix_space) {
    fail(ErrorCode::kCorrupt, "add_prefix_space is false, but prepend_scheme is {}", scheme.dump());
  } else if (text_of(scheme) == "first") {
    metaspace.prefix = MetaspaceSpec::kFirst;
  } else if (text_of(scheme) != "always") {
    refuse("Metaspace with prepend_scheme " + scheme.dump());
  }
  return metaspace;
}

}  // namespace ingot::runtime::tokenizer_json
