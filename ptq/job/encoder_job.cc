#include "ptq/job/encoder_job.h"

#include <algorithm>
#include <vector>

#include "core/io/limits.h"
#include "core/random.h"
#include "ptq/job/data_files.h"
#include "ptq/made_up_text.h"

namespace ingot::ptq {
namespace {

// Of the texts and targets that are held in memory, with 200 for each example's lists.
constexpr int64_t kMostExampleBytes = 2'000'000'000;
constexpr int64_t kBytesOfLists = 200;

void describe(const std::string& path, const ExampleLayout& layout, int64_t count, const Job& job) {
  std::string fields;
  for (const std::string& name : layout.text_fields)
    fields += format("{}'{:.60}'", fields.empty() ? "" : ", ", name);
  if (!layout.target_field.empty()) fields += format(" with '{:.60}'", layout.target_field);
  job.note(format("{} ({}) has {} examples, {}.", path, layout.file.kind, count,
                  fields.empty() ? "one on each line" : "of " + fields));
  note_unused_fields(layout.file, job);
}

// transformers' lists have a 0 or a 1 for every label. They become the places of their ones.
void resolve_flags(ExampleSet& set) {
  const size_t width = set.examples.front().targets.size();
  const bool has_flags =
      width > 1 && std::ranges::all_of(set.examples, [&](const Example& example) {
        return std::cmp_equal(std::ranges::count(example.targets, "0") +
                                  std::ranges::count(example.targets, "1"),
                              width) &&
               example.targets.size() == width;
      });
  for (Example& example : set.examples) {
    std::vector<std::string> listed = std::exchange(example.targets, {});
    for (size_t i = 0; i < listed.size(); ++i) {
      if (!has_flags || listed[i] == "1")
        example.targets.push_back(has_flags ? std::to_string(i) : listed[i]);
    }
    std::ranges::sort(listed);
    require(has_flags || std::ranges::adjacent_find(listed) == listed.end(),
            "'{:.60}' has a label twice. Lists of 0 and 1 for every label must all have one length",
            example.texts.front());
  }
}

Windows divided(const std::vector<int32_t>& values, const std::vector<int64_t>& lengths) {
  Windows windows;
  for (auto first = values.begin(); const int64_t length : lengths) {
    windows.emplace_back(first, first + length);
    first += length;
  }
  return windows;
}

}  // namespace

void refuse_for_encoders(std::initializer_list<std::pair<bool, std::string_view>> flags) {
  for (const auto& [is_given, flag] : flags) {
    if (is_given) fail(ErrorCode::kUnsupported, "{} is not supported for an encoder", flag);
  }
}

ExampleSet read_example_set(const std::string& path, const ReadOptions& options, const Job& job) {
  ExampleSet set;
  uint64_t bytes = 0;
  const auto take = [&](Example&& example) {
    bytes += kBytesOfLists + sizeof(std::string) * example.targets.size();
    for (const std::string& text : example.texts) bytes += text.size();
    limits::check(bytes, kMostExampleBytes, "bytes of examples");
    set.examples.push_back(std::move(example));
  };
  set.layout = read_examples(path, options, take, job.progress("reading data"));
  if (set.layout.targets == ExampleLayout::Targets::kLabels)
    with_subject(path, [&] { resolve_flags(set); });
  describe(path, set.layout, std::ssize(set.examples), job);
  return set;
}

std::vector<Example> sample_examples(const std::string& path, const ReadOptions& options,
                                     int64_t count, uint64_t seed, const Job& job) {
  std::vector<Example> sample;
  Random random(seed);
  int64_t offered = 0;
  const auto take = [&](Example&& example) {
    const int64_t place = random.below(++offered);
    if (offered <= count) {
      sample.push_back(std::move(example));
    } else if (place < count) {
      sample[place] = std::move(example);
    }
  };
  const ExampleLayout layout = read_examples(path, options, take, job.progress("reading data"));
  describe(path, layout, offered, job);
  random.shuffle(sample);
  return sample;
}

EncoderTask task_of(const runtime::Encoder& encoder, int64_t max_tokens, const ExampleSet& set,
                    const Job& job) {
  EncoderTask task(encoder, max_tokens, set);
  std::string numbered;
  for (const auto& [label, index] : task.label_indices()) {
    if (const std::string& own = encoder.spec().labels[index]; number_in(label) && label != own)
      numbered += format("{}{} is {}", numbered.empty() ? "" : ", ", label, own);
  }
  if (!numbered.empty())
    job.note(format("The data's numbers count the model's labels: {:.400}.", numbered));
  return task;
}

EncoderTask task_or_texts(const runtime::Encoder& encoder, int64_t max_tokens,
                          const ExampleSet& set, const Job& job) {
  try {
    return task_of(encoder, max_tokens, set, job);
  } catch (const Error& error) {
    job.note(format("Only the texts are used: {}.", error.what()));
    return {encoder, max_tokens};
  }
}

void set_encoder_windows(const EncoderTask& task, std::span<const Example> examples, int64_t tokens,
                         double own_share, uint64_t seed, QuantizeOptions& options) {
  ExampleBatch batch;
  const std::vector<int32_t>& all = batch.texts.tokens;
  const auto own = static_cast<int64_t>(static_cast<double>(tokens) * own_share);
  for (size_t i = 0; i < examples.size() && std::ssize(all) < tokens - own; ++i)
    task.add(examples[i], batch);
  if (own > 0) {
    const MadeUpText writer(task.encoder().model());
    Random random(seed, /*stream=*/1);
    for (const int64_t end = std::ssize(all) + own; std::ssize(all) < end;)
      task.add(writer.example(random), batch);
  }
  options.windows = divided(all, batch.texts.lengths);
  options.token_types = divided(batch.texts.types, batch.texts.lengths);
}

}  // namespace ingot::ptq
