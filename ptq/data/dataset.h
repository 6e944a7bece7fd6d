#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/io/scratch_file.h"
#include "core/progress.h"
#include "ptq/data/encoder.h"
#include "ptq/evaluate.h"

namespace ingot::ptq {

// What a model is judged on.
struct TestSet {
  Passages passages;  // Their answers are scored.
  // Those that end a whole record with a prompt. The last run of scored tokens in each is the
  // answer that a model should write.
  Passages questions;
};

// A file of plain text or of records: checked, tokenized, cut into pieces that a model reads each
// by itself, and split into training and validation. It is read once, and its tokens wait on disk,
// so memory does not grow with the file.
//
// If the tokenizer opens every text with a token, that takes the first place in every window too.
// Models lean on it, and Gemma predicts badly without it.
class Dataset {
 public:
  // A piece has one token more than it has inputs: its last target.
  struct Options {
    int64_t length;  // The inputs in a window of plain text.
    // About this many tokens are held out, but never more than a tenth of the data.
    int64_t held_out_tokens = 0;
    std::filesystem::path scratch_folder = std::filesystem::temp_directory_path();
    // The most inputs in a piece of a record that has a prompt, and of one that is all text. A
    // longer record is cut into windows. 0 takes `length`.
    int64_t longest_record = 0;
    int64_t longest_document = 0;
    // Whether a record with a prompt is refused, where it would be cut.
    bool keeps_records_whole = false;
    int64_t shortest_text = 20;  // In tokens. With fewer, a tenth of it holds no prediction.
    ReadOptions reading;
  };

  // A record, or a window of a longer record or text. It ends with an answer.
  struct Piece {
    int64_t first;  // Its place among the stored tokens.
    int64_t size;
    uint64_t key;  // Copies of a record share it, and so end up on the same side of the split.
    int64_t is_question;  // 1 if it is one of TestSet::questions.
  };

  struct Summary {
    DataFileSummary file;
    int64_t records = 0;        // None in plain text.
    int64_t empty_records = 0;  // Others, which have nothing to learn.
    int64_t split_records = 0;  // Chats in several sequences, as the template rewrites their turns.
    int64_t cut_records = 0;    // Those with a prompt that are too long for one piece.
    int64_t longest_piece = 0;  // In inputs.
    bool has_prompts = false;
    int64_t tokens = 0;
    int64_t answers = 0;  // The tokens that a loss covers, held-out ones included.
    int64_t held_out_tokens = 0;
    std::optional<TaughtChat> chat;  // For LanguageModel::adopt().
    // For each added token of the tokenizer that occurs, the first few pieces that have it.
    std::map<int32_t, std::vector<Piece>> added_tokens;
    // XXH3 of the ids and of which are answers. It does not depend on the options.
    uint64_t fingerprint = 0;
  };

  Dataset(const std::filesystem::path& path, const DataEncoding& encoding, Options options,
          const Progress& progress = {});

  const Summary& summary() const { return summary_; }
  int64_t length() const { return options_.length; }

  // These two read from this object, which must stay where it is for as long as they are used.
  //
  // The end of a plain text; or whole records, which their tokens alone choose. Empty if no record
  // is small enough.
  TestSet held_out() const { return test_set_of(held_out_); }
  // For data that is only scored, or its first `most_tokens`. A plain text gives consecutive
  // windows of `length` tokens.
  TestSet as_test_set(int64_t most_tokens = INT64_MAX) const;

  int64_t pieces() const { return pieces_; }
  Piece piece(int64_t index) const;
  bool is_held_out(const Piece& piece) const { return piece.key < held_out_below_; }
  runtime::ChatTokens read(const Piece& piece) const;

 private:
  class SmallestKeys;

  void cut_plain_text(const std::string& name);
  void add_record(const std::vector<runtime::ChatTokens>& sequences, bool is_document,
                  const runtime::Tokenizer& tokenizer, SmallestKeys& sample);
  void add(const Piece& piece);
  TestSet test_set_of(std::vector<Piece> pieces) const;

  Options options_;
  std::optional<int32_t> opening_;
  ScratchFile tokens_;  // An int32 each: an answer's id, or the complement of any other.
  ScratchFile index_;   // A Piece each.
  int64_t stored_tokens_ = 0;
  int64_t pieces_ = 0;
  uint64_t held_out_below_ = 0;
  std::vector<Piece> held_out_;
  Summary summary_;
};

}  // namespace ingot::ptq
