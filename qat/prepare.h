#pragma once

// The two ends of quantization-aware training.

#include "core/quant/scheme.h"
#include "core/thread_pool.h"
#include "qat/language_model.h"
#include "runtime/model.h"

namespace ingot::qat {

// Replaces every Linear and Embedding with its fake-quant form, over the same parameters.
void prepare(LanguageModel& model, const Scheme& scheme);

// The model to ship. It takes the very packed weights that the prepared model computes with, and
// so gives the same logits, bit for bit. Further training leaves it unchanged.
runtime::Model convert(LanguageModel& model, ThreadPool& threads);

}  // namespace ingot::qat
