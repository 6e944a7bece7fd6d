// Data-parallel training, against one process with the same global batch.

#include <unistd.h>

#include "core/cluster/exchange.h"
#include "core/cluster/ranks_testing.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "ptq/quantize_model.h"
#include "ptq/recipe.h"
#include "qat/lora.h"
#include "qat/new_tokens.h"
#include "qat/prepare.h"
#include "qat/record_batches.h"
#include "qat/trainer.h"
#include "runtime/cpu/training_backend.h"
#include "runtime/session.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;

struct Setting {
  std::string name;
  std::string model = "tiny_llama";
  bool distils = false;  // On the teacher's own text.
  std::optional<Trained> from_start;
  bool lora = false;
  bool recompute = false;
  int64_t sequences = 4;
  int64_t accumulate = 1;
  int64_t quantize_after = 0;
  bool on_records = false;  // With a new token.
  bool is_lean = false;
};

std::ostream& operator<<(std::ostream& out, const Setting& setting) { return out << setting.name; }

constexpr int64_t kSteps = 12;

// Softmax ignores what all keys share, so the gradient of GPT-2's key bias is 0 but for rounding.
double noise_in(const std::string& name) {
  return name.find("k_proj.bias") != std::string::npos ? 1e-7 : 0;
}

class Job {
 public:
  Job(const Setting& setting, const std::shared_ptr<Communicator>& ranks)
      : original_(runtime::Model::open("testdata/" + setting.model)),
        teacher_(original_, forward_of(backend_), {.predicts_in_fixed_order = true}),
        model_(prepared(setting)),
        trainer_(model_, batches(setting, ranks), backend_,
                 {.steps = kSteps,
                  .learning_rate = 1e-4f,
                  .teacher = setting.distils ? &teacher_ : nullptr,
                  .accumulate = setting.accumulate,
                  .quantize_after = setting.quantize_after,
                  .ranks = ranks,
                  .has_lean_moments = setting.is_lean}) {}

  LanguageModel& model() { return model_; }
  Trainer& trainer() { return trainer_; }
  Tensor shipped_logits() {
    return runtime::Session(convert(model_, backend_->forward().threads())).feed_all({{1, 2, 3}});
  }

 private:
  LanguageModel prepared(const Setting& setting) {
    const runtime::ModelData start = ptq::quantize_model(
        original_.data(), ptq::plan_of(ptq::parse_recipe("method: 'rtn'"), original_.spec()),
        *backend_);
    LanguageModel model(setting.from_start ? latents_of(start) : original_.data());
    setting.from_start ? prepare(model, start, *setting.from_start)
                       : prepare(model, Scheme::preset("w4a8"));
    if (setting.lora) add_lora(model, 4);
    if (setting.on_records) train_new_tokens(model, {{0}});
    model.recompute_blocks(setting.recompute);
    return model;
  }

  BatchSource batches(const Setting& setting, const std::shared_ptr<Communicator>& ranks) {
    const BatchOptions options = {setting.sequences, 16, 0, ranks};
    if (setting.distils) return teacher_batches(teacher_, options);
    if (setting.on_records) {
      const auto path = ::testing::TempDir() + format("/records of process {}", getpid());
      std::string lines;
      for (int i = 0; i < 20; ++i)
        lines += format(R"({{"prompt": "{}", "completion": "{}"}})"
                        "\n",
                        std::string(1 + i, '?'), i * i);
      write_file(path, lines);
      data_.emplace(path, ptq::DataEncoding{original_.tokenizer(), 300, 0}, Dataset::Options{16});
      return packed_batches(*data_, {setting.sequences, 0, ranks});
    }
    std::vector<int32_t> text(400);
    Random random(1);
    for (int32_t& token : text) token = static_cast<int32_t>(random.below(40));
    return text_batches(text, options);
  }

  std::shared_ptr<TrainingBackend> backend_ = cpu::make_training_backend({1}, DType::kF32);
  runtime::Model original_;
  Teacher teacher_;
  std::optional<Dataset> data_;
  LanguageModel model_;
  Trainer trainer_;
};

class DataParallel : public ::testing::TestWithParam<Setting> {};

TEST_P(DataParallel, TheFirstStepsGradientsAreThoseOfOneProcess) {
  Job lone(GetParam(), alone());
  const float loss = lone.trainer().compute_gradients();
  const NamedVariables expected = lone.model().parameters();
  for (const int count : {1, 2, 3, 4}) {
    on_ranks(count, [&](const auto& ranks) {
      Job job(GetParam(), ranks);
      EXPECT_NEAR(job.trainer().compute_gradients(), loss, 1e-5 * loss);
      for (const auto& [name, parameter] : job.model().parameters()) {
        if (!parameter.needs_gradient()) continue;
        EXPECT_EQ(sum_over(*ranks, parameter.gradient() ? 1 : 0), 1) << name << " has one owner";
        if (!parameter.gradient()) continue;
        EXPECT_TRUE(Near(parameter.gradient(), expected.at(name).gradient(), noise_in(name), 1e-5))
            << name;
      }
    });
  }
}

TEST_P(DataParallel, LossCurvesAgreeAndAllRanksShipOneModel) {
  Job lone(GetParam(), alone());
  std::vector<float> losses(kSteps);
  for (float& loss : losses) loss = lone.trainer().step();
  for (const int count : {2, 4}) {
    on_ranks(count, [&](const auto& ranks) {
      Job job(GetParam(), ranks);
      // A weight's last bit may flip a code, which is much beside a small KL.
      for (const float loss : losses)
        EXPECT_NEAR(job.trainer().step(), loss, (GetParam().distils ? 5e-2 : 1e-3) * loss);
      EXPECT_EQ(job.trainer().tokens_done(), lone.trainer().tokens_done());
      const Tensor own = job.shipped_logits();
      EXPECT_TRUE(Identical(own, *broadcast_weight(*ranks, own, 0, nullptr).dense()));
    });
  }
}

TEST_P(DataParallel, EachMomentLiesInOneRankAndReachesTheFirstForACheckpoint) {
  Job lone(GetParam(), alone());
  lone.trainer().step();
  const AdamW::State& expected = lone.trainer().optimizer_state();
  on_ranks(3, [&](const auto& ranks) {
    Job job(GetParam(), ranks);
    job.trainer().step();
    const size_t own = job.trainer().optimizer_state().moments.size();
    EXPECT_LT(own, expected.moments.size());
    EXPECT_EQ(sum_over(*ranks, own), expected.moments.size());
    int calls = 0;
    job.trainer().with_whole_state(::testing::TempDir(), [&](const AdamW::State& whole) {
      ++calls;
      for (const auto& [name, moment] : expected.moments)
        EXPECT_TRUE(Near(whole.moments.at(name), moment, noise_in(name), 1e-4)) << name;
    });
    EXPECT_EQ(calls, ranks->rank() == 0 ? 1 : 0);
  });
}

TEST(LeanDataParallel, FollowsOneProcessAndGathersItsMoments) {
  const Setting setting = {.accumulate = 2, .is_lean = true};
  Job lone(setting, alone());
  std::vector<float> losses(kSteps);
  for (float& loss : losses) loss = lone.trainer().step();
  on_ranks(3, [&](const auto& ranks) {
    Job job(setting, ranks);
    for (const float loss : losses) EXPECT_NEAR(job.trainer().step(), loss, 2e-3 * loss);
    job.trainer().with_whole_state(::testing::TempDir(), [&](const AdamW::State& whole) {
      for (const auto& [name, moment] : lone.trainer().optimizer_state().moments) {
        EXPECT_EQ(whole.moments.at(name).byte_size(), moment.byte_size()) << name;
        EXPECT_TRUE(!name.ends_with("_squares") || Near(whole.moments.at(name), moment, 0, 0.1))
            << name;
      }
    });
  });
}

INSTANTIATE_TEST_SUITE_P(
    Settings, DataParallel,
    ::testing::Values(Setting{"CrossEntropy"}, Setting{"Gpt2", "tiny_gpt2"},
                      Setting{.name = "Distillation", .distils = true, .from_start = Trained::kAll},
                      Setting{.name = "Scales", .from_start = Trained::kScales},
                      Setting{.name = "Lora", .lora = true},
                      Setting{.name = "Records", .lora = true, .sequences = 3, .on_records = true},
                      Setting{.name = "Recompute", .recompute = true},
                      Setting{.name = "Accumulation", .sequences = 3, .accumulate = 2},
                      Setting{.name = "FewerSequencesThanRanks", .distils = true, .sequences = 2},
                      Setting{.name = "FloatFirst", .quantize_after = 3}),
    ::testing::PrintToStringParamName());

}  // namespace
}  // namespace ingot::qat
