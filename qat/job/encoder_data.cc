#include "qat/job/encoder_data.h"

#include <xxhash.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "ptq/job/encoder_job.h"
#include "ptq/made_up_text.h"
#include "qat/job/data.h"

namespace ingot::qat {
namespace {

// At most one example in this many is held out.
constexpr int64_t kHeldOutOneIn = 10;
// Made-up examples are measured on this many.
constexpr int64_t kSampledExamples = 256;
constexpr uint64_t kHeldOutStream = 3;

uint64_t hash_of(std::string_view text, uint64_t seed) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

uint64_t fingerprint_of(const ptq::ExampleSet& set) {
  uint64_t hash = 0;
  for (const ptq::Example& example : set.examples) {
    for (const std::string& text : example.texts) hash = hash_of(text, hash);
    for (const std::string& target : example.targets) hash = hash_of(target, hash);
  }
  return std::max<uint64_t>(hash, 1);  // 0 stands for no data.
}

// The tokens of each example.
std::vector<int64_t> lengths_of(const ptq::EncoderTask& reader,
                                std::span<const ptq::Example> examples, const std::string& source,
                                const ptq::Job& job) {
  const Progress progress = job.progress("reading examples");
  std::vector<int64_t> lengths;
  int64_t cut = 0;
  for (const ptq::Example& example : examples) {
    progress(std::ssize(lengths), std::ssize(examples));
    ptq::ExampleBatch batch;
    with_subject(format("{}, at '{:.60}'", source, example.texts.front()),
                 [&] { reader.add(example, batch); });
    lengths.push_back(std::ssize(batch.texts.tokens));
    cut += batch.cut_texts;
  }
  if (cut > 0) job.note(format("{} texts of {} are too long, and are cut.", cut, source));
  return lengths;
}

ptq::ExampleSet made_up(const ptq::EncoderTask& reader, int64_t tokens, uint64_t seed) {
  const ptq::MadeUpText writer(reader.encoder().model());
  Random random(seed, kHeldOutStream);
  ptq::ExampleSet set;
  for (ptq::ExampleBatch batch; std::ssize(batch.texts.tokens) < tokens;)
    reader.add(set.examples.emplace_back(writer.example(random)), batch);
  return set;
}

// Examples with one first text stay on one side, since the model would otherwise have seen what it
// is judged on.
int64_t count_trained(std::span<const ptq::Example> examples, std::span<const int64_t> lengths,
                      int64_t held_out_tokens) {
  const int64_t fewest = std::ssize(examples) - std::ssize(examples) / kHeldOutOneIn;
  int64_t trained = std::ssize(examples);
  while (trained > fewest && held_out_tokens > 0) held_out_tokens -= lengths[--trained];
  while (trained < std::ssize(examples) &&
         examples[trained].texts.front() == examples[trained - 1].texts.front())
    ++trained;
  return trained;
}

}  // namespace

EncoderData read_encoder_data(const Request& request, const ptq::Job& job, Run& run) {
  const ptq::ReadOptions options = {run.text_column().empty() ? std::nullopt
                                                              : std::optional(run.text_column())};
  EncoderData data;
  if (request.data) data.set = ptq::read_example_set(*request.data, options, job);
  if (request.eval_data) data.test = ptq::read_example_set(*request.eval_data, options, job);
  take_data(request, job, request.data ? fingerprint_of(data.set) : 0, run);
  run.set_data_records(std::ssize(data.set.examples));
  data.source = request.eval_data.value_or(request.data.value_or("made-up text"));
  return data;
}

void divide(const Request& request, const ptq::Job& job, const ptq::EncoderTask& reader, Run& run,
            EncoderData& data) {
  std::vector<ptq::Example>& examples = data.set.examples;
  const auto in_random_order = [&](std::vector<ptq::Example>& some) {
    std::ranges::stable_sort(some, {}, [&](const ptq::Example& example) {
      return hash_of(example.texts.front(), run.seed());
    });
  };
  in_random_order(examples);
  std::vector<int64_t> lengths = lengths_of(reader, examples, request.data.value_or(""), job);
  data.trained = count_trained(examples, lengths, run.trains_on_all_data() ? 0 : run.eval_tokens());
  if (!run.trains_on_all_data() && run.eval_tokens() > 0 && data.trained == std::ssize(examples) &&
      data.trained >= kHeldOutOneIn) {
    job.note(
        format("Nothing is held out, since too many examples begin with '{:.60}'. If that is no "
               "text, name the one that is with --text-column.",
               examples.back().texts.front()));
  }
  run.set_data_tokens(std::reduce(lengths.begin(), lengths.end()));
  if (examples.empty() || run.own_text() > 0) {
    const ptq::MadeUpText writer(reader.encoder().model());
    Random random(run.seed());
    for (int64_t i = 0; i < kSampledExamples; ++i) {
      ptq::ExampleBatch batch;
      reader.add(writer.example(random), batch);
      lengths.push_back(std::ssize(batch.texts.tokens));
    }
  }
  data.longest = std::ranges::max(lengths);
  data.mean_tokens =
      std::reduce(lengths.begin(), lengths.end(), 0.0) / static_cast<double>(lengths.size());
  if (data.test) {
    in_random_order(data.test->examples);
    data.longest = std::max(
        data.longest, std::ranges::max(lengths_of(reader, data.test->examples, data.source, job)));
  } else if (examples.empty()) {
    data.test = made_up(reader, run.eval_tokens(), run.seed());
  }
}

}  // namespace ingot::qat
