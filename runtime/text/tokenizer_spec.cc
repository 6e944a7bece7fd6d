#include "runtime/text/tokenizer_spec.h"

#include <algorithm>
#include <span>
#include <unordered_map>

#include "core/error.h"
#include "core/io/json.h"
#include "core/io/limits.h"
#include "runtime/text/sentencepiece.h"
#include "runtime/text/subwords.h"
#include "runtime/text/tokenizer_json.h"
#include "runtime/text/tokenizer_version.h"

namespace ingot::runtime {
namespace {

using namespace tokenizer_json;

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
  if (model.contains("type") ? type_of(model) != "BPE" : !model.contains("merges"))
    return read_subword_model(model, spec);
  if (const Json& dropout = member(model, "dropout"); !dropout.is_null()) {
    if (dropout.get<double>() != 0) refuse("dropout");
  }
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& affix = member(model, key);
    if (!affix.is_null() && !text_of(affix).empty()) refuse(key);
  }

  BpeSpec& bpe = spec.bpe;
  const auto& vocabulary = model.at("vocab").get_ref<const Json::object_t&>();
  spec.vocabulary.reserve(vocabulary.size());
  for (const auto& [token, id] : vocabulary) spec.vocabulary.emplace_back(token, read_id(id));
  read_merges(model.at("merges"), bpe);
  if (const Json& unknown = member(model, "unk_token"); !unknown.is_null()) {
    bpe.unknown_token = text_of(unknown);
  }
  bpe.fuse_unknown = flag(model, "fuse_unk");
  bpe.ignore_merges = flag(model, "ignore_merges");
  bpe.byte_fallback = flag(model, "byte_fallback");
}

void read_added_tokens(const Json& tokens, TokenizerSpec& spec) {
  if (tokens.is_null()) return;
  for (const Json& token : list_of(tokens)) {
    const bool special = flag(token, "special");
    limits::check(text_of(token.at("content")).size(), limits::kNameBytes, "bytes in a token");
    spec.added_tokens.push_back({.content = text_of(token.at("content")),
                                 .special = special,
                                 .normalized = flag(token, "normalized", !special),
                                 .single_word = flag(token, "single_word"),
                                 .lstrip = flag(token, "lstrip"),
                                 .rstrip = flag(token, "rstrip")});
  }
}

void check_replace(const Json& step, std::string_view from, std::string_view to) {
  const Json& pattern = step.at("pattern");
  const Json& content = step.at("content");
  if (!pattern.contains("String") || text_of(pattern.at("String")) != from ||
      text_of(content) != to) {
    refuse(format("Replace of {} with {}", pattern.dump(), content.dump()));
  }
}

void read_normalizer(const Json& stage, TokenizerSpec& spec) {
  for (const Json* step : steps_of(stage, "normalizers")) {
    const std::string& type = type_of(*step);
    if (type == "NFC") {
      spec.nfc = true;
    } else if (type == "Replace") {
      check_replace(*step, " ", kSpaceMarker);
      spec.marks_spaces = true;
    } else if (type == "Prepend") {
      check_marker(*step, "prepend");
      if (std::exchange(spec.prepends_marker, true)) refuse("a second Prepend");
    } else {
      refuse(type);
    }
  }
}

SplitSpec read_split(const Json& step) {
  const std::string& behavior = text_of(step.at("behavior"));
  // Inverted, it is the gaps that are removed.
  const bool drops_gaps = behavior == "Removed" && flag(step, "invert");
  if (behavior != "Isolated" && !drops_gaps) refuse("Split with behavior " + behavior);
  if (flag(step, "invert") && !drops_gaps) refuse("Split with invert");
  const Json& pattern = step.at("pattern");
  if (pattern.contains("String"))
    return {SplitSpec::kLiteral, text_of(pattern.at("String")), drops_gaps};
  return {SplitSpec::kRegex, text_of(pattern.at("Regex")), drops_gaps};
}

// Gemma's cuts at spaces, of which its normalizer has left none.
bool finds_nothing(const Json& split, const TokenizerSpec& spec) {
  return spec.marks_spaces && !flag(split, "invert") &&
         member(split.at("pattern"), "String") == " ";
}

void read_pre_tokenizer(const Json& stage, TokenizerSpec& spec) {
  bool byte_level = false;
  for (const Json* step : steps_of(stage, "pretokenizers")) {
    const std::string& type = type_of(*step);
    // A later step would see the byte-level alphabet, not the text.
    if (byte_level) refuse(type + " after ByteLevel");
    if (spec.metaspace) refuse(type + " after Metaspace");
    if (type == "Metaspace") {
      spec.metaspace = read_metaspace(*step);
    } else if (type == "Split") {
      if (!finds_nothing(*step, spec)) spec.splits.push_back(read_split(*step));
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
  if (byte_level) {
    if (spec.bpe.byte_fallback) refuse("ByteLevel with byte_fallback");
    if (spec.marks_spaces || spec.prepends_marker) refuse("ByteLevel after Prepend or Replace");
    return;
  }
  if (!spec.marks_spaces && !spec.metaspace) {
    refuse("BPE without a ByteLevel step, a Metaspace step or a normalizer that replaces spaces");
  }
  if (!spec.splits.empty()) refuse("Split or Digits in a SentencePiece-style tokenizer");
  spec.style = TokenizerStyle::kSentencePiece;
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
    limits::check(spec.prefix.size() + spec.suffix.size(), limits::kFrameTokens,
                  "tokens around a text");
  }
  if (texts != 1) refuse("a TemplateProcessing that does not hold the text exactly once");
}

void read_post_processor(const Json& stage, TokenizerSpec& spec) {
  bool framed = false;
  for (const Json* step : steps_of(stage, "processors")) {
    const std::string& type = type_of(*step);
    if (type == "ByteLevel") continue;  // It only adjusts offsets.
    if (std::exchange(framed, true)) refuse("a second " + type);
    if (type == "TemplateProcessing") {
      read_template(*step, spec);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      spec.prefix.push_back(read_id(step->at("cls").at(1)));
      spec.suffix.push_back(read_id(step->at("sep").at(1)));
    } else {
      refuse(type);
    }
  }
}

// Replace or Metaspace, and then any of ByteFallback, Fuse and Strip, in that order.
DecoderSpec read_marker_decoder(std::span<const Json* const> steps) {
  const auto take = [&](std::string_view type) -> const Json* {
    if (steps.empty() || type_of(*steps.front()) != type) return nullptr;
    return std::exchange(steps, steps.subspan(1)).front();
  };
  DecoderSpec decoder;
  if (const Json* replace = take("Replace")) {
    check_replace(*replace, kSpaceMarker, " ");
  } else if (const Json* metaspace = take("Metaspace")) {
    decoder.drops_opening_markers = read_metaspace(*metaspace).prefix != MetaspaceSpec::kNever;
  } else {
    refuse(format("{} in place of Replace or Metaspace",
                  steps.empty() ? "nothing" : type_of(*steps.front())));
  }
  decoder.byte_fallback = take("ByteFallback") != nullptr;
  // Without Fuse, Strip would work on every token.
  if (const Json* strip = take("Fuse") != nullptr ? take("Strip") : nullptr) {
    const int64_t start = integer_of(strip->at("start"));
    if (text_of(strip->at("content")) != " " || start < 0 || start > 1 ||
        integer_of(strip->at("stop")) != 0) {
      refuse("Strip of anything but one leading space");
    }
    decoder.strips_space = start == 1;
  }
  if (!steps.empty()) {
    refuse(type_of(*steps.front()) + " outside the order Replace, ByteFallback, Fuse, Strip");
  }
  return decoder;
}

void read_decoder(const Json& stage, TokenizerSpec& spec) {
  const auto steps = steps_of(stage, "decoders");
  if (spec.style == TokenizerStyle::kSentencePiece) {
    spec.decoder = read_marker_decoder(steps);
    return;
  }
  for (const Json* step : steps) {
    if (type_of(*step) != "ByteLevel") refuse(type_of(*step));
  }
  if (steps.size() != 1) refuse("anything but one ByteLevel step");
}

}  // namespace

TokenizerSpec parse_tokenizer_json(std::string_view text) {
  Json file = parse_json_object(text);
  rewrite_as_version_1(file);
  TokenizerSpec spec;
  const auto read = [&](const char* key, void (*reader)(const Json&, TokenizerSpec&)) {
    reading_json(key, [&] { reader(member(file, key), spec); });
  };
  // The model comes first, since its kind is the most telling reason to refuse a file.
  read("model", read_model);
  read("added_tokens", read_added_tokens);
  read("post_processor", read_post_processor);
  // Subwords reads these three stages for the other styles.
  if (is_bpe(spec.style)) {
    read("normalizer", read_normalizer);
    read("pre_tokenizer", read_pre_tokenizer);
    read("decoder", read_decoder);
    file["model"]["merges"].clear();
  }
  file["model"]["vocab"].clear();
  spec.settings_json = file.dump();
  return spec;
}

std::vector<AddedToken> number_added_tokens(
    const TokenizerSpec& spec, int32_t next_id,
    const std::function<std::optional<int32_t>(std::string_view)>& find) {
  std::vector<AddedToken> numbered;
  std::unordered_map<std::string_view, size_t> positions;
  for (const AddedToken& token : spec.added_tokens) {
    if (token.content.empty()) continue;
    const auto [position, is_new] = positions.emplace(token.content, numbered.size());
    if (is_new) {
      const auto known = find(token.content);
      numbered.push_back({.id = known ? *known : next_id++});
    }
    // A token that is listed twice keeps its first id and its last flags.
    AddedToken& entry = numbered[position->second];
    const int32_t id = entry.id;
    entry = token;
    entry.id = id;
  }
  return numbered;
}

}  // namespace ingot::runtime
