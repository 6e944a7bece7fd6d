// A run's result survives what goes wrong around it, and a run that has gone wrong replaces
// nothing.

#include <sys/resource.h>

#include "tools/command_testing.h"
#include "tools/model_testing.h"

namespace ingot::testing {
namespace {

using namespace std::chrono_literals;

class LostWork : public Command {
 protected:
  Arguments on(const std::string& model) const {
    return {"qat", model, "-o", "o.ingot", "--data", "data.txt", "--batch", "2", "--context", "32"};
  }

  // Returns once it has logged a step, and holds it there with SIGSTOP.
  pid_t paused(const Arguments& arguments) {
    const pid_t child = start(arguments + Arguments{"--log", "log.jsonl"});
    for (int i = 0; i < 30'000 && !fs::exists(work_ / "log.jsonl"); ++i)
      std::this_thread::sleep_for(1ms);
    kill(child, SIGSTOP);
    return child;
  }

  Outcome released(pid_t child) {
    kill(child, SIGCONT);
    return finish(child);
  }

  Outcome with_disk_of(rlim_t bytes, const Arguments& arguments) {
    const pid_t child = paused(arguments);
    const rlimit limit = {bytes, bytes};
    EXPECT_EQ(prlimit(child, RLIMIT_FSIZE, &limit, nullptr), 0);
    return released(child);
  }

  Arguments q_ = on(llama_);
  Arguments kept_ = {"--checkpoint", "ck"};
  Arguments endless_ = {"--steps", "1000000", "--method", "rtn"};
  std::string checkpoint_ = "ck/checkpoint.safetensors";
};

TEST_F(LostWork, TheOutputComesBeforeACheckpointThatHasNoRoom) {
  const Arguments steps = {"--steps", "300", "--method", "rtn"};
  json(q_ + steps);
  const std::string expected = contents("o.ingot");
  fs::remove(work_ / "o.ingot");
  const Outcome outcome =
      with_disk_of(200'000, q_ + steps + kept_ + Arguments{"--checkpoint-every", "20"});
  EXPECT_THAT(outcome.errors, HasSubstr("the run goes on"));
  EXPECT_THAT(outcome.errors, HasSubstr("o.ingot is written, but not the final checkpoint"));
  EXPECT_THAT(outcome.output, HasSubstr("Wrote o.ingot"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(contents("o.ingot") == expected);
}

TEST_F(LostWork, ALogThatHasNoRoomEndsInAWholeLineAndTheRunGoesOn) {
  const Outcome outcome =
      with_disk_of(130'000, q_ + Arguments{"--steps", "1200", "--method", "rtn"});
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_THAT(outcome.errors, HasSubstr("The log ends here"));
  EXPECT_GT(log_lines().size(), 100);
  json({"inspect", "o.ingot", "--verify"});
}

TEST_F(LostWork, AnOutputThatCannotBeWrittenIsLeftInTheCheckpoint) {
  const pid_t child = paused(q_ + kept_ + Arguments{"--steps", "300"});
  fs::create_directory(work_ / "o.ingot");
  const Outcome outcome = released(child);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors, HasSubstr("ck holds the finished run"));
  json({"convert", "ck", "-o", "saved.ingot"});
  EXPECT_EQ(json({"inspect", "saved.ingot"})["origin"]["training"][0]["steps"], 300);
}

TEST_F(LostWork, QuantizeWritesItsOutputThoughItsStatisticsFail) {
  file_size_limit_ = 200'000;
  const Outcome outcome = run({"quantize", llama_, "-o", "o.ingot", "--scheme", "int8_sq", "--data",
                               "data.txt", "--observer", "percentile", "--save-stats", "stats"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors, HasSubstr("o.ingot is written, but"));
  json({"inspect", "o.ingot", "--verify"});
}

TEST_F(LostWork, ADivergedRunReplacesNothing) {
  for (const Arguments& kind : {Arguments{"--eval-tokens", "64"},
                                {"--eval-tokens", "0"},
                                {"--eval-tokens", "0", "--loss", "ce", "--lr", "0.003"}}) {
    SCOPED_TRACE(kind.back());
    json(q_ + kept_ + kind + Arguments{"--steps", "60"});
    const std::string model = contents("o.ingot");
    const std::string checkpoint = contents(checkpoint_);
    const Arguments ruin =
        q_ + kept_ + Arguments{"--resume", "--lr", "1", "--checkpoint-every", "2"};

    const Outcome ended = run(ruin + Arguments{"--steps", "140"});
    EXPECT_EQ(ended.status, 1);
    EXPECT_THAT(ended.errors, HasSubstr("diverged"));
    EXPECT_THAT(ended.errors, HasSubstr("ck keeps step 60"));
    EXPECT_TRUE(contents("o.ingot") == model);
    EXPECT_TRUE(contents(checkpoint_) == checkpoint);
  }
}

TEST_F(LostWork, NorDoesOneThatLevelsOffOrDivergesSlowly) {
  // On varied text, the tiny model's KL collapses to no more than about 0.8.
  std::string varied;
  for (uint32_t i = 0; i < 20'000; ++i)
    varied += " etaoinshrdlu.ETA"[(i * i * 2654435761U >> 13) % 17];
  write_file(work_ / "data.txt", varied);
  for (const char* rate : {"1", "0.01"}) {
    fs::remove_all(work_ / "ck");
    json(q_ + kept_ + Arguments{"--eval-tokens", "0", "--steps", "20"});
    const std::string model = contents("o.ingot");
    const std::string checkpoint = contents(checkpoint_);
    EXPECT_EQ(run(q_ + kept_ +
                  Arguments{"--resume", "--steps", "80", "--lr", rate, "--checkpoint-every", "1"})
                  .status,
              1);
    EXPECT_TRUE(contents("o.ingot") == model) << rate;
    EXPECT_TRUE(contents(checkpoint_) == checkpoint) << rate;
  }
}

TEST_F(LostWork, NorDoesOneThatIsInterrupted) {
  json(q_ + kept_ + Arguments{"--steps", "60"});
  const std::string checkpoint = contents(checkpoint_);
  const pid_t child = paused(q_ + kept_ + Arguments{"--resume", "--lr", "1", "--steps", "900"});
  kill(child, SIGINT);
  const Outcome outcome = released(child);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors, HasSubstr("diverged"));
  EXPECT_TRUE(contents(checkpoint_) == checkpoint);
}

TEST_F(LostWork, ALogStaysUntilTheNewRunHasAStep) {
  write_file(work_ / "log.jsonl", "earlier");
  write_changed_llama(work_ / "huge",
                      [](TensorMap& tensors) { multiply(tensors.at("model.norm.weight"), 1e38f); });
  EXPECT_EQ(run(on("huge") + Arguments{"--steps", "2", "--log", "log.jsonl"}).status, 1);
  EXPECT_EQ(contents("log.jsonl"), "earlier");
}

TEST_F(LostWork, ClosedStandardStreamsChangeNothing) {
  const Arguments training = q_ + Arguments{"--steps", "3"};
  json(training);
  const std::string expected = contents("o.ingot");
  for (int closed = 1; closed < 8; ++closed) {
    in_child_ = [=] {
      for (const int stream : {0, 1, 2}) {
        if ((closed >> stream & 1) != 0) close(stream);
      }
    };
    fs::remove(work_ / "o.ingot");
    EXPECT_EQ(run(training).status, 0) << closed;
    EXPECT_TRUE(contents("o.ingot") == expected) << closed;
  }
}

TEST_F(LostWork, ACheckpointHasOneOwner) {
  const pid_t first = paused(q_ + kept_ + endless_);
  for (const Arguments& more : {Arguments{}, {"--resume"}})
    expect_refusal(q_ + kept_ + more, 1, "another run is using --checkpoint ck");
  kill(first, SIGKILL);
  finish(first);
  json(q_ + kept_ + Arguments{"--steps", "2"});
}

TEST_F(LostWork, ANewRunKeepsItsOwnCheckpointBesideAnEarlierOne) {
  json(q_ + kept_ + Arguments{"--steps", "2"});
  const std::string earlier = contents(checkpoint_);
  const pid_t child = paused(q_ + kept_ + endless_);
  kill(child, SIGINT);
  EXPECT_THAT(released(child).errors, HasSubstr("--checkpoint ck/unfinished --resume"));
  EXPECT_TRUE(contents(checkpoint_) == earlier);
  json({"convert", "ck/unfinished", "-o", "part.ingot"});

  const std::string unfinished = contents("ck/unfinished/checkpoint.safetensors");
  const Outcome third = run(q_ + kept_ + Arguments{"--steps", "4", "--checkpoint-every", "1"});
  EXPECT_THAT(third.errors, HasSubstr("ck/unfinished holds a later run"));
  EXPECT_TRUE(contents("ck/unfinished/checkpoint.safetensors") == unfinished);
  EXPECT_FALSE(fs::exists(work_ / "ck/unfinished-2"));
}

TEST_F(LostWork, AModelThatChangesUnderTheRunIsNamed) {
  write_changed_llama(work_ / "m");
  const fs::path weights = work_ / "m/model.safetensors";
  json(on("m") + kept_ + Arguments{"--steps", "2", "--method", "rtn"});
  const std::string model = contents("o.ingot");
  const std::vector<std::function<void()>> changes = {
      [&] {
        std::fstream(weights, std::ios::in | std::ios::out).seekp(50'000)
            << std::string(9000, '\0');
      },
      [&] { fs::resize_file(weights, 100); }};
  for (const auto& change : changes) {
    write_changed_llama(work_ / "m");
    fs::remove(work_ / "log.jsonl");
    const pid_t child = paused(on("m") + kept_ + Arguments{"--resume", "--steps", "1000000"});
    const std::string checkpoint = contents(checkpoint_);
    change();
    const Outcome outcome = released(child);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.errors, HasSubstr("m/model.safetensors changed while it was being read"));
    EXPECT_TRUE(contents("o.ingot") == model);
    EXPECT_TRUE(contents(checkpoint_) == checkpoint);
  }
}

TEST_F(LostWork, AModelThatIsReplacedByARenameHarmsNothing) {
  write_changed_llama(work_ / "m");
  const pid_t child = paused(on("m") + Arguments{"--steps", "300"});
  write_changed_llama(work_ / "m",
                      [](TensorMap& tensors) { multiply(tensors.at("model.norm.weight"), 0); });
  EXPECT_EQ(released(child).status, 0);
}

TEST_F(LostWork, ASecondCtrlCDoesNotWaitForTheStep) {
  const pid_t child = start(
      q_ + kept_ + Arguments{"--method", "rtn", "--accumulate", "65536", "--eval-tokens", "0"});
  wait_for_message("Training w4a8");
  for (int i = 0; i < 2; ++i) {
    std::this_thread::sleep_for(200ms);
    kill(child, SIGINT);
  }
  const Outcome outcome = finish(child);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors, ::testing::EndsWith("ingot: interrupted\n"));
  EXPECT_TRUE(fs::is_empty(work_ / "ck"));
}

}  // namespace
}  // namespace ingot::testing
