#pragma once

// What `quantize`, `qat` and `eval` share for an encoder, which reads examples and writes no text.

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "ptq/encoder_task.h"
#include "ptq/job/job.h"
#include "ptq/job/request.h"
#include "ptq/quantize_model.h"

namespace ingot::ptq {

// Each is a flag, after whether it was given. Fails on the first that was.
void refuse_for_encoders(std::initializer_list<std::pair<bool, std::string_view>> flags);

// Holds all of a file's examples, and notes what they are.
ExampleSet read_example_set(const std::string& path, const ReadOptions& options, const Job& job);

// Up to `count` of them, drawn evenly from a file of any size, in a random order.
std::vector<Example> sample_examples(const std::string& path, const ReadOptions& options,
                                     int64_t count, uint64_t seed, const Job& job);

// The task of the set. A note says which of the model's labels any numbers stand for.
EncoderTask task_of(const runtime::Encoder& encoder, int64_t max_tokens, const ExampleSet& set,
                    const Job& job);
// The same, or if the model cannot give the set's targets, one without a goal, and a note.
EncoderTask task_or_texts(const runtime::Encoder& encoder, int64_t max_tokens,
                          const ExampleSet& set, const Job& job);

// Gives `options` about that many tokens to calibrate on, with their types, as the task reads them:
// the first of `examples`, and for `own_share` of the tokens, text that is made up.
void set_encoder_windows(const EncoderTask& task, std::span<const Example> examples, int64_t tokens,
                         double own_share, uint64_t seed, QuantizeOptions& options);

}  // namespace ingot::ptq
