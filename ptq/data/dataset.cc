#include "ptq/data/dataset.h"

#include <xxhash.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "core/error.h"

namespace ingot::ptq {
namespace {

// At most one token in this many is held out.
constexpr int64_t kTokensPerHeldOut = 10;
constexpr size_t kPiecesPerAddedToken = 8;

// Below 2^63, so that one more than a key is still a number.
uint64_t hash_of(std::span<const int32_t> stored, uint64_t earlier = 0) {
  return XXH3_64bits_withSeed(stored.data(), stored.size_bytes(), earlier) >> 1;
}

bool is_answer(int32_t stored) { return stored >= 0; }

// Windows of up to length + 1 tokens, in which each answer token is an answer exactly once, after
// at least `context` tokens where the record has them. A record that fits stays whole.
std::vector<std::vector<int32_t>> windows_of(std::vector<int32_t> record, int64_t length,
                                             int64_t context, std::optional<int32_t> opening) {
  std::vector<std::vector<int32_t>> windows;
  const int64_t size = std::ssize(record);
  auto next = record.begin();
  while ((next = std::find_if(next, record.end(), is_answer)) != record.end()) {
    int64_t first = next - record.begin() - context;
    // The room that the last window has left goes to more context.
    if (context > 1 || size <= length + 1) first = std::min(first, size - length - 1);
    first = std::max<int64_t>(first, 0);
    const auto end = record.begin() + std::min(size, first + length + 1);
    std::vector<int32_t>& window = windows.emplace_back(record.begin() + first, end);
    if (opening && first > 0) window.front() = ~*opening;
    while (!is_answer(window.back())) window.pop_back();
    for (; next != end; ++next) *next = is_answer(*next) ? ~*next : *next;
  }
  return windows;
}

// Consecutive windows of `length` tokens, as windows_of() cuts them.
std::vector<Dataset::Piece> text_windows(int64_t first, int64_t end, int64_t length) {
  std::vector<Dataset::Piece> windows;
  for (; first + 1 < end; first += length)
    windows.push_back({first, std::min(length, end - first)});
  return windows;
}

}  // namespace

// The records with the smallest keys, just enough of them to make up a number of tokens. Keys are
// hashes, so that is an even sample of a file in any order.
class Dataset::SmallestKeys {
 public:
  struct Record {
    std::vector<Dataset::Piece> pieces;
    int64_t tokens = 0;
    int64_t copies = 0;
  };

  explicit SmallestKeys(int64_t wanted_tokens) : wanted_tokens_(wanted_tokens) {}

  void offer(const std::vector<Dataset::Piece>& pieces, int64_t tokens) {
    const auto [entry, is_new] = records_.try_emplace(pieces.front().key, Record{pieces, tokens});
    ++entry->second.copies;
    if (is_new) tokens_ += tokens;
    while (!records_.empty() && tokens_ - records_.rbegin()->second.tokens >= wanted_tokens_) {
      tokens_ -= records_.rbegin()->second.tokens;
      records_.erase(std::prev(records_.end()));
    }
  }

  const std::map<uint64_t, Record>& records() const { return records_; }

 private:
  int64_t wanted_tokens_;
  int64_t tokens_ = 0;
  std::map<uint64_t, Record> records_;
};

Dataset::Dataset(const std::filesystem::path& path, const DataEncoding& encoding, Options options,
                 const Progress& progress)
    : options_(std::move(options)),
      tokens_(options_.scratch_folder),
      index_(options_.scratch_folder) {
  require(options_.length >= 2, "a sequence needs at least 2 tokens, not {}", options_.length);
  require(options_.held_out_tokens >= 0, "cannot hold out {} tokens", options_.held_out_tokens);
  for (int64_t* longest : {&options_.longest_record, &options_.longest_document}) {
    if (*longest == 0) *longest = options_.length;
  }
  if (const auto opening = encoding.tokenizer.opening(); opening.size() == 1)
    opening_ = opening.front();
  std::optional<TextEncoder> text;
  const auto store_text = [&](std::span<const int32_t> ids) {
    tokens_.append(std::as_bytes(ids));
    summary_.tokens += std::ssize(ids);
    summary_.fingerprint = hash_of(ids, summary_.fingerprint);
  };
  RecordEncoder records(encoding);
  SmallestKeys sample(options_.held_out_tokens);
  const DataVisitor visitor = {.text =
                                   [&](std::string_view block) {
                                     if (!text) text.emplace(encoding, path.string(), store_text);
                                     text->add(block);
                                   },
                               .record =
                                   [&](const Record& record) {
                                     add_record(records.encode(record),
                                                std::holds_alternative<Document>(record),
                                                encoding.tokenizer, sample);
                                   }};
  summary_.file = read_data(path, options_.reading, visitor, progress);
  if (text) text->finish();
  tokens_.flush();
  if (text) cut_plain_text(path.string());
  index_.flush();
  require(pieces_ > 0, "{} is empty: it holds no text{}", path.string(),
          summary_.empty_records > 0 ? " to learn" : "");
  summary_.chat = records.taught_chat();

  for (const auto& [key, record] : sample.records()) {
    const int64_t tokens = summary_.held_out_tokens + record.tokens * record.copies;
    if (tokens > summary_.tokens / kTokensPerHeldOut) break;
    summary_.held_out_tokens = tokens;
    held_out_below_ = key + 1;
    held_out_.insert(held_out_.end(), record.pieces.begin(), record.pieces.end());
  }
}

void Dataset::cut_plain_text(const std::string& name) {
  require(summary_.tokens >= options_.shortest_text,
          "{} is too short: it has {} tokens, and {} are needed", name, summary_.tokens,
          options_.shortest_text);
  summary_.answers = summary_.tokens - 1;
  summary_.held_out_tokens =
      std::min(options_.held_out_tokens, summary_.tokens / kTokensPerHeldOut);
  const int64_t end = summary_.tokens - summary_.held_out_tokens;
  held_out_ = text_windows(end, summary_.tokens, options_.length);
  const int64_t size = std::min(options_.length + 1, end);
  // The last window reaches back, so that it is full too.
  for (int64_t first = 0; first + 1 < end; first += size - 1)
    add({std::min(first, end - size), size});
}

void Dataset::add_record(const std::vector<runtime::ChatTokens>& sequences, bool is_document,
                         const runtime::Tokenizer& tokenizer, SmallestKeys& sample) {
  ++(sequences.empty() ? summary_.empty_records : summary_.records);
  if (sequences.empty()) return;
  const int64_t length = is_document ? options_.longest_document : options_.longest_record;
  std::vector<std::vector<int32_t>> windows;
  uint64_t record_key = 0;
  int64_t tokens = 0;
  bool is_cut = false;
  for (const auto& [ids, answers] : sequences) {
    std::vector<int32_t> stored = ids;
    for (size_t i = 0; i < ids.size(); ++i) stored[i] = answers[i] ? ids[i] : ~ids[i];
    record_key = hash_of(stored, record_key);
    tokens += std::ssize(ids);
    summary_.answers += std::ranges::count(answers, true);
    summary_.fingerprint = hash_of(stored, summary_.fingerprint);
    while (!is_answer(stored.back())) stored.pop_back();
    is_cut = is_cut || (!is_document && std::ssize(stored) > length + 1);
    require(!is_cut || !options_.keeps_records_whole,
            "it has {} tokens, and the model takes {}. Shorten it or remove it. In --data, "
            "--context cuts longer records into windows",
            stored.size(), length);
    std::ranges::move(windows_of(std::move(stored), length, is_document ? 1 : length / 2, opening_),
                      std::back_inserter(windows));
  }
  summary_.has_prompts = summary_.has_prompts || !is_document;
  summary_.split_records += sequences.size() > 1 ? 1 : 0;
  summary_.cut_records += is_cut ? 1 : 0;
  summary_.tokens += tokens;

  // A conversation's windows overlap, so they stay together. Those of a text, which may be a whole
  // book, are held out one by one.
  std::vector<Piece> pieces;
  for (const std::vector<int32_t>& window : windows) {
    const bool is_question = !is_document && !is_cut && &window == &windows.back();
    const Piece& piece =
        pieces.emplace_back(stored_tokens_, std::ssize(window),
                            is_document ? hash_of(window) : record_key, is_question);
    tokens_.append(std::as_bytes(std::span(window)));
    stored_tokens_ += piece.size;
    add(piece);
    if (is_document) sample.offer({piece}, piece.size);
    for (const int32_t stored : std::span(window).subspan(1)) {
      const int32_t id = is_answer(stored) ? stored : ~stored;
      if (!tokenizer.is_added(id)) continue;
      std::vector<Piece>& places = summary_.added_tokens[id];
      if (places.size() < kPiecesPerAddedToken &&
          (places.empty() || places.back().first != piece.first))
        places.push_back(piece);
    }
  }
  if (!is_document) sample.offer(pieces, tokens);
}

void Dataset::add(const Piece& piece) {
  index_.append(std::as_bytes(std::span(&piece, 1)));
  ++pieces_;
  summary_.longest_piece = std::max(summary_.longest_piece, piece.size - 1);
}

TestSet Dataset::as_test_set(int64_t most_tokens) const {
  if (summary_.records == 0)
    return test_set_of(text_windows(0, std::min(summary_.tokens, most_tokens), options_.length));
  std::vector<Piece> pieces;
  for (int64_t i = 0; i < pieces_ && (i == 0 || most_tokens >= piece(i).size); ++i)
    most_tokens -= pieces.emplace_back(piece(i)).size;
  return test_set_of(std::move(pieces));
}

TestSet Dataset::test_set_of(std::vector<Piece> pieces) const {
  const auto passages_of = [this](std::vector<Piece> chosen) {
    const int64_t count = std::ssize(chosen);
    return Passages{count, [this, chosen = std::move(chosen)](int64_t index) {
                      auto [ids, answers] = read(chosen.at(index));
                      return Passage{std::move(ids), std::move(answers)};
                    }};
  };
  TestSet set = {passages_of(pieces)};
  std::erase_if(pieces, [](const Piece& piece) { return piece.is_question == 0; });
  set.questions = passages_of(std::move(pieces));
  return set;
}

Dataset::Piece Dataset::piece(int64_t index) const {
  require(index >= 0 && index < pieces_, "there is no piece {} among {}", index, pieces_);
  Piece found{};
  index_.read(index * int64_t{sizeof(Piece)}, std::as_writable_bytes(std::span(&found, 1)));
  return found;
}

runtime::ChatTokens Dataset::read(const Piece& piece) const {
  runtime::ChatTokens tokens = {std::vector<int32_t>(piece.size)};
  tokens_.read(piece.first * int64_t{sizeof(int32_t)},
               std::as_writable_bytes(std::span(tokens.ids)));
  for (int32_t& id : tokens.ids) {
    tokens.is_answer.push_back(is_answer(id) && !tokens.is_answer.empty());
    if (!is_answer(id)) id = ~id;
  }
  if (opening_ && summary_.records == 0) tokens.ids.front() = *opening_;
  return tokens;
}

}  // namespace ingot::ptq
