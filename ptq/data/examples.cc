#include "ptq/data/examples.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "core/io/limits.h"
#include "ptq/data/field_reader.h"
#include "ptq/data/fields.h"

namespace ingot::ptq {
namespace {

using Targets = ExampleLayout::Targets;

constexpr FieldNames kSingles = {"text", "sentence", "review", "comment", "content", "message"};
constexpr FieldNames kFirsts = {"sentence1", "sentence_a", "text1", "text_a",  "premise",
                                "question1", "anchor",     "query", "question"};
constexpr FieldNames kSeconds = {"sentence2",  "sentence_b", "text2",    "text_b",
                                 "hypothesis", "question2",  "positive", "pos",
                                 "document",   "passage",    "answer",   "context"};
constexpr FieldNames kNegatives = {"negative", "neg", "hard_negative"};
constexpr FieldNames kWords = {"tokens", "words"};
constexpr FieldNames kTags = {"ner_tags", "tags", "labels"};
// A name says more than its number does.
constexpr FieldNames kLabels = {"label_text", "label_name", "label", "labels"};
constexpr FieldNames kScores = {"score", "similarity", "similarity_score", "relevance"};
// These are as often metadata, so they count only for a single text that has none of those.
constexpr FieldNames kOtherLabels = {"class", "category", "intent", "sentiment", "target"};
constexpr std::string_view kSpaces = " \t\r\n";

bool is_example_field(std::string_view name) {
  return std::ranges::any_of(std::array{kSingles, kFirsts, kSeconds, kWords, kLabels, kScores},
                             [&](FieldNames names) { return is_named(name, names); });
}

bool is_blank(std::string_view text) { return text.find_first_not_of(kSpaces) == text.npos; }

// The name of the first of these that the record has, even as a null. Empty if it has none.
std::string field_among(const Fields& fields, FieldNames names) {
  for (const std::string_view name : names) {
    if (const std::string_view found = fields.name_of({name}); !found.empty())
      return std::string(found);
  }
  return {};
}

// A table's cell holds a list as JSON. Any other text with brackets is a name.
bool holds_list(const Field& field) {
  return field.value.is_array() ||
         (field.value.is_string() && field.text().starts_with('[') && field.text().ends_with(']'));
}

std::vector<std::string> text_fields_of(const Fields& fields, const ReadOptions& options) {
  if (options.text_column) return {*options.text_column};
  const std::string first = field_among(fields, kFirsts);
  const std::string single = field_among(fields, kSingles);
  if (first.empty()) {
    require(!single.empty(),
            "a record needs 'text', or a pair such as 'sentence1' and 'sentence2' or 'query' and "
            "'positive'; this has {}. Rename them, or name the one that holds the text with "
            "--text-column. A table's first row must hold the names",
            fields.quoted_names());
    const std::string paired = field_among(fields, {"text_pair"});
    return paired.empty() ? std::vector{single} : std::vector{single, paired};
  }
  std::string second = field_among(fields, kSeconds);
  if (second.empty()) second = single;
  if (second.empty()) return {first};
  const std::string negative = field_among(fields, kNegatives);
  return negative.empty() ? std::vector{first, second} : std::vector{first, second, negative};
}

ExampleLayout layout_of(Fields& fields, const ReadOptions& options) {
  if (const Field* words = fields.find(kWords);
      !options.text_column && words != nullptr && holds_list(*words)) {
    const std::string tags = field_among(fields, kTags);
    if (!tags.empty()) return {{std::string(words->name)}, tags, Targets::kTags};
  }
  ExampleLayout layout = {text_fields_of(fields, options)};
  if (layout.texts() == 3) return layout;
  for (const auto& [names, targets] :
       {std::pair(kLabels, Targets::kLabel),
        {layout.texts() == 1 ? kOtherLabels : FieldNames(), Targets::kLabel},
        {kScores, Targets::kScore}}) {
    const std::string name = field_among(fields, names);
    if (name.empty() || is_named(name, {layout.text_fields.front()})) continue;
    const Field* field = fields.find({name});
    layout.target_field = name;
    layout.targets = targets == Targets::kLabel && field != nullptr && holds_list(*field)
                         ? Targets::kLabels
                         : targets;
    break;
  }
  return layout;
}

// One spelling for what programs write in several ways: 1 and 1.0, or true and TRUE.
std::string target_in(const Field& field) {
  std::string text = field.value.is_boolean() ? print_record_json(field.value) : field.text();
  require(!is_blank(text), "'{}' is blank", field.name);
  text.erase(text.find_last_not_of(kSpaces) + 1);
  text.erase(0, text.find_first_not_of(kSpaces));
  limits::check(text.size(), limits::kNameBytes, "bytes in a label");
  for (const char* word : {"true", "false"}) {
    if (is_named(text, {word})) return word;
  }
  require(text.find(',') == text.npos || text.find_first_not_of("0123456789,-") != text.npos,
          "'{}' is {:.40}, which may be a number or a list; write 1.5 with a point, or [1, 5] in "
          "brackets",
          field.name, text);
  const std::optional<double> number = number_in(text);
  return number && text.find('.') != text.npos ? format("{}", *number) : text;
}

std::vector<std::string> targets_in(const Field& field) {
  std::vector<std::string> targets;
  for (RecordJson& item : field.list()) targets.push_back(target_in({field.name, item}));
  return targets;
}

Example tagged_words(const Field& words, const Field& tags) {
  Example example = {{""}, targets_in(tags)};
  // Data sets and models number the same tags in different orders.
  for (const std::string& tag : example.targets)
    require(!number_in(tag),
            "'{}' has the number {}; write each tag by its name, such as B-PER or O", tags.name,
            tag);
  std::string& text = example.texts.front();
  for (RecordJson& item : words.list()) {
    if (!text.empty()) text += ' ';
    example.word_starts.push_back(text.size());
    text += Field{words.name, item}.text();
  }
  require(example.word_starts.size() == example.targets.size(), "it has {} '{}' and {} '{}'",
          example.word_starts.size(), words.name, example.targets.size(), tags.name);
  return example;
}

// It has no texts if the record is as good as empty.
Example example_in(Fields& fields, const ExampleLayout& layout) {
  if (layout.targets == Targets::kTags) {
    Example example = tagged_words(fields.take_required({layout.text_fields.front()}),
                                   fields.take_required({layout.target_field}));
    return is_blank(example.texts.front()) ? Example() : example;
  }
  if (layout.texts() == 1 && layout.targets == Targets::kNone &&
      !fields.name_of({layout.text_fields.front()}).empty()) {
    const Field* only = fields.take({layout.text_fields.front()});
    if (only == nullptr || is_blank(only->text())) return {};
  }
  Example example;
  for (const std::string& name : layout.text_fields)
    require(!is_blank(example.texts.emplace_back(fields.take_required({name}).text())),
            "'{}' is blank", name);
  if (layout.targets == Targets::kNone) return example;
  const Field& field = fields.take_required({layout.target_field});
  if (layout.targets == Targets::kLabels) {
    example.targets = targets_in(field);
    return example;
  }
  require(!holds_list(field), "'{}' is a list, unlike in the first record", field.name);
  example.targets = {target_in(field)};
  require(layout.targets != Targets::kScore || number_in(example.targets.front()),
          "'{}' is '{:.40}', which is not a number", field.name, example.targets.front());
  return example;
}

// Cuts a plain text into its lines.
class LineReader {
 public:
  explicit LineReader(const std::function<void(Example&&)>& take) : take_(take) {}

  void read(std::string_view block) {
    for (size_t end = 0; (end = block.find_first_of("\r\n")) != block.npos;
         block.remove_prefix(end + 1)) {
      line_ += block.substr(0, end);
      end_line();
    }
    line_ += block;
    limits::check(line_.size(), limits::kRecordBytes, "bytes in a line");
  }
  void end_line() {
    if (std::string text = std::exchange(line_, {}); !is_blank(text)) take_({{std::move(text)}});
  }

 private:
  const std::function<void(Example&&)>& take_;
  std::string line_;
};

}  // namespace

std::optional<double> number_in(std::string_view target) {
  if (target.starts_with('+')) target.remove_prefix(1);
  double number = 0;
  const auto [stop, error] = std::from_chars(target.data(), target.data() + target.size(), number);
  return error == std::errc() && stop == target.data() + target.size() &&
                 std::isfinite(static_cast<float>(number))
             ? std::optional(number)
             : std::nullopt;
}

ExampleLayout read_examples(const std::filesystem::path& path, const ReadOptions& options,
                            const std::function<void(Example&& example)>& take,
                            const Progress& progress) {
  ExampleLayout layout;
  bool has_only_numbers = true;
  bool has_fractions = false;
  const auto take_fields = [&](Fields& fields, bool /*is_table*/) {
    if (layout.text_fields.empty()) layout = layout_of(fields, options);
    // A target that only later records have would be dropped without a word.
    if (layout.targets == Targets::kNone && layout.texts() < 3) {
      for (const FieldNames names : {kLabels, kScores}) {
        const Field* late = fields.find(names);
        require(late == nullptr || is_named(late->name, {layout.text_fields.front()}),
                "it has '{}', which the first record lacks", late == nullptr ? "" : late->name);
      }
    }
    Example example = example_in(fields, layout);
    if (example.texts.empty()) return false;
    if (layout.targets == Targets::kLabel) {
      const std::optional<double> number = number_in(example.targets.front());
      has_only_numbers = has_only_numbers && number;
      has_fractions = has_fractions || (number && *number != std::floor(*number));
    }
    take(std::move(example));
    return true;
  };
  LineReader lines(take);
  const DataFileSummary file =
      read_fields(path, options,
                  {.text = [&](std::string_view block) { lines.read(block); },
                   .record = take_fields,
                   .is_known = is_example_field},
                  progress);
  lines.end_line();
  layout.file = file;
  if (has_only_numbers && has_fractions) layout.targets = Targets::kScore;
  return layout;
}

}  // namespace ingot::ptq
