#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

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
  expect_refusal({"eval", llama_, "--data", "data.jsonl"}, 1, "this has 'body'");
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

TEST_F(Command, DataFromWindowsScoresTheSame) {
  std::string saved = "\xEF\xBB\xBF";
  for (const char letter : text_) saved += letter == '\n' ? "\r\n" : std::string(1, letter);
  write_file(work_ / "windows.txt", saved);
  EXPECT_EQ(json({"eval", gpt2_, "--data", "windows.txt"}),
            json({"eval", gpt2_, "--data", "data.txt"}));
}

TEST_F(Command, WrongUsageExitsWith2) {
  for (const char* verb : {"qat", "convert", "quantize", "generate", "chat", "export", "eval",
                           "tokenize", "inspect", "bench"}) {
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
  expect_refusal({"convert", ".", "-o", "out.ingot"}, 1, "neither a config.json nor");
  expect_refusal({"qat", "out.ingot", "-o", "other.ingot"}, 1, "quantized already");
  expect_refusal({"qat", llama_, "-o", "no/out.ingot"}, 1, "cannot write no/out.ingot");
  expect_refusal({"qat", llama_, "-o", "data.txt", "--data", "./data.txt"}, 1,
                 "would replace the input");
  expect_refusal({"eval", llama_, "--data", "data.txt", "--context", "129"}, 1, "limit of 128");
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

}  // namespace
}  // namespace ingot::testing
