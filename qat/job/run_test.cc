#include "qat/job/run.h"

#include <cfenv>
#include <fstream>

#include "core/io/file.h"
#include "ptq/job/run.h"
#include "qat/job/job_testing.h"
#include "qat/job/open_model.h"
#include "runtime/session.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;
using ::testing::Contains;
using ::testing::HasSubstr;

TEST_F(Jobs, TrainingReturnsWhatItWroteAndPrintsNothing) {
  ::testing::internal::CaptureStderr();
  ::testing::internal::CaptureStdout();
  const Result result = run(request_, job_);
  EXPECT_EQ(::testing::internal::GetCapturedStdout() + ::testing::internal::GetCapturedStderr(),
            "");
  EXPECT_EQ(result.model.value().identity(), open_model(request_.output).identity());
  EXPECT_EQ(result.bytes, std::ssize(read_file(request_.output)));
  EXPECT_EQ(result.state.steps_done(), 5);
  EXPECT_EQ(result.comparison.models.back().key, "qat");
  EXPECT_THAT(recorder_.notes, Contains(HasSubstr("5 steps of 4 x 16 tokens")));
}

TEST_F(Jobs, AnObserverStopsTrainingAndItGoesOnToTheSameBytes) {
  run(request_);
  const std::string unbroken = read_file(request_.output);
  request_.output = folder_ / "resumed.ingot";
  request_.checkpoint = folder_ / "checkpoint";
  recorder_.stopped_task = "training";
  EXPECT_THAT([&] { run(request_, job_); }, FailsWith(ErrorCode::kCancelled, "after step 2"));
  EXPECT_FALSE(std::filesystem::exists(request_.output));
  request_.resume = true;
  run(request_);
  EXPECT_TRUE(read_file(request_.output) == unbroken);
  EXPECT_EQ(open_model(request_.checkpoint.value()).identity(),
            open_model(request_.output).identity());
}

TEST_F(Jobs, AnObserverStopsQuantizing) {
  const ptq::Request request = {
      .model = request_.model, .output = request_.output, .calibration_windows = 2};
  recorder_.stopped_task = "gptq";
  EXPECT_THAT([&] { ptq::run(request, job_); }, FailsWith(ErrorCode::kCancelled, "interrupted"));
  EXPECT_TRUE(std::filesystem::is_empty(folder_));
  EXPECT_EQ(ptq::run(request).method, "gptq");
}

TEST_F(Jobs, AStopWhileTheResultIsWrittenDoesNotLoseIt) {
  recorder_.stopped_task = "writing";
  EXPECT_THAT([&] { run(request_, job_); }, FailsWith(ErrorCode::kCancelled, "is written"));
  EXPECT_TRUE(open_model(request_.output).data().is_quantized());
  recorder_.has_seen_enough = false;
  const ptq::Request request = {
      .model = request_.model, .output = folder_ / "gptq.ingot", .calibration_windows = 2};
  EXPECT_GT(ptq::run(request, job_).bytes, 0);
  EXPECT_TRUE(recorder_.has_seen_enough);
}

TEST_F(Jobs, NothingIsWrittenOnceTheModelHasChanged) {
  request_.model = folder_ / "model";
  const std::filesystem::path weights = folder_ / "model/model.safetensors";
  std::filesystem::create_directory(request_.model);
  for (const auto& entry : std::filesystem::directory_iterator("testdata/tiny_qwen2"))
    write_file(request_.model / entry.path().filename(), read_file(entry));
  recorder_.on_progress = [&](const std::string& /*label*/) {
    std::ofstream(weights, std::ios::in).seekp(-2, std::ios::end) << '\1';
    std::filesystem::last_write_time(weights, {});
  };
  EXPECT_THAT([&] { run(request_, job_); }, FailsWith(ErrorCode::kIo, "changed while"));
  write_file(weights, read_file("testdata/tiny_qwen2/model.safetensors"));
  EXPECT_THAT([&] { ptq::run({.model = request_.model, .output = request_.output}, job_); },
              FailsWith(ErrorCode::kIo, "changed while"));
  EXPECT_FALSE(std::filesystem::exists(request_.output));
}

TEST_F(Jobs, TheHostsRoundingModeChangesNoByte) {
  run(request_, job_);
  const std::string nearest = read_file(request_.output);
  std::fesetround(FE_UPWARD);
  run(request_, job_);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(read_file(request_.output) == nearest);
}

TEST_F(Jobs, WhatGgufCannotHoldIsRefusedBeforeCalibrating) {
  request_.output = folder_ / "m.gguf";
  request_.recipe.scheme = "fp8";
  recorder_.on_progress = [](const std::string& label) { ADD_FAILURE() << "It began " << label; };
  EXPECT_THAT([&] { run(request_, job_); }, ::testing::ThrowsMessage<Error>(HasSubstr("GGUF")));
}

TEST_F(Jobs, EveryFamilyTrainsAndIsCalibrated) {
  request_.eval_tokens = 1024;  // A delta net's KL varies too much from token to token for fewer.
  for (const std::string& name : tiny_models()) {
    request_.model = "testdata/" + name;
    request_.calibration_windows = 8;
    const report::Comparison comparison = run(request_, job_).comparison;
    ASSERT_EQ(comparison.models.size(), 4U) << name;
    EXPECT_LT(comparison.models[2].kl, comparison.models[1].kl)
        << name << ": GPTQ against rounding";
  }
}

TEST_F(Jobs, EveryFamilyLearnsATaskAndShipsIt) {
  std::string records = "prompt,completion\n";
  for (int i = 0; i < 100; ++i)
    records += format("{:02} {}\n", i, i % 2 == 0 ? "tin,grey" : "gold,yellow");
  write_file(request_.data.emplace(folder_ / "task.csv"), records);
  request_.loss = Loss::kCrossEntropy;
  request_.steps = 100;
  request_.context = 32;
  request_.learning_rate = 0.01f;
  for (const std::string& name : tiny_models()) {
    request_.model = "testdata/" + name;
    run(request_, job_);
    const runtime::Model model = open_model(request_.output);
    // Training saw only even numbers before "tin", and odd ones before "gold".
    EXPECT_EQ(runtime::Session(model).generate("07 tin").text, "grey") << name;
    EXPECT_EQ(runtime::Session(model).generate("08 gold").text, "yellow") << name;
  }
}

TEST_F(Jobs, ABadRequestIsRefusedBeforeAnyWork) {
  const auto refuses = [&](const std::function<void(Request&)>& change, const char* cause) {
    Request request = request_;
    change(request);
    EXPECT_THAT([&] { run(request); }, FailsWith(ErrorCode::kInvalidArgument, cause));
  };
  refuses([](Request& request) { request.output.clear(); }, "needs a model and an output");
  refuses([](Request& request) { request.checkpoint_every = 0; }, "--checkpoint-every must be");
  refuses([](Request& request) { request.learning_rate = NAN; }, "not nan");
  refuses([](Request& request) { request.minutes = 1; }, "only one of");
  refuses([](Request& request) { request.resume = true; }, "need --checkpoint");
  refuses([](Request& request) { request.own_text = 0.5; }, "need --data");
  EXPECT_THAT([&] { ptq::run({.model = "a", .output = "b", .calibration_windows = 0}); },
              FailsWith(ErrorCode::kInvalidArgument, "--calib-size"));
  EXPECT_TRUE(std::filesystem::is_empty(folder_));
}

}  // namespace
}  // namespace ingot::qat
