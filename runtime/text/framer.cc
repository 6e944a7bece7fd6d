#include "runtime/text/framer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/io/limits.h"
#include "runtime/text/aligned_text.h"
#include "runtime/text/nfc.h"
#include "runtime/text/subwords.h"
#include "runtime/text/token_table.h"
#include "runtime/text/tokenizer_json.h"
#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

using namespace tokenizer_json;

void check_text(std::string_view text) {
  limits::check(text.size(), limits::kRecordBytes, "bytes");
  check_utf8(text);
}

// The tokens that are left for the texts.
int64_t room_beside(size_t slots, int64_t texts, int64_t most_tokens) {
  const auto least = static_cast<int64_t>(slots);
  require(most_tokens >= least,
          "a limit of {} tokens is too low: with its marks, {} takes at least {}", most_tokens,
          texts == 1 ? "a text" : "a pair", least);
  return most_tokens - (least - texts);
}

}  // namespace

Framer::Framer(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {
  const Json file = parse_json_object(tokenizer_.settings_json());
  reading_json("tokenizer.json", [&] {
    composes_ = !steps_of(member(file, "normalizer"), "normalizers").empty();
    read_layouts(member(file, "post_processor"));
  });
}

// The tokenizer has refused any other step, and checked the marks of a single text.
void Framer::read_layouts(const Json& post_processor) {
  for (const Json* step : steps_of(post_processor, "processors")) {
    const std::string& type = type_of(*step);
    if (type == "ByteLevel") continue;
    if (type == "TemplateProcessing") {
      single_ = read_template(*step, "single");
      pair_ = read_template(*step, "pair");
      if (std::ranges::count(single_, kFirstText, &Slot::id) != 1)
        refuse("a template for one text that lacks A");
      continue;
    }
    const int32_t start = read_id(step->at("cls").at(1));
    const int32_t end = read_id(step->at("sep").at(1));
    pair_ = single_ = {{start, 0}, {kFirstText, 0}, {end, 0}};
    const bool is_roberta = type == "RobertaProcessing";
    if (is_roberta) pair_.push_back({end, 0});
    for (const int32_t id : {kSecondText, end}) pair_.push_back({id, is_roberta ? 0 : 1});
  }
}

std::vector<Framer::Slot> Framer::read_template(const Json& step, const char* key) const {
  std::vector<Slot> layout;
  for (const Json& item : list_of(step.at(key))) {
    const bool is_text = item.contains("Sequence");
    const Json& entry = item.at(is_text ? "Sequence" : "SpecialToken");
    const int32_t type = read_id(entry.at("type_id"));
    const std::string& name = text_of(entry.at("id"));
    if (is_text) {
      layout.push_back({name == "A" ? kFirstText : kSecondText, type});
      continue;
    }
    for (const Json& id : list_of(step.at("special_tokens").at(name).at("ids"))) {
      layout.push_back({read_id(id), type});
      limits::check(layout.size(), 2 * limits::kFrameTokens, "tokens around a text");
      if (layout.back().id >= tokenizer_.size())
        fail(ErrorCode::kCorrupt, "post_processor: adds id {}, which is no token", id.dump());
    }
  }
  return layout;
}

std::vector<int32_t> Framer::tokens_of(std::string_view trusted, std::string_view text) const {
  check_text(trusted);
  check_text(text);
  const ByteRange literal = {trusted.size(), trusted.size() + text.size()};
  return tokenizer_.encode(std::string(trusted).append(text),
                           {.post_process = false, .literal = {&literal, text.empty() ? 0U : 1U}});
}

std::vector<PlacedToken> Framer::placed_tokens_of(std::string_view text,
                                                  bool parses_special) const {
  if (tokenizer_.style() == TokenizerStyle::kByteLevel)
    return align_bytes(text, parses_special ? tokens_of(text, {}) : tokens_of({}, text));
  if (tokenizer_.subwords() == nullptr)
    fail(ErrorCode::kUnsupported,
         "a SentencePiece-style BPE tokenizer gives no places for its tokens");
  check_text(text);
  const ByteRange everything = {0, SIZE_MAX};
  std::vector<int32_t> tokens;
  std::vector<ByteRange> places;
  tokenizer_.subwords()->encode(text, {&everything, parses_special ? 0U : 1U}, tokens, &places);
  std::vector<PlacedToken> placed(tokens.size());
  for (size_t i = 0; i < tokens.size(); ++i) placed[i] = {tokens[i], places[i]};
  return placed;
}

// Byte-level tokens spell out their text, but for a prefix space and the white space that an added
// token swallows.
std::vector<PlacedToken> Framer::align_bytes(std::string_view text,
                                             const std::vector<int32_t>& tokens) const {
  AlignedText aligned(text, 0, /*keeps_origins=*/true);
  if (composes_)
    aligned = aligned.by_graphemes(
        [](std::string_view unit, std::string& result) { result += to_nfc(unit); });
  const std::string_view whole = aligned.text();
  std::vector<PlacedToken> placed;
  size_t at = 0;
  for (const int32_t id : tokens) {
    std::string bytes = tokenizer_.table()[id].bytes;
    const auto fits = [&] { return whole.substr(at).starts_with(bytes); };
    if (!fits() && bytes.starts_with(' ')) bytes.erase(0, 1);
    const size_t swallowed = at;
    // Only an added token swallows, so this starts at a character.
    if (!fits() &&
        (tokenizer_.is_added(id) || (!placed.empty() && tokenizer_.is_added(placed.back().id))))
      at = skip_forward(whole, at, is_space);
    if (!fits() || at == whole.size())
      fail(ErrorCode::kUnsupported,
           "the tokenizer drops a part of the text, so its tokens have no places");
    placed.push_back({id, aligned.origin_of({tokenizer_.is_added(id) ? swallowed : at,
                                             at + std::max<size_t>(bytes.size(), 1)})});
    at += bytes.size();
  }
  return placed;
}

FramedText Framer::fill(const std::vector<Slot>& layout, std::span<const int32_t> first,
                        std::span<const int32_t> second) {
  FramedText framed;
  for (const Slot& slot : layout) {
    const std::span<const int32_t> part = slot.id == kFirstText    ? first
                                          : slot.id == kSecondText ? second
                                                                   : std::span(&slot.id, 1);
    framed.tokens.insert(framed.tokens.end(), part.begin(), part.end());
    framed.types.resize(framed.tokens.size(), slot.type);
  }
  return framed;
}

FramedText Framer::frame(std::span<const int32_t> text, int64_t most_tokens) const {
  const int64_t kept = std::min(std::ssize(text), room_beside(single_.size(), 1, most_tokens));
  FramedText framed = fill(single_, text.first(kept), {});
  framed.cut_tokens = std::ssize(text) - kept;
  return framed;
}

FramedText Framer::frame(std::vector<int32_t> first, std::vector<int32_t> second,
                         int64_t most_tokens) const {
  if (std::ranges::count(pair_, kFirstText, &Slot::id) != 1 ||
      std::ranges::count(pair_, kSecondText, &Slot::id) != 1)
    fail(ErrorCode::kUnsupported, "the tokenizer has no layout for a pair of texts");
  const int64_t room = room_beside(pair_.size(), 2, most_tokens);
  const int64_t whole = std::ssize(first) + std::ssize(second);
  // The shorter text keeps up to half of the room, and the longer one takes the rest.
  std::vector<int32_t>& shorter = first.size() <= second.size() ? first : second;
  std::vector<int32_t>& longer = &shorter == &first ? second : first;
  shorter.resize(std::min(std::ssize(shorter), room / 2));
  longer.resize(std::min(std::ssize(longer), room - std::ssize(shorter)));
  FramedText framed = fill(pair_, first, second);
  framed.cut_tokens = whole - std::ssize(first) - std::ssize(second);
  return framed;
}

}  // namespace ingot::runtime
