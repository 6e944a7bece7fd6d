#pragma once

// What an encoder trains on, and what it is judged on.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ptq/encoder_task.h"
#include "ptq/job/job.h"
#include "qat/job/request.h"
#include "qat/run.pb.h"

namespace ingot::qat {

struct EncoderData {
  // Without --data it has no examples. The first `trained` are trained on, and the rest held out.
  ptq::ExampleSet set;
  int64_t trained = 0;
  std::optional<ptq::ExampleSet> test;  // From --eval-data, or made up if there is no data either.
  std::string source;                   // Of held_out(), for people.
  int64_t longest = 0;                  // The most tokens of one example.
  double mean_tokens = 0;               // Of one that is trained on.

  std::span<const ptq::Example> training() const { return std::span(set.examples).first(trained); }
  std::span<const ptq::Example> held_out() const {
    return test ? test->examples : std::span(set.examples).subspan(trained);
  }
};

// Reads --data and --eval-data, and notes the fingerprint of the first as take_data() does.
EncoderData read_encoder_data(const Request& request, const ptq::Job& job, Run& run);

// Once the model has its head: reads every example as `reader` does, so that none can fail later,
// and puts them in an order that follows from the seed, with those to hold out last.
void divide(const Request& request, const ptq::Job& job, const ptq::EncoderTask& reader, Run& run,
            EncoderData& data);

}  // namespace ingot::qat
