#pragma once

// From a user's file to an encoder's examples: texts or pairs, perhaps with what to give for them.
// docs/encoder_training.md lists the layouts.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "ptq/data/reader.h"

namespace ingot::ptq {

struct Example {
  // A text, a pair, or an anchor with a positive and a negative. None is blank.
  std::vector<std::string> texts;
  // One label or score as it is spelled, any number of labels, or a tag for each word.
  std::vector<std::string> targets;
  std::vector<size_t>
      word_starts;  // With tags: the byte of the one text at which each word begins.

  bool operator==(const Example&) const = default;
};

// What every example of a file has. The first record decides.
struct ExampleLayout {
  enum class Targets : uint8_t { kNone, kLabel, kLabels, kScore, kTags };

  std::vector<std::string> text_fields;  // Empty for a plain text, which has one on each line.
  std::string target_field;
  Targets targets = Targets::kNone;
  DataFileSummary file;

  size_t texts() const { return text_fields.empty() ? 1 : text_fields.size(); }
};

// It holds one example at a time. An Error from `take` gets the file and the line in front.
// Labels that are numbers with fractions make the layout one of scores.
ExampleLayout read_examples(const std::filesystem::path& path, const ReadOptions& options,
                            const std::function<void(Example&& example)>& take,
                            const Progress& progress = {});

// The finite number that a target spells, if it is one.
std::optional<double> number_in(std::string_view target);

}  // namespace ingot::ptq
