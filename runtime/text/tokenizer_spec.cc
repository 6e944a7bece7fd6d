#include "runtime/text/tokenizer_spec.h"

#include <algorithm>

#include "core/error.h"
#include "core/io/json.h"

namespace ingot::runtime {
namespace {

// The file does not store this: it is part of the ByteLevel step.
constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Far above any real vocabulary. Tables are indexed by id, so a damaged id must not size them.
constexpr int64_t kIdLimit = int64_t{1} << 22;

[[noreturn]] void refuse(std::string_view what) {
  fail(ErrorCode::kUnsupported,
       "{} is not supported; Ingot reads byte-level BPE tokenizers, such as those of GPT-2, "
       "SmolLM2, Llama 3 and Qwen2",
       what);
}

// Files write an unset option as null, or leave it out.
const Json& member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

bool flag(const Json& object, const char* key, bool otherwise = false) {
  const Json& value = member(object, key);
  return value.is_null() ? otherwise : value.get<bool>();
}

const std::string& text_of(const Json& value) { return value.get_ref<const std::string&>(); }
const std::string& type_of(const Json& step) { return text_of(step.at("type")); }
const Json::array_t& list_of(const Json& value) { return value.get_ref<const Json::array_t&>(); }

int32_t read_id(const Json& value) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() >= kIdLimit) {
    fail(ErrorCode::kCorrupt, "{} is not a token id", value.dump());
  }
  return value.get<int32_t>();
}

// A stage is null, one step, or a Sequence that lists further stages under `list_key`.
std::vector<const Json*> steps_of(const Json& stage, const char* list_key) {
  if (stage.is_null()) return {};
  if (type_of(stage) != "Sequence") return {&stage};
  std::vector<const Json*> steps;
  for (const Json& child : list_of(stage.at(list_key))) {
    for (const Json* step : steps_of(child, list_key)) steps.push_back(step);
  }
  return steps;
}

void read_merges(const Json& merges, BpeSpec& bpe) {
  bpe.merges.reserve(merges.size());
  for (const Json& merge : list_of(merges)) {
    if (merge.is_array() && merge.size() == 2) {
      bpe.merges.emplace_back(text_of(merge[0]), text_of(merge[1]));
      continue;
    }
    const std::string_view line = merge.is_string() ? text_of(merge) : std::string_view();
    if (line.starts_with("#version")) continue;
    if (std::ranges::count(line, ' ') != 1) {
      fail(ErrorCode::kCorrupt, "merge {} is not a pair of tokens", merge.dump());
    }
    const size_t space = line.find(' ');
    bpe.merges.emplace_back(line.substr(0, space), line.substr(space + 1));
  }
}

void read_model(const Json& model, TokenizerSpec& spec) {
  if (model.is_null()) fail(ErrorCode::kCorrupt, "missing; is this a tokenizer.json?");
  // Old files, GPT-2's among them, do not name the type.
  if (model.contains("type") && type_of(model) != "BPE") refuse(type_of(model));
  if (!model.contains("type") && !model.contains("merges")) refuse("a model without merges");
  if (flag(model, "byte_fallback")) refuse("byte_fallback (SentencePiece-style BPE)");
  if (const Json& dropout = member(model, "dropout"); !dropout.is_null()) {
    if (dropout.get<double>() != 0) refuse("dropout");
  }
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& affix = member(model, key);
    if (!affix.is_null() && !text_of(affix).empty()) refuse(key);
  }

  BpeSpec& bpe = spec.bpe;
  const auto& vocabulary = model.at("vocab").get_ref<const Json::object_t&>();
  bpe.vocabulary.reserve(vocabulary.size());
  for (const auto& [token, id] : vocabulary) bpe.vocabulary.emplace_back(token, read_id(id));
  read_merges(model.at("merges"), bpe);
  if (const Json& unknown = member(model, "unk_token"); !unknown.is_null()) {
    bpe.unknown_token = text_of(unknown);
  }
  bpe.fuse_unknown = flag(model, "fuse_unk");
  bpe.ignore_merges = flag(model, "ignore_merges");
}

void read_added_tokens(const Json& tokens, TokenizerSpec& spec) {
  if (tokens.is_null()) return;
  for (const Json& token : list_of(tokens)) {
    const bool special = flag(token, "special");
    spec.added_tokens.push_back({.content = text_of(token.at("content")),
                                 .special = special,
                                 .normalized = flag(token, "normalized", !special),
                                 .single_word = flag(token, "single_word"),
                                 .lstrip = flag(token, "lstrip"),
                                 .rstrip = flag(token, "rstrip")});
  }
}

void read_normalizer(const Json& stage, TokenizerSpec& spec) {
  for (const Json* step : steps_of(stage, "normalizers")) {
    if (type_of(*step) != "NFC") refuse(type_of(*step));
    spec.nfc = true;
  }
}

SplitSpec read_split(const Json& step) {
  const std::string& behavior = text_of(step.at("behavior"));
  if (behavior != "Isolated") refuse("Split with behavior " + behavior);
  if (flag(step, "invert")) refuse("Split with invert");
  const Json& pattern = step.at("pattern");
  if (pattern.contains("String")) return {SplitSpec::kLiteral, text_of(pattern.at("String"))};
  return {SplitSpec::kRegex, text_of(pattern.at("Regex"))};
}

void read_pre_tokenizer(const Json& stage, TokenizerSpec& spec) {
  bool byte_level = false;
  for (const Json* step : steps_of(stage, "pretokenizers")) {
    const std::string& type = type_of(*step);
    // A later step would see the byte-level alphabet, not the text.
    if (byte_level) refuse(type + " after ByteLevel");
    if (type == "Split") {
      spec.splits.push_back(read_split(*step));
    } else if (type == "Digits") {
      const bool individual = flag(*step, "individual_digits");
      spec.splits.push_back({individual ? SplitSpec::kEachDigit : SplitSpec::kDigitRuns});
    } else if (type == "ByteLevel") {
      byte_level = true;
      if (step->at("add_prefix_space").get<bool>())
        spec.splits.push_back({SplitSpec::kPrefixSpace});
      if (flag(*step, "use_regex", true)) {
        spec.splits.push_back({SplitSpec::kRegex, std::string(kGpt2Pattern)});
      }
    } else {
      refuse(type);
    }
  }
  if (!byte_level) refuse("BPE without a ByteLevel step");
}

void read_template(const Json& step, TokenizerSpec& spec) {
  int texts = 0;
  for (const Json& item : list_of(step.at("single"))) {
    if (item.contains("Sequence")) {
      ++texts;
      continue;
    }
    const Json& token = step.at("special_tokens").at(text_of(item.at("SpecialToken").at("id")));
    for (const Json& id : list_of(token.at("ids"))) {
      (texts == 0 ? spec.prefix : spec.suffix).push_back(read_id(id));
    }
  }
  if (texts != 1) refuse("a TemplateProcessing that does not hold the text exactly once");
}

void read_post_processor(const Json& stage, TokenizerSpec& spec) {
  bool framed = false;
  for (const Json* step : steps_of(stage, "processors")) {
    if (type_of(*step) == "ByteLevel") continue;  // It only adjusts offsets.
    if (type_of(*step) != "TemplateProcessing") refuse(type_of(*step));
    if (std::exchange(framed, true)) refuse("a second TemplateProcessing");
    read_template(*step, spec);
  }
}

void check_decoder(const Json& stage, TokenizerSpec& /*spec*/) {
  const auto steps = steps_of(stage, "decoders");
  for (const Json* step : steps) {
    if (type_of(*step) != "ByteLevel") refuse(type_of(*step));
  }
  if (steps.size() != 1) refuse("anything but one ByteLevel step");
}

}  // namespace

TokenizerSpec parse_tokenizer_json(std::string_view text) {
  const Json file = parse_json_object(text);
  TokenizerSpec spec;
  const auto read = [&](const char* key, void (*reader)(const Json&, TokenizerSpec&)) {
    reading_json(key, [&] { reader(member(file, key), spec); });
  };
  // The model comes first, since its kind is the most telling reason to refuse a file.
  read("model", read_model);
  read("added_tokens", read_added_tokens);
  read("normalizer", read_normalizer);
  read("pre_tokenizer", read_pre_tokenizer);
  read("post_processor", read_post_processor);
  read("decoder", check_decoder);
  return spec;
}

}  // namespace ingot::runtime
