#include "core/io/safetensors.h"
#include "core/tensor_testing.h"
#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

class QatCommand : public Command {
 protected:
  Outcome interrupt_training(const Arguments& arguments) {
    const pid_t child = start(arguments);
    wait_for_message("training:");
    kill(child, SIGINT);
    return finish(child);
  }
};

TEST_F(QatCommand, TrainsConvertsAndScoresTheSameModel) {
  for (const Arguments& variant :
       {Arguments{llama_}, Arguments{gpt2_, "--scheme", "8da4w-qat", "--group-size", "64", "--loss",
                                     "ce", "--data", "data.txt"}}) {
    const Json result = json(Arguments{"qat"} + variant +
                             Arguments{"-o", "out.ingot", "--steps", "3", "--eval-tokens", "64",
                                       "--checkpoint", "run/1"});
    EXPECT_GT(result["tokens_per_s"], 0);
    EXPECT_GT(result["final_loss"], 0);
    EXPECT_GT(result["peak_memory_bytes"], 1e6);
    EXPECT_GT(result["comparison"]["rtn"]["kl"], 0);
    EXPECT_EQ(result["bytes"], contents("out.ingot").size());

    EXPECT_EQ(json({"convert", "run/1", "-o", "again.ingot"})["bytes"], result["bytes"]);
    EXPECT_TRUE(contents("again.ingot") == contents("out.ingot"));

    const Arguments data = {"--data", "data.txt", "--context", "50"};
    const Json file = json(Arguments{"eval", "out.ingot", "--reference", "run/1", "--chunk", "13",
                                     "--threads", "5", "--save-logits", "file"} +
                           data);
    EXPECT_EQ(file["kl"], 0);
    EXPECT_EQ(file["top1_agreement"], 1);
    EXPECT_EQ(json(Arguments{"eval", "run/1", "--save-logits", "prepared"} + data)["perplexity"],
              file["perplexity"]);
    const TensorMap saved = read_safetensors(work_ / "file").tensors;
    EXPECT_EQ(saved.at("tokens").values<int32_t>().size(), 50U);
    EXPECT_TRUE(
        Identical(saved.at("logits"), read_safetensors(work_ / "prepared").tensors.at("logits")));
  }
}

TEST_F(QatCommand, WithNothingHeldOutThereIsNoTable) {
  write_file(work_ / "one.jsonl", R"({"prompt": "tin is", "completion": " grey"})");
  for (const Arguments& data :
       {Arguments{"--data", "one.jsonl"}, Arguments{"--eval-tokens", "0"}}) {
    const Json result = json(Arguments{"qat", llama_, "-o", "out.ingot", "--steps", "1"} + data);
    EXPECT_EQ(result["held_out_tokens"], 0);
    EXPECT_FALSE(result.contains("comparison"));
  }
}

TEST_F(QatCommand, QatEndsWithATableAndASample) {
  const Outcome outcome = run(qat_ + Arguments{"--steps", "1"});
  for (const char* part : {"perplexity", "\nfloat ", "\nplain rounding ", "\nQAT ",
                           "Once upon a time", "Peak memory"}) {
    EXPECT_THAT(outcome.output, HasSubstr(part));
  }
}

TEST_F(QatCommand, TheOutputMayLieInANewCheckpointFolder) {
  json({"qat", llama_, "-o", "run/out.ingot", "--checkpoint", "run", "--steps", "1",
        "--eval-tokens", "2"});
  EXPECT_EQ(json({"inspect", "run/out.ingot"})["scheme"], "w4a8");
}

TEST_F(QatCommand, QatGoesOnFromAPostTrainingMethod) {
  const Arguments training = {"qat",     llama_,         "-o",           "out.ingot", "--scheme",
                              "int8_sq", "--kv-cache",   "int8",         "--train",   "scales",
                              "--data",  "data.txt",     "--calib-size", "2",         "--context",
                              "32",      "--checkpoint", "run",          "--steps",   "2"};
  const Json result = json(training + Arguments{"--scale-lr", "0.1"});
  EXPECT_EQ(result["method"], "smoothquant");
  // That rate does harm.
  EXPECT_EQ(result["comparison"]["qat"]["kl"], result["comparison"]["start"]["kl"]);
  EXPECT_EQ(result["ships_start"], true);
  EXPECT_EQ(result["worse_than_start"], false);
  json({"convert", "run", "-o", "again.ingot"});
  EXPECT_EQ(contents("again.ingot"), contents("out.ingot"));
  EXPECT_EQ(json(training + Arguments{"--resume"})["steps"], 2);
  EXPECT_EQ(contents("again.ingot"), contents("out.ingot"));
  expect_refusal(training + Arguments{"--resume", "--accumulate", "2"}, 1,
                 "cannot resume with --accumulate");
}

TEST_F(QatCommand, CtrlCKeepsTheOutputAndLeavesACheckpointToResume) {
  write_file(work_ / "out.ingot", "earlier");
  const Arguments endless = qat_ + Arguments{"--steps", "10000000", "--checkpoint", "run"};
  const Outcome outcome = interrupt_training(endless);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(contents("out.ingot"), "earlier");
  const std::string lead = "interrupted after step ";
  ASSERT_THAT(outcome.errors, HasSubstr(lead));
  const int done = std::stoi(outcome.errors.substr(outcome.errors.find(lead) + lead.size()));

  const std::string checkpoint = contents("run/checkpoint.safetensors");
  EXPECT_THAT(interrupt_training(endless).errors, HasSubstr("run/unfinished"));
  EXPECT_TRUE(contents("run/checkpoint.safetensors") == checkpoint);

  const Arguments resume = {"-o",       "out.ingot", "--checkpoint",          "run",
                            "--resume", "--steps",   std::to_string(done + 1)};
  expect_refusal(Arguments{"qat", gpt2_} + resume, 1, "another model");
  expect_refusal(Arguments{"qat", llama_, "--batch", "3"} + resume, 1, "the checkpoint has 4");
  EXPECT_EQ(json(Arguments{"qat", llama_} + resume)["steps"], done + 1);
}

}  // namespace
}  // namespace ingot::testing
