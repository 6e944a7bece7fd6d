// Runs the built command as a user would.

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "core/io/file.h"
#include "core/io/json.h"
#include "core/io/safetensors.h"
#include "core/tensor_testing.h"
#include "core/testing.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;
using namespace ingot::testing;
using ::testing::HasSubstr;
using Arguments = std::vector<std::string>;

Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Outcome {
  int status;
  std::string output;
  std::string errors;
};

class Command : public ::testing::Test {
 protected:
  Command() {
    fs::create_directory(work_);
    for (int i = 0; i < 30; ++i) text_ += format("Bar {} of the café's metal is poured.\n", i);
    write_file(work_ / "data.txt", text_);
  }

  // As under `bazel run`: the process starts elsewhere, and is told the caller's folder.
  pid_t start(Arguments arguments) {
    arguments.insert(arguments.begin(), "tools/ingot");
    std::vector<char*> argv;
    for (std::string& argument : arguments) argv.push_back(argument.data());
    argv.push_back(nullptr);
    write_file(root_ / "errors", "");
    const pid_t child = fork();
    if (child != 0) return child;
    setenv("BUILD_WORKING_DIRECTORY", work_.c_str(), 1);
    setenv("HF_HUB_OFFLINE", "1", 1);
    setenv("HF_HUB_CACHE", (root_ / "hub").c_str(), 1);
    dup2(creat((root_ / "output").c_str(), 0600), STDOUT_FILENO);
    dup2(creat((root_ / "errors").c_str(), 0600), STDERR_FILENO);
    const rlimit limit = {file_size_limit_, file_size_limit_};
    setrlimit(RLIMIT_FSIZE, &limit);
    execv(argv[0], argv.data());
    _exit(127);
  }

  Outcome finish(pid_t child) {
    int status = 0;
    waitpid(child, &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(root_ / "output"),
            read_file(root_ / "errors")};
  }

  Outcome run(const Arguments& arguments) { return finish(start(arguments)); }

  Json json(const Arguments& arguments) {
    const Outcome outcome = run(arguments + Arguments{"--json"});
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return parse_json_object(outcome.output);
  }

  void expect_refusal(const Arguments& arguments, int status, const std::string& cause) {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.status, status) << cause;
    EXPECT_THAT(outcome.errors, HasSubstr(cause));
    EXPECT_THAT(outcome.errors, Not(HasSubstr("Training w4a8")))
        << "it should fail before it trains";
    EXPECT_EQ(outcome.output, "");
  }

  void wait_for_message(const std::string& text) {
    for (int i = 0; i < 3000 && read_file(root_ / "errors").find(text) == std::string::npos; ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }

  Outcome interrupt_training(const Arguments& arguments) {
    const pid_t child = start(arguments);
    wait_for_message("training:");
    kill(child, SIGINT);
    return finish(child);
  }

  std::string contents(const std::string& name) { return read_file(work_ / name); }

  // Writes "chat", the tiny Llama with ChatML's tokens in place of its last two, and "chat.jsonl".
  void write_chat_model_and_data() {
    fs::create_directory(work_ / "chat");
    for (const auto& entry : fs::directory_iterator(llama_))
      write_file(work_ / "chat" / entry.path().filename(), read_file(entry.path()));
    Json tokenizer = parse_json_object(contents("chat/tokenizer.json"));
    Json& merges = tokenizer["model"]["merges"];
    for (const char* spelling : {"<|im_end|>", "<|im_start|>"}) {
      const std::string last =
          merges.back()[0].get<std::string>() + merges.back()[1].get<std::string>();
      merges.erase(merges.size() - 1);
      tokenizer["model"]["vocab"].erase(last);
      Json token = tokenizer["added_tokens"][0];
      token["content"] = spelling;
      tokenizer["added_tokens"].push_back(token);
    }
    write_file(work_ / "chat/tokenizer.json", tokenizer.dump());
    write_file(work_ / "chat/generation_config.json", R"({"eos_token_id": 298})");
    std::string lines;
    for (int i = 0; i < 100; ++i) {
      lines += format(R"({{"messages": [{{"role": "user", "content": "{} {}"}}, )"
                      R"({{"role": "assistant", "content": "{}"}}]}})"
                      "\n",
                      i, i % 2 == 0 ? "tin" : "gold", i % 2 == 0 ? "grey" : "yellow");
    }
    write_file(work_ / "chat.jsonl", lines);
  }

  fs::path root_ = scratch_folder();
  fs::path work_ = root_ / "my wörk";
  std::string text_;
  rlim_t file_size_limit_ = RLIM_INFINITY;
  std::string llama_ = fs::absolute("testdata/tiny_llama");
  std::string gpt2_ = fs::absolute("testdata/tiny_gpt2");
  Arguments qat_ = {"qat", llama_, "-o", "out.ingot", "--context", "16", "--eval-tokens", "64"};
};

TEST_F(Command, TrainsConvertsAndScoresTheSameModel) {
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

TEST_F(Command, TheConvertedModelHasLearnedAChatTask) {
  write_chat_model_and_data();
  const Json result =
      json({"qat", "chat", "-o", "out.ingot", "--data", "chat.jsonl", "--loss", "ce", "--context",
            "48", "--steps", "300", "--lr", "0.005", "--threads", "1"});
  // The questions are random, so only a score of the answers alone can be this low.
  EXPECT_LT(result["comparison"]["qat"]["perplexity"], 1.05);
  EXPECT_GT(result["comparison"]["float"]["perplexity"], 50);
  for (const auto& [metal, colour] : {std::pair("tin", "grey"), std::pair("gold", "yellow")}) {
    const Json reply =
        json({"generate", "out.ingot", "--prompt",
              format("<|im_start|>user\n07 {}<|im_end|>\n<|im_start|>assistant\n", metal)});
    EXPECT_EQ(reply["text"], colour);
    EXPECT_EQ(reply["stop_reason"], "stop_token");
  }
}

TEST_F(Command, ARunOnRecordsResumesToTheSameBytesAndOnlyOnTheSameRecords) {
  write_chat_model_and_data();
  const Arguments qat = {"qat", "chat", "--data", "chat.jsonl", "--threads", "1", "-o"};
  const Arguments settings = {"--context", "64", "--batch", "2", "--seed", "9", "--steps", "500"};
  json(qat + Arguments{"unbroken.ingot"} + settings);
  const Arguments in_parts = qat + Arguments{"out.ingot", "--checkpoint", "run"};
  const pid_t child = start(in_parts + settings);
  wait_for_message("Training w4a8");
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  kill(child, SIGINT);
  EXPECT_THAT(finish(child).errors, HasSubstr("interrupted after step"));
  json(in_parts + Arguments{"--resume", "--chat-format", "chatml"});
  EXPECT_TRUE(contents("out.ingot") == contents("unbroken.ingot"));

  const std::string records = contents("chat.jsonl");
  write_file(work_ / "chat.jsonl", records + R"({"text": "one more"})");
  expect_refusal(in_parts + Arguments{"--resume"}, 1, "with other --data");
  write_file(work_ / "chat.jsonl", records + R"({"prompt": "one more"})");
  expect_refusal(qat + Arguments{"x"}, 1, "chat.jsonl, line 101: no field 'completion'");
  expect_refusal(qat + Arguments{"x", "--chat-format", "llama3"}, 1, "which the tokenizer lacks");
  expect_refusal(qat + Arguments{"x", "--chat-format", "vicuna"}, 2, "chatml");
  expect_refusal(qat_ + Arguments{"--data", "chat.jsonl"}, 1, "no chat format");
}

TEST_F(Command, WithNothingHeldOutThereIsNoTable) {
  write_file(work_ / "one.jsonl", R"({"prompt": "tin is", "completion": " grey"})");
  for (const Arguments& data :
       {Arguments{"--data", "one.jsonl"}, Arguments{"--eval-tokens", "0"}}) {
    const Json result = json(Arguments{"qat", llama_, "-o", "out.ingot", "--steps", "1"} + data);
    EXPECT_EQ(result["held_out_tokens"], 0);
    EXPECT_FALSE(result.contains("comparison"));
  }
}

TEST_F(Command, QatEndsWithATableAndASample) {
  const Outcome outcome = run(qat_ + Arguments{"--steps", "1"});
  for (const char* part : {"perplexity", "\nfloat ", "\nplain rounding ", "\nQAT ",
                           "Once upon a time", "Peak memory"}) {
    EXPECT_THAT(outcome.output, HasSubstr(part));
  }
}

TEST_F(Command, QuantizesInspectsGeneratesAndTimes) {
  write_file(work_ / "recipe", "preset: '8da4w' group_size: 128");
  EXPECT_THAT(run({"quantize", llama_, "-o", "q.ingot", "--recipe", "recipe", "--group-size", "64",
                   "--method", "rtn", "--data", "data.txt"})
                  .errors,
              HasSubstr("data.txt went unused"));
  const Json inspected = json({"inspect", "q.ingot", "--verify", "--isa", "portable"});
  EXPECT_EQ(inspected["bytes"], contents("q.ingot").size());
  ASSERT_EQ(inspected["layers"].size(), 16U);
  EXPECT_EQ(inspected["layers"][1]["scheme"], "int4/64 x int8/row/asym");
  EXPECT_EQ(inspected["layers"][1]["kernel"], "int4_int8_portable");

  const Arguments generate = {"generate",     "q.ingot", "--prompt",      "The",
                              "--max-tokens", "5",       "--temperature", "0"};
  const Json generated = json(generate);
  EXPECT_EQ(generated["tokens"].size(), 5U);
  EXPECT_EQ(generated["stop_reason"], "max_tokens");
  EXPECT_EQ(run(generate).output, generated["text"].get<std::string>() + "\n");

  const Json tokens = json({"tokenize", "q.ingot", "--file", "data.txt"});
  EXPECT_GT(tokens["tokens"].size(), 300U);
  EXPECT_EQ(tokens, json({"tokenize", llama_, "--file", "data.txt"}));

  const Json speed =
      json({"bench", "model", "q.ingot", "--prefill", "16", "--decode", "4", "--depth", "8"});
  EXPECT_GT(speed["prefill_tokens_per_s"], 0);
  EXPECT_GT(speed["decode_tokens_per_s"], 0);
}

TEST_F(Command, CalibratesOnTextJsonlOrItsOwnTextAndReusesStatistics) {
  write_file(work_ / "data.jsonl", "\n" + Json{{"body", text_}}.dump() + "\r\n");
  const Arguments int8 = {"quantize", llama_, "--scheme", "int8_sq", "-o"};
  json(int8 + Arguments{"text.ingot", "--data", "data.txt", "--save-stats", "stats"});
  json(int8 + Arguments{"jsonl.ingot", "--data", "data.jsonl", "--text-column", "body"});
  EXPECT_EQ(json(int8 + Arguments{"reused.ingot", "--stats", "stats", "--stats",
                                  "stats"})["calibration_windows"],
            0);
  EXPECT_TRUE(contents("jsonl.ingot") == contents("text.ingot"));
  EXPECT_TRUE(contents("reused.ingot") == contents("text.ingot"));
  expect_refusal({"eval", llama_, "--data", "data.jsonl"}, 1, "no field 'text'");
  expect_refusal(int8 + Arguments{"x", "--data", "data.jsonl"}, 1, "data.jsonl, line 2");
  expect_refusal({"quantize", gpt2_, "-o", "x", "--stats", "stats"}, 1, "another model's");

  const Json own = json({"quantize", gpt2_, "-o", "own.ingot", "--calib-size", "3"});
  EXPECT_EQ(own["method"], "gptq");
  EXPECT_EQ(own["calibration_windows"], 3);
  EXPECT_THAT(json({"inspect", "own.ingot"})["recipe"], HasSubstr("method: \"gptq\""));
}

TEST_F(Command, TakesQuantosFlagsChecksReferencesAndWritesAReport) {
  const Arguments quantize = {"quantize",  llama_,       "--weights",    "float8", "--activations",
                              "int8",      "--kv-cache", "int8",         "--data", "data.txt",
                              "--prompts", "<b>The|Bar", "--max-tokens", "1",      "-o"};
  const Json result = json(quantize + Arguments{"q.ingot", "--report", "page.html"});
  EXPECT_THAT(contents("page.html"), HasSubstr("&lt;b&gt;The"));
  EXPECT_THAT(contents("page.html"), HasSubstr("down_proj"));
  const Json inspected = json({"inspect", "q.ingot"});
  EXPECT_EQ(inspected["layers"][1]["scheme"], "fp8/row x int8/tensor");
  EXPECT_EQ(inspected["layers"][1]["bits_per_weight"], 9);
  EXPECT_EQ(inspected["kv_cache"], "int8");

  const std::string first = result["generations"][0]["text"];
  const std::string second = result["generations"][1]["text"];
  json(quantize + Arguments{"same.ingot", "--references", first + "|Bar" + second});
  expect_refusal(quantize + Arguments{"other.ingot", "--references", first + "|something else"}, 1,
                 "after \"Bar\"");
  EXPECT_FALSE(fs::exists(work_ / "other.ingot"));
}

TEST_F(Command, AFlagTakesTheRecipesDependentFieldsWithIt) {
  write_file(
      work_ / "recipe",
      "group_size: 64 method: 'smoothquant' smoothing: 0.5 observer: 'percentile' percentile: 99");
  json({"quantize", llama_, "-o", "q.ingot", "--recipe", "recipe", "--scheme", "int8wo", "--method",
        "mse", "--observer", "minmax"});
  EXPECT_EQ(json({"inspect", "q.ingot"})["recipe"],
            "preset: \"int8wo\"\nmethod: \"mse\"\nobserver: \"minmax\"\n");
}

TEST_F(Command, TimesOneLayer) {
  const Json result = json({"bench", "linear", "--scheme", "fp4", "--shape", "3,40,100"});
  EXPECT_GT(result["microseconds"], 0);
  EXPECT_LT(result["relative_error"], 1e-5);
  expect_refusal({"bench", "linear", "--shape", "3,40"}, 2, "M,N,K");
}

TEST_F(Command, TheOutputMayLieInANewCheckpointFolder) {
  json({"qat", llama_, "-o", "run/out.ingot", "--checkpoint", "run", "--steps", "1",
        "--eval-tokens", "2"});
  EXPECT_EQ(json({"inspect", "run/out.ingot"})["scheme"], "w4a8");
}

TEST_F(Command, DataFromWindowsScoresTheSame) {
  std::string saved = "\xEF\xBB\xBF";
  for (const char letter : text_) saved += letter == '\n' ? "\r\n" : std::string(1, letter);
  write_file(work_ / "windows.txt", saved);
  EXPECT_EQ(json({"eval", gpt2_, "--data", "windows.txt"}),
            json({"eval", gpt2_, "--data", "data.txt"}));
}

TEST_F(Command, WrongUsageExitsWith2) {
  for (const char* verb :
       {"qat", "convert", "quantize", "generate", "eval", "tokenize", "inspect", "bench"}) {
    const Outcome help = run({verb, "--help"});
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.output, HasSubstr(verb));
    expect_refusal({verb}, 2, "required");
  }
  expect_refusal({}, 2, "quantize");
  expect_refusal({"shrink"}, 2, "shrink");
  expect_refusal(qat_ + Arguments{"--scheme", "w2"}, 2, "unknown scheme 'w2'");
  expect_refusal(qat_ + Arguments{"--group-size", "48"}, 2, "48");
  expect_refusal(qat_ + Arguments{"--steps", "1.5"}, 2, "--steps");
  expect_refusal(qat_ + Arguments{"--lr", "nan"}, 2, "not 'nan'");
  expect_refusal(qat_ + Arguments{"--resume"}, 2, "--checkpoint");
  expect_refusal(qat_ + Arguments{"--device", "tpu"}, 2, "cuda");
  expect_refusal(qat_ + Arguments{"--device", "cuda", "--isa", "portable"}, 2, "--isa");
  expect_refusal({"bench", "linear", "--cold"}, 2, "--device cuda");
}

TEST_F(Command, AMissingGpuIsAnErrorAndNotAFallback) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  expect_refusal(qat_ + Arguments{"--device", "cuda"}, 1, "no GPU can be used");
  expect_refusal({"generate", "testdata/tiny_llama", "--prompt", "a", "--device", "cuda"}, 1,
                 "no GPU can be used");
}

TEST_F(Command, BadInputIsNamedBeforeTrainingAndTheOutputIsKept) {
  json({"quantize", llama_, "-o", "out.ingot", "--method", "rtn"});
  const std::string earlier = contents("out.ingot");
  write_file(work_ / "cut.ingot", earlier.substr(0, earlier.size() - 1));
  write_file(work_ / "empty.txt", " \n");
  write_file(work_ / "latin1.txt", text_ + "caf\xE9\n");
  expect_refusal({"inspect", "cut.ingot"}, 1, "cut.ingot: the file is cut short");
  expect_refusal({"inspect", "none.ingot"}, 1, "none.ingot: No such file");
  expect_refusal({"inspect", "no/model"}, 1, "no file or folder no/model");
  expect_refusal({"convert", llama_, "-o", "out.ingot"}, 1, "is not a checkpoint");
  expect_refusal({"qat", "out.ingot", "-o", "other.ingot"}, 1, "quantized already");
  expect_refusal({"qat", llama_, "-o", "no/out.ingot"}, 1, "cannot write no/out.ingot");
  expect_refusal({"qat", llama_, "-o", "data.txt", "--data", "./data.txt"}, 1,
                 "would replace the input");
  expect_refusal({"eval", llama_, "--data", "data.txt", "--context", "129"}, 1, "limit of 128");
  expect_refusal(qat_ + Arguments{"--scheme", "fp8"}, 1, "QAT cannot train");
  expect_refusal({"quantize", llama_, "-o", "out.ingot", "--memory-budget", "1"}, 1,
                 "MiB of memory");
  expect_refusal({"quantize", llama_, "-o", "out.ingot", "--report", "./out.ingot"}, 1,
                 "two outputs");
  expect_refusal(qat_ + Arguments{"--data", "none.txt"}, 1, "none.txt: No such file");
  expect_refusal(qat_ + Arguments{"--data", "empty.txt"}, 1, "empty.txt is empty");
  expect_refusal(qat_ + Arguments{"--data", "latin1.txt"}, 1, "UTF-8");
  expect_refusal(qat_ + Arguments{"--checkpoint", "data.txt"}, 1,
                 "cannot make the folder data.txt");
  expect_refusal(qat_ + Arguments{"--checkpoint", "none", "--resume"}, 1,
                 "none is not a checkpoint");

  file_size_limit_ = 20000;  // Writes fail as they do on a full disk.
  expect_refusal(qat_, 1, "out.ingot: File too large");
  write_file(root_ / "large.txt", std::string(20000, '7'));
  expect_refusal(qat_ + Arguments{"--data", root_ / "large.txt"}, 1, "cannot keep a scratch file");
  expect_refusal({"quantize", llama_, "-o", "out.ingot", "--method", "rtn"}, 1,
                 "out.ingot: File too large");
  EXPECT_TRUE(contents("out.ingot") == earlier);
  EXPECT_EQ(std::distance(fs::directory_iterator(work_), {}), 5);
}

TEST_F(Command, CtrlCKeepsTheOutputAndLeavesACheckpointToResume) {
  write_file(work_ / "out.ingot", "earlier");
  const Arguments endless = qat_ + Arguments{"--steps", "10000000", "--checkpoint", "run"};
  const Outcome outcome = interrupt_training(endless);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(contents("out.ingot"), "earlier");
  const std::string lead = "interrupted after step ";
  ASSERT_THAT(outcome.errors, HasSubstr(lead));
  const int done = std::stoi(outcome.errors.substr(outcome.errors.find(lead) + lead.size()));

  const std::string checkpoint = contents("run/checkpoint.safetensors");
  EXPECT_THAT(interrupt_training(endless).errors, HasSubstr("Ctrl-C saves nothing"));
  EXPECT_TRUE(contents("run/checkpoint.safetensors") == checkpoint);

  const Arguments resume = {"-o",       "out.ingot", "--checkpoint",          "run",
                            "--resume", "--steps",   std::to_string(done + 1)};
  expect_refusal(Arguments{"qat", gpt2_} + resume, 1, "another model");
  expect_refusal(Arguments{"qat", llama_, "--batch", "3"} + resume, 1, "the checkpoint has 4");
  EXPECT_EQ(json(Arguments{"qat", llama_} + resume)["steps"], done + 1);
}

}  // namespace
}  // namespace ingot
