#pragma once

// A check that every back end has to pass.

#include <algorithm>
#include <memory>
#include <vector>

#include "core/tensor_testing.h"
#include "core/testing.h"
#include "qat/prepare.h"
#include "qat/record_batches.h"
#include "qat/trainer.h"

namespace ingot::qat {

// Of unlike lengths, one of them past a tile of attention. The last third of each is scored.
inline std::vector<ptq::Passage> sample_records() {
  std::vector<ptq::Passage> records;
  for (const int32_t length : {9, 2, 60, 17}) {
    ptq::Passage& record = records.emplace_back();
    for (int32_t i = 0; i < length; ++i) {
      record.tokens.push_back((length + 37 * i * i) % 299);
      record.is_scored.push_back(i >= std::max(1, 2 * length / 3));
    }
  }
  return records;
}

// One step on all the records in one pass, and on each in a pass of its own, with both losses.
// `tolerance` is a share of the loss, and of each parameter's largest gradient.
inline void expect_records_apart(const runtime::Model& original,
                                 const std::shared_ptr<TrainingBackend>& backend, float tolerance) {
  const std::vector<ptq::Passage> records = sample_records();
  Teacher teacher(original, forward_of(backend), {.predicts_in_fixed_order = true});
  for (Teacher* distilled_from : {static_cast<Teacher*>(nullptr), &teacher}) {
    LanguageModel together(original.data());
    LanguageModel apart(original.data());
    for (LanguageModel* model : {&together, &apart}) prepare(*model, Scheme::preset("w4a8"));
    Trainer::Options options = {.steps = 1, .learning_rate = 1e-3f, .teacher = distilled_from};
    Trainer in_one_pass(together, [&](int64_t) { return batch_of(records); }, backend, options);
    options.accumulate = std::ssize(records);
    Trainer one_by_one(
        apart, [&](int64_t i) { return batch_of({&records.at(i), 1}); }, backend, options);
    const float loss = one_by_one.compute_gradients();
    EXPECT_NEAR(in_one_pass.compute_gradients(), loss, tolerance * loss);
    for (const auto& [name, parameter] : apart.parameters()) {
      // A bias of the keys moves all of a query's scores alike, so its gradient is only rounding.
      if (name.ends_with("k_proj.bias")) continue;
      const Tensor expected = parameter.gradient().on_host();
      EXPECT_GT(largest_magnitude(expected.values()), 0) << name;
      EXPECT_TRUE(ingot::testing::Near(together.parameters().at(name).gradient().on_host(),
                                       expected, 0, tolerance))
          << name;
    }
  }
}

}  // namespace ingot::qat
