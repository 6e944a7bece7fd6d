// How qat::run() chooses its stages, fits them into memory, and goes on with them.

#include <set>

#include "core/io/file.h"
#include "qat/checkpoint.h"
#include "qat/job/job_testing.h"
#include "qat/job/open_model.h"
#include "runtime/model/origin.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;
using ::testing::Contains;
using ::testing::HasSubstr;

class Stages : public Jobs {
 protected:
  Stages() {
    request_.steps = request_.context = std::nullopt;
    request_.eval_tokens = 1024;
  }

  uint64_t converted() { return open_model(request_.checkpoint.value_or("")).identity(); }
  uint64_t output() { return open_model(request_.output).identity(); }
};

TEST_F(Stages, WithEnoughBitsAllTheTimeGoesToBlocksAndItSaysSo) {
  const Result result = run(request_, job_);
  EXPECT_EQ(result.state.run().steps(), 0);
  EXPECT_EQ(result.state.blocks_done(), 2);
  EXPECT_THAT(recorder_.notes, Contains(HasSubstr("No steps follow")));
  ASSERT_EQ(result.comparison.models.size(), 3U);
  EXPECT_LT(result.comparison.models[2].kl, 0.8 * result.comparison.models[1].kl);
  EXPECT_EQ(runtime::origin_of(open_model(request_.output).data().info)["calibration_tokens"],
            result.state.block_tokens());
}

TEST_F(Stages, WatchingARunChangesNoByte) {
  request_.calibration_windows = 8;
  run(request_, job_);
  const std::string unwatched = read_file(request_.output);
  request_.log = folder_ / "log";
  request_.report = folder_ / "report";
  request_.checkpoint = folder_ / "checkpoint";
  request_.eval_every = request_.checkpoint_every = 1;
  run(request_, job_);
  EXPECT_TRUE(read_file(request_.output) == unwatched);
  EXPECT_THAT(read_file(folder_ / "log"), HasSubstr(R"("step":0)"));
}

TEST_F(Stages, StepsCanFollowBlocksWithCalibratedActivations) {
  write_file(request_.recipe.file.emplace(folder_ / "recipe"), "preset: 'fp4' method: 'gptq'");
  request_.calibration_windows = 4;
  request_.checkpoint = folder_ / "checkpoint";
  run(request_, job_);
  request_.resume = true;
  request_.steps = 1;
  EXPECT_EQ(run(request_, job_).comparison.models.size(), 4U);
}

TEST_F(Stages, WithFewBitsStepsOnTheScalesFollow) {
  request_.recipe.bits = 3;
  const Result result = run(request_, job_);
  EXPECT_EQ(result.state.run().train(), "scales");
  EXPECT_GT(result.state.steps_done(), 0);
  ASSERT_EQ(result.comparison.models.size(), 4U);
  EXPECT_EQ(result.comparison.models[2].label, "blocks");
  EXPECT_LT(result.comparison.models[3].kl, result.comparison.models[2].kl);
}

TEST_F(Stages, AfterMuchTextStepsFollowAtAnySize) {
  request_.calibration_windows = 513;
  const Result result = run(request_, job_);
  EXPECT_EQ(result.state.run().train(), "scales");
  EXPECT_GT(result.state.steps_done(), 0);
}

TEST_F(Stages, TextThatIsWrittenInPartsHasNoWindowTwice) {
  request_.calibration_windows = 80;
  request_.checkpoint = folder_ / "checkpoint";
  recorder_.stopped_task = "distilling blocks";
  recorder_.enough = 1;
  EXPECT_THAT([&] { run(request_, job_); }, FailsWith(ErrorCode::kCancelled, "after block 1"));
  const ptq::Windows text =
      std::get<BlockCheckpoint>(read_any_checkpoint(folder_ / "checkpoint")).windows;
  EXPECT_EQ(text.size(), 80U);
  EXPECT_EQ(std::set(text.begin(), text.end()).size(), 80U);
}

TEST_F(Stages, ANamedMethodIsTheStartAndStepsFollowIt) {
  request_.recipe.method = "gptq";
  const qat::Run settings = run(request_, job_).state.run();
  EXPECT_FALSE(settings.distils_blocks());
  EXPECT_EQ(settings.steps(), kDefaultSteps);
}

TEST_F(Stages, ARunThatIsStoppedAmongTheBlocksGoesOnToTheSameBytes) {
  request_.calibration_windows = 16;
  for (const double bits : {3.0, 4.0}) {
    request_.recipe.bits = bits;
    request_.resume = false;
    request_.checkpoint.reset();
    run(request_, job_);
    const std::string unbroken = read_file(request_.output);
    request_.checkpoint = folder_ / format("checkpoint{}", bits);
    Recorder stopper;
    stopper.stopped_task = "distilling blocks";
    stopper.enough = 1;
    ptq::Job stopped({.cpu = {.threads = 2}}, &stopper);
    EXPECT_THAT([&] { run(request_, stopped); },
                FailsWith(ErrorCode::kCancelled, "after block 1 of 2; add --resume"));
    request_.resume = true;
    for (int again = 0; again < 2; ++again) {
      std::filesystem::remove(request_.output);
      run(request_, job_);
      EXPECT_TRUE(read_file(request_.output) == unbroken) << bits;
      EXPECT_EQ(converted(), output());
    }
  }
}

TEST_F(Stages, StepsCanBeAddedToAFinishedRunOfBlocks) {
  request_.calibration_windows = 8;
  request_.checkpoint = folder_ / "checkpoint";
  run(request_, job_);
  request_.resume = true;
  request_.minutes = 0.001;
  EXPECT_GE(run(request_, job_).state.steps_done(), 1);
  request_.minutes.reset();
  request_.steps = read_checkpoint(request_.checkpoint.value()).optimizer.steps + 2;
  EXPECT_EQ(run(request_, job_).state.steps_done(), request_.steps);
  EXPECT_EQ(converted(), output());
}

TEST_F(Stages, ACheckpointWhoseTextDoesNotFitTheModelIsRefused) {
  request_.calibration_windows = 8;
  const std::filesystem::path folder = request_.checkpoint.emplace(folder_ / "checkpoint");
  run(request_, job_);
  BlockCheckpoint saved = std::get<BlockCheckpoint>(read_any_checkpoint(folder));
  for (const ptq::Windows& text : {ptq::Windows{{1, 300}}, {{-1}}, {{}}, {std::vector(999, 1)}}) {
    saved.windows = text;
    write_checkpoint(folder, saved);
    EXPECT_THAT([&] { read_any_checkpoint(folder); }, FailsWith(ErrorCode::kCorrupt, "its text"));
  }
}

// From the middle of their steps, weights at the default rates would not learn at all.
TEST_F(Stages, FineTuningToASizeLearnsFromItsFirstSteps) {
  request_.steps = 10;
  request_.recipe.bits = 3;
  request_.loss = Loss::kCrossEntropy;
  request_.scale_learning_rate = 1e-9f;
  write_file(request_.data.emplace(folder_ / "data.txt"), std::string(4000, 'a'));
  for (const Train train : {Train::kAll, Train::kLora}) {
    request_.train = train;
    const TrainerState state = run(request_, job_).state;
    EXPECT_EQ(state.run().code_learning_rate(), 0);
    EXPECT_LT(state.history().rbegin()->validation_loss(),
              state.history().begin()->validation_loss() - 0.05);
  }
}

TEST_F(Stages, StepsThatHarmTheStartDoNotShip) {
  request_.steps = 4;
  request_.calibration_windows = 16;
  request_.scale_learning_rate = 0.03f;
  request_.checkpoint = folder_ / "checkpoint";
  const Result result = run(request_, job_);
  const auto& history = result.state.history();
  EXPECT_GT(history.rbegin()->validation_loss(), history.begin()->validation_loss());
  EXPECT_THAT(result.comparison.verdict(), HasSubstr("the output is that start"));
  EXPECT_EQ(result.comparison.models[3].kl, result.comparison.models[2].kl);
  EXPECT_EQ(converted(), output());
}

TEST_F(Stages, ALeanRunGoesOnToTheSameBytesAndWithNoOtherOptimizer) {
  request_.steps = 5;
  request_.accumulate = 2;
  request_.loss = Loss::kCrossEntropy;
  request_.optimizer = Optimizer::kLean;
  run(request_, job_);
  const std::string unbroken = read_file(request_.output);
  request_.checkpoint = folder_ / "checkpoint";
  recorder_.stopped_task = "training";
  EXPECT_THAT([&] { run(request_, job_); }, FailsWith(ErrorCode::kCancelled, "after step 2"));
  request_.resume = true;
  request_.optimizer = Optimizer::kAdamW;
  EXPECT_THAT([&] { run(request_); },
              FailsWith(ErrorCode::kInvalidArgument, "checkpoint has lean"));
  request_.optimizer.reset();
  run(request_);
  EXPECT_TRUE(read_file(request_.output) == unbroken);
}

TEST_F(Stages, StepsThatDoNotFitFirstRecomputeWhichChangesNoByte) {
  request_.steps = 1;
  request_.batch = 16;
  request_.loss = Loss::kCrossEntropy;
  const int64_t plain = run(request_, job_).estimated_memory_bytes;
  const std::string expected = read_file(request_.output);
  request_.memory_budget_mib = (plain >> 20) - 1;
  EXPECT_FALSE(run(request_, job_).state.run().has_lean_moments());
  EXPECT_THAT(recorder_.notes, Contains(HasSubstr("the run takes --recompute.")));
  EXPECT_TRUE(read_file(request_.output) == expected);
}

TEST_F(Stages, TheTextOfTheBlocksShrinksToFitIntoMemory) {
  request_.minutes = 60;
  request_.memory_budget_mib = 80;
  const Result result = run(request_, job_);
  EXPECT_THAT(recorder_.notes,
              Contains(HasSubstr("To fit into memory, the run takes --calib-size")));
  EXPECT_LE(result.estimated_memory_bytes, 80 << 20);
  EXPECT_EQ(result.state.run().steps(), 0);
}

}  // namespace
}  // namespace ingot::qat
