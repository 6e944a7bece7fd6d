// The command under mpirun.

#include "core/cluster/launcher_testing.h"
#include "core/io/temporaries.h"
#include "runtime/hub/mock_hub.h"
#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

using namespace std::chrono_literals;

int64_t count_of(const std::string& piece, const std::string& text) {
  int64_t count = 0;
  for (size_t at = text.find(piece); at != std::string::npos; at = text.find(piece, at + 1))
    ++count;
  return count;
}

class Cluster : public Command {
 protected:
  // `wrapper` stands between the launcher and the program. No ranks means no launcher.
  void on(int ranks, const Arguments& wrapper = {}) {
    program_ = (ranks == 0 ? Arguments() : launcher(ranks)) + wrapper + Arguments{binary_};
  }
  // Each rank runs this shell code first, with its number in $rank.
  static Arguments after(const std::string& code) {
    return {"/bin/sh", "-c", "rank=$OMPI_COMM_WORLD_RANK; " + code + R"(; exec "$@")", "sh"};
  }

  void wait_for_checkpoint() const {
    for (int i = 0; i < 60000 && !fs::exists(work_ / "run/checkpoint.safetensors"); ++i)
      std::this_thread::sleep_for(1ms);
  }

  pid_t process_of(int rank) { return std::stoi(contents(format("pid{}", rank))); }

  void expect_losses_near(const std::vector<Json>& expected) {
    const std::vector<Json> log = log_lines();
    ASSERT_EQ(log.size(), expected.size());
    for (size_t step = 1; step < log.size(); ++step) {
      const double loss = expected[step]["loss"];
      EXPECT_NEAR(log[step]["loss"].get<double>(), loss, 2e-3 * loss) << step;
      EXPECT_EQ(log[step]["tokens"], expected[step]["tokens"]);
    }
  }

  std::string binary_ = "tools/ingot";
  const Arguments leaving_pids_ = after(R"(echo $$ >"$BUILD_WORKING_DIRECTORY/pid$rank")");
  const Arguments training_ = qat_ + Arguments{"--data",      "data.txt", "--loss", "ce",
                                               "--precision", "f32",      "--log",  "log.jsonl"};
  const Arguments stages_ = {"--pipeline-parallel", "2"};
  const Arguments parts_ = {"--tensor-parallel", "2"};
};

TEST_F(Cluster, QuantizeWritesTheFileAndTheStatisticsOfOneProcess) {
  const Arguments command = {"quantize", llama_,         "-o", "out.ingot",    "--scheme",
                             "fp8",      "--calib-size", "5",  "--save-stats", "stats"};
  for (const Arguments& data : {Arguments{"--data", "data.txt"}, Arguments{}}) {
    on(0);
    json(command + data);
    const std::string expected = contents("out.ingot");
    for (const auto& [ranks, split] :
         std::vector<std::pair<int, Arguments>>{{1, {}}, {3, {}}, {4, stages_ + parts_}}) {
      on(ranks);
      json(command + data + split);
      EXPECT_TRUE(contents("out.ingot") == expected) << ranks;
    }
    on(0);
    json({"quantize", llama_, "-o", "again.ingot", "--scheme", "fp8", "--stats", "stats"});
    EXPECT_TRUE(contents("again.ingot") == expected);
  }
}

TEST_F(Cluster, EvalAndGenerateGiveTheResultsOfOneProcess) {
  json({"quantize", llama_, "-o", "out.ingot", "--method", "rtn"});
  const Arguments eval = {"eval",      "out.ingot", "--data",        "data.txt",
                          "--context", "50",        "--reference",   llama_,
                          "--dtype",   "f32",       "--save-logits", "logits"};
  const Arguments generate = {"generate",     "out.ingot", "--prompt",      "Bar",
                              "--max-tokens", "20",        "--temperature", "1"};
  const Json scores = json(eval);
  const std::string logits = contents("logits");
  const std::string text = run(generate).output;
  for (const auto& [ranks, split] : std::vector<std::pair<int, Arguments>>{
           {3, {}}, {4, stages_}, {2, parts_}, {4, stages_ + parts_}}) {
    on(ranks);
    fs::remove(work_ / "logits");
    const Json result = json(eval + split);
    EXPECT_TRUE(contents("logits") == logits) << ranks;
    for (const char* key : {"perplexity", "kl", "top1_agreement"})
      EXPECT_NEAR(result[key].get<double>(), scores[key].get<double>(),
                  1e-4 * scores[key].get<double>())
          << key;
    EXPECT_EQ(run(generate + split).output, text) << ranks;
  }
}

TEST_F(Cluster, TrainingFollowsOneProcessAndItsCheckpointIsWhatShips) {
  const Arguments command = training_ + Arguments{"--steps", "20", "--accumulate", "2"};
  json(command);
  const std::vector<Json> expected = log_lines();
  for (const int ranks : {2, 4}) {
    on(ranks);
    const std::string folder = format("run{}", ranks);
    json(command + Arguments{"--checkpoint", folder});
    expect_losses_near(expected);
    EXPECT_NEAR(log_lines()[0]["validation_loss"].get<double>(),
                expected[0]["validation_loss"].get<double>(), 1e-5);
    on(0);
    json({"convert", folder, "-o", "converted.ingot"});
    EXPECT_TRUE(contents("converted.ingot") == contents("out.ingot"));
  }
}

TEST_F(Cluster, EveryKindOfTrainingShipsItsCheckpoint) {
  for (const Arguments& kind : std::vector<Arguments>{
           {"--minutes", "0.02"},
           {"--steps", "3", "--train", "lora", "--data", "data.txt", "--own-text", "0.5"},
           {"--steps", "3", "--train", "scales", "--batch", "1"},
           {"--steps", "3", "--scheme", "int8", "--recompute"}}) {
    fs::remove_all(work_ / "run");
    on(3);
    EXPECT_GT(json(qat_ + kind + Arguments{"--checkpoint", "run"})["final_loss"], 0);
    on(0);
    json({"convert", "run", "-o", "converted.ingot"});
    EXPECT_TRUE(contents("converted.ingot") == contents("out.ingot")) << kind.back();
  }
}

TEST_F(Cluster, AKilledRankEndsTheJobWhichResumesOnAnotherNumberOfRanks) {
  const Arguments command = training_ + Arguments{"--steps", "200", "--lr", "1e-5"};
  json(command);
  const std::vector<Json> expected = log_lines();
  for (const auto& [victim, resuming] : {std::pair(1, 3), {0, 0}}) {
    fs::remove_all(work_ / "run");
    fs::remove(work_ / "out.ingot");
    on(2, leaving_pids_);
    const pid_t job = start(command + Arguments{"--checkpoint", "run", "--checkpoint-every", "2"});
    wait_for_checkpoint();
    ASSERT_EQ(kill(process_of(victim), SIGKILL), 0);
    const auto killed_at = std::chrono::steady_clock::now();
    EXPECT_NE(finish(job).status, 0);
    EXPECT_LT(std::chrono::steady_clock::now() - killed_at, 30s);
    ASSERT_FALSE(fs::exists(work_ / "out.ingot"));
    write_file(temporary_beside(work_ / "run/checkpoint.safetensors"), "half a checkpoint");
    on(resuming);
    json(training_ + Arguments{"--checkpoint", "run", "--resume"});
    expect_losses_near(expected);
    EXPECT_EQ(std::distance(fs::directory_iterator(work_ / "run"), {}), 1);
  }
}

TEST_F(Cluster, RanksThatResumeFromDifferentCheckpointsAreRefused) {
  json(training_ + Arguments{"--steps", "2", "--checkpoint", "run0"});
  json(training_ + Arguments{"--steps", "1", "--checkpoint", "run1"});
  on(2, after(R"(set -- "$@" --checkpoint run$rank)"));
  expect_refusal(training_ + Arguments{"--resume", "--steps", "4"}, 1,
                 "its checkpoint is at step 1, unlike rank 0's");
}

TEST_F(Cluster, OneSlurmTaskRunsAlone) {
  on(0, {"/usr/bin/env", "SLURM_STEP_NUM_TASKS=1", "PMIX_RANK=0"});
  EXPECT_FALSE(json({"eval", llama_, "--data", "data.txt"}).contains("ranks"));
}

TEST_F(Cluster, AnInterruptInOneRankStopsAllAtACheckpoint) {
  on(2, leaving_pids_);
  const pid_t job = start(
      training_ + Arguments{"--steps", "100000", "--checkpoint", "run", "--checkpoint-every", "3"});
  wait_for_checkpoint();
  ASSERT_EQ(kill(process_of(1), SIGTERM), 0);
  const Outcome outcome = finish(job);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(count_of("add --resume to go on", outcome.errors), 1) << outcome.errors;
}

TEST_F(Cluster, OneRankSpeaksAndReportsTheMemoryOfAll) {
  on(2);
  const Outcome outcome = run(training_ + Arguments{"--steps", "2"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(count_of("out.ingot", outcome.output), 1) << outcome.output;
  for (const char* once : {"Training w4a8", "Rank 0 on", "Rank 1 on"})
    EXPECT_EQ(count_of(once, outcome.errors), 1) << outcome.errors;

  const Json ranks = json({"eval", llama_, "--data", "data.txt"})["ranks"];
  ASSERT_EQ(ranks.size(), 2U);
  for (const Json& rank : ranks) {
    EXPECT_GT(rank["peak_memory_bytes"], 1 << 20);
    EXPECT_LE(rank["threads"], std::max(1U, std::thread::hardware_concurrency() / 2));
  }
  EXPECT_TRUE(json({"inspect", llama_}).contains("layers"));
}

TEST_F(Cluster, AFailureIsToldOnceByTheRankThatHadIt) {
  const Arguments eval = {"eval", llama_, "--data", "data.txt"};
  on(3, after(R"([ $rank != 2 ] || BUILD_WORKING_DIRECTORY=$BUILD_WORKING_DIRECTORY/..)"));
  Outcome outcome = run(eval);
  EXPECT_EQ(outcome.status, 1);
  // A regular expression would end at the NUL that mpirun puts after its own notice.
  std::erase(outcome.errors, '\0');
  EXPECT_THAT(outcome.errors, ::testing::ContainsRegex("ingot: rank 2 on .*data.txt"));

  on(3);
  outcome = run(eval + Arguments{"--pipeline-parallel", "3"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(count_of("2 blocks cannot be cut into 3 stages", outcome.errors), 1) << outcome.errors;
  outcome = run(eval + Arguments{"--no-such-flag"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_EQ(count_of("--no-such-flag", outcome.errors), 1) << outcome.errors;
  expect_refusal(eval + parts_, 1, "a multiple of 2 ranks, not 3");
}

TEST_F(Cluster, RanksThatCannotFindEachOtherAreRefused) {
  const Arguments eval = {"eval", llama_, "--data", "data.txt"};
  expect_refusal(eval + stages_, 1, "start them with mpirun -n 2");
  on(0, {"/usr/bin/env", "SLURM_STEP_NUM_TASKS=2"});
  expect_refusal(eval, 1, "srun --mpi=pmix");
}

TEST_F(Cluster, AHostDownloadsAModelOnce) {
  MockHub mock;
  for (const char* name : {"config.json", "tokenizer.json", "model.safetensors"})
    mock.files[name] = read_file(fs::path(gpt2_) / name);
  const auto requests_from = [&](int ranks) {
    on(ranks, {"/usr/bin/env", "HF_HUB_OFFLINE=0", "no_proxy=*", "HF_ENDPOINT=" + mock.hub.url()});
    fs::remove_all(root_ / "hub");
    json({"eval", MockHub::kId, "--data", "data.txt"});
    return mock.hub.take_requests().size() + mock.store.take_requests().size();
  };
  const size_t of_one = requests_from(0);
  EXPECT_GT(of_one, 3U);
  EXPECT_EQ(requests_from(3), of_one);
}

// The shim has no NCCL, so its tensors pass through MPI.
TEST_F(Cluster, TensorsMayBeOnADevice) {
  binary_ = "tools/ingot_on_shim";
  setenv("ASAN_OPTIONS", "detect_leaks=0", 1);  // Open MPI does not free all that it takes.
  const Arguments gpu = {"--device", "cuda", "--threads", "1"};
  const Arguments qat =
      gpu +
      Arguments{
          "-o",      "out.ingot", "--data",    "data.txt", "--loss",        "ce", "--steps", "2",
          "--batch", "2",         "--context", "4",        "--eval-tokens", "0"};
  const Arguments eval = Arguments{"eval",         "out.ingot", "--data",        "data.txt",
                                   "--max-tokens", "6",         "--save-logits", "logits"} +
                         gpu;
  on(0);
  const double loss = json(Arguments{"qat", llama_} + qat)["final_loss"];
  on(2);
  EXPECT_NEAR(
      json(Arguments{"qat", llama_, "--checkpoint", "run"} + qat)["final_loss"].get<double>(), loss,
      1e-2 * loss);
  on(0);
  json({"convert", "run", "-o", "converted.ingot"});
  EXPECT_TRUE(contents("converted.ingot") == contents("out.ingot"));
  json(eval);
  const std::string logits = contents("logits");
  fs::remove(work_ / "logits");
  on(4);
  json(eval + stages_ + parts_);
  EXPECT_TRUE(contents("logits") == logits);

  write_file(work_ / "short.txt", "Bar 1 is poured.");
  const Arguments quantize = Arguments{"quantize", llama_,    "-o",     "out.ingot",
                                       "--scheme", "int8_sq", "--data", "short.txt"} +
                             gpu;
  json(quantize + stages_ + parts_);
  const std::string of_four = contents("out.ingot");
  on(0);
  json(quantize);
  EXPECT_TRUE(contents("out.ingot") == of_four);
}

}  // namespace
}  // namespace ingot::testing
