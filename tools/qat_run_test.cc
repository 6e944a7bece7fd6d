// How a run of `qat` is planned, watched and rescued.

#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

class QatRun : public Command {
 protected:
  // The checkpoint is the folder "run".
  void kill_after_a_checkpoint(const Arguments& command, std::chrono::milliseconds later) {
    const pid_t child =
        start(command + Arguments{"--checkpoint", "run", "--checkpoint-every", "1"});
    for (int i = 0; i < 60000 && !fs::exists(work_ / "run/checkpoint.safetensors"); ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::this_thread::sleep_for(later);
    kill(child, SIGKILL);
    EXPECT_EQ(finish(child).status, -1);
  }
};

TEST_F(QatRun, BlocksAndLeanStepsThatAreKilledResumeToTheSameBytes) {
  for (const Arguments& flags :
       {Arguments{"--bits", "3", "--calib-size", "64"},
        Arguments{"--steps", "150", "--optimizer", "lean", "--loss", "ce"}}) {
    const Arguments command = qat_ + flags + Arguments{"--data", "data.txt", "--threads", "2"};
    json(command);
    const std::string unbroken = contents("out.ingot");
    fs::remove(work_ / "out.ingot");
    fs::remove_all(work_ / "run");
    kill_after_a_checkpoint(command, std::chrono::milliseconds(0));
    json(command + Arguments{"--checkpoint", "run", "--resume"});
    EXPECT_TRUE(contents("out.ingot") == unbroken) << flags.front();
  }
}

TEST_F(QatRun, OneThatIsKilledResumesToTheSameBytesAndTheSameLog) {
  const Arguments command =
      qat_ + Arguments{"--steps",      "150",   "--threads",   "2",          "--data",
                       "data.txt",     "--log", "log.jsonl",   "--own-text", "0.5",
                       "--accumulate", "2",     "--precision", "f32"};
  json(command);
  const std::string unbroken = contents("out.ingot");
  const std::vector<Json> unbroken_log = log_lines();
  fs::remove(work_ / "out.ingot");

  kill_after_a_checkpoint(command, std::chrono::milliseconds(50));
  json(qat_ + Arguments{"--data", "data.txt", "--log", "log.jsonl", "--threads", "2",
                        "--checkpoint", "run", "--resume"});
  EXPECT_TRUE(contents("out.ingot") == unbroken);
  const std::vector<Json> log = log_lines();
  ASSERT_EQ(log.size(), 151U);
  for (size_t step = 1; step < log.size(); ++step)
    EXPECT_EQ(log[step]["loss"], unbroken_log[step]["loss"]) << step;
}

TEST_F(QatRun, TheLogAndTheReportFollowEachStep) {
  const Json result =
      json(qat_ + Arguments{"--steps", "6", "--eval-every", "4", "--log", "log.jsonl", "--report",
                            "run.html", "--method", "gptq"});
  const std::vector<Json> log = log_lines();
  ASSERT_EQ(log.size(), 7U);
  for (int step = 0; step <= 6; ++step) {
    EXPECT_EQ(log[step]["step"], step);
    EXPECT_EQ(log[step]["tokens"], step * 4 * 16);
    EXPECT_EQ(log[step].contains("gradient_norm"), step > 0);
    EXPECT_EQ(log[step].contains("validation_loss"), step % 4 == 0 || step == 6);
  }
  EXPECT_EQ(log[6]["loss"], result["final_loss"]);
  const double start = result["comparison"]["start"]["kl"];
  EXPECT_NEAR(log[0]["validation_loss"].get<double>(), start, 0.2 * start);
  for (const char* part : {"plain rounding", "gptq", "than its start", "Validation", "<svg"})
    EXPECT_THAT(contents("run.html"), HasSubstr(part));
  expect_refusal(qat_ + Arguments{"--data", "data.txt", "--log", "data.txt"}, 1, "data.txt");
  EXPECT_EQ(contents("data.txt"), text_);
}

TEST_F(QatRun, TheReportKeepsAUsersTextAsText) {
  write_file(work_ / "<b>.txt", text_);
  json(qat_ + Arguments{"--steps", "1", "--data", "<b>.txt", "--report", "run.html"});
  EXPECT_THAT(contents("run.html"), HasSubstr("&lt;b&gt;.txt"));
  EXPECT_THAT(contents("run.html"), Not(HasSubstr("<b>.txt")));
}

TEST_F(QatRun, MinutesEndWithTheScheduleRunDown) {
  const Json result =
      json(qat_ + Arguments{"--minutes", "0.04", "--train", "all", "--log", "log.jsonl"});
  const std::vector<Json> log = log_lines();
  ASSERT_EQ(result["steps"], log.size() - 1);
  EXPECT_TRUE(log.back().contains("validation_loss"));
  if (log.size() > 20) {
    EXPECT_LT(log.back()["learning_rate"], result["learning_rate"].get<double>() / 4);
  }
  expect_refusal(qat_ + Arguments{"--minutes", "1", "--steps", "1"}, 2, "excludes");
}

TEST_F(QatRun, TheDefaultStartFollowsTheRun) {
  const auto method = [&](const Arguments& flags) { return json(qat_ + flags)["method"]; };
  EXPECT_EQ(method({"--steps", "2", "--batch", "128"}), "gptq");
  EXPECT_EQ(method({"--steps", "2"}), "rtn");
  EXPECT_EQ(method({"--steps", "2", "--batch", "128", "--loss", "ce"}), "rtn");
  EXPECT_EQ(method({"--steps", "2", "--batch", "128", "--scheme", "8da4w"}), "gptq");
  EXPECT_EQ(method({"--steps", "2", "--batch", "128", "--scheme", "int8dq"}), "rtn");
}

TEST_F(QatRun, GoesOnFromAFileOfTheSameModel) {
  json({"quantize", llama_, "-o", "start.ingot", "--scheme", "int4_awq", "--calib-size", "2"});
  const Arguments flags = {"--start", "start.ingot", "--steps", "2", "--checkpoint", "run"};
  EXPECT_EQ(json(qat_ + flags)["scheme"], json({"inspect", "start.ingot"})["scheme"]);
  const std::string trained = contents("out.ingot");
  json(qat_ + Arguments{"--checkpoint", "run", "--resume"});
  EXPECT_TRUE(contents("out.ingot") == trained);
  expect_refusal(Arguments{"qat", gpt2_, "-o", "x"} + flags, 1, "made from another model");
}

TEST_F(QatRun, EachChoiceOfWhatTrainsConvertsFromItsCheckpoint) {
  for (const Arguments& flags : {Arguments{"--train", "lora", "--lora-rank", "2"},
                                 Arguments{"--train", "lora", "--method", "gptq"},
                                 Arguments{"--quantize-after", "2", "--precision", "bf16"},
                                 Arguments{"--train", "scales", "--recompute"}}) {
    fs::remove_all(work_ / "run");
    json(qat_ + flags + Arguments{"--steps", "3", "--checkpoint", "run"});
    json({"convert", "run", "-o", "again.ingot"});
    EXPECT_TRUE(contents("again.ingot") == contents("out.ingot")) << flags[1];
  }
  expect_refusal(qat_ + Arguments{"--lora-rank", "2"}, 1, "needs --train lora");
}

TEST_F(QatRun, DivergingKeepsTheOutputAndAGoodCheckpoint) {
  const Arguments qat = {"qat", llama_, "-o", "out.ingot", "--checkpoint", "run", "--threads", "1"};
  json(qat + Arguments{"--train", "lora", "--lora-rank", "256", "--batch", "1", "--context", "8",
                       "--eval-tokens", "0", "--steps", "3"});
  const std::string earlier = contents("out.ingot");
  const Outcome outcome =
      run(qat + Arguments{"--resume", "--steps", "1000", "--lr", "1", "--checkpoint-every", "1"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors, HasSubstr("is not finite"));
  EXPECT_THAT(outcome.errors, HasSubstr("run keeps step"));
  EXPECT_TRUE(contents("out.ingot") == earlier);
  json({"convert", "run", "-o", "kept.ingot"});
  EXPECT_GT(json({"eval", "kept.ingot", "--data", "data.txt"})["perplexity"], 1);
}

TEST_F(QatRun, NoFlagIsSilentlyIdle) {
  expect_refusal(qat_ + Arguments{"--steps", "5", "--quantize-after", "5"}, 1, "leaves none");
  expect_refusal(qat_ + Arguments{"--checkpoint", "c", "--report", "c/checkpoint.safetensors"}, 1,
                 "two outputs");
  const auto trained = [&](const std::string& rate) {
    // A distillation at such rates may ship its start.
    json(qat_ + Arguments{"--steps", "2", "--method", "rtn", "--scale-lr", rate, "--loss", "ce"});
    return contents("out.ingot");
  };
  EXPECT_FALSE(trained("0.1") == trained("0.01"));
  write_file(work_ / "one.jsonl", R"({"prompt": "tin is", "completion": " grey"})");
  EXPECT_THAT(run(qat_ + Arguments{"--steps", "1", "--data", "one.jsonl"}).errors,
              HasSubstr("add --loss ce"));
}

}  // namespace
}  // namespace ingot::testing
