// From records to a model that answers, through the command.

#include <set>

#include "core/io/safetensors.h"
#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

// ChatML with a default system message, which no built-in template has.
constexpr std::string_view kTemplate =
    "{% if messages[0].role != 'system' %}<|im_start|>Name a colour.<|im_end|>{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role[0] + m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>a{% endif %}";

class FineTuning : public Command {
 protected:
  // Writes "chat", the tiny Llama with ChatML's tokens in place of its last two, and "chat.jsonl".
  FineTuning() {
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

  void give_template(std::string_view source = kTemplate) {
    write_file(work_ / "chat/chat_template.jinja", source);
  }

  // The ids of a text in which special tokens are spelled out.
  Json ids_of(const std::string& text) {
    write_file(work_ / "text", text);
    return json({"tokenize", "chat", "--file", "text"})["tokens"];
  }

  const Arguments learn_ = {"qat", "chat",      "-o", "out.ingot", "--loss",
                            "ce",  "--threads", "1",  "--data"};
};

TEST_F(FineTuning, TheConvertedModelHasLearnedAChatTask) {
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

TEST_F(FineTuning, ARunOnRecordsResumesToTheSameBytesAndOnlyOnTheSameRecords) {
  const Arguments qat = {"qat", "chat", "--data", "chat.jsonl", "--threads", "1", "-o"};
  const Arguments settings = {"--context", "64", "--batch", "2", "--seed", "9", "--steps", "500"};
  json(qat + Arguments{"unbroken.ingot"} + settings);
  const Arguments in_parts = qat + Arguments{"out.ingot", "--checkpoint", "run"};
  const pid_t child = start(in_parts + settings);
  wait_for_message("Training mixed");
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  kill(child, SIGINT);
  EXPECT_THAT(finish(child).errors, HasSubstr("interrupted after step"));
  json(in_parts + Arguments{"--resume", "--chat-format", "chatml"});
  EXPECT_TRUE(contents("out.ingot") == contents("unbroken.ingot"));

  const std::string records = contents("chat.jsonl");
  write_file(work_ / "chat.jsonl", records + R"({"text": "one more"})");
  expect_refusal(in_parts + Arguments{"--resume"}, 1, "with other --data");
  EXPECT_EQ(json(in_parts + Arguments{"--resume", "--new-data", "--steps", "501"})["records"], 101);
  write_file(work_ / "chat.jsonl", records + R"({"prompt": "one more"})");
  expect_refusal(qat + Arguments{"x"}, 1, "chat.jsonl, line 101");
  expect_refusal(qat + Arguments{"x", "--chat-format", "llama3"}, 1, "which the tokenizer lacks");
  expect_refusal(qat + Arguments{"x", "--chat-format", "vicuna"}, 2, "chatml");
}

TEST_F(FineTuning, EveryVerbRunsTheModelsOwnTemplate) {
  give_template();
  const Json expected =
      ids_of("<|im_start|>Name a colour.<|im_end|><|im_start|>utin<|im_end|><|im_start|>a");
  write_file(work_ / "m.json", R"({"messages": [{"role": "user", "content": "tin"}]})");
  EXPECT_EQ(json({"tokenize", "chat", "--messages", "m.json"})["tokens"], expected);
  const Arguments generate = {"generate", "chat", "--max-tokens", "1"};
  EXPECT_EQ(json(generate + Arguments{"--messages", "m.json"})["prompt_tokens"], expected);
  EXPECT_EQ(json(generate + Arguments{"--chat", "--prompt", "tin"})["prompt_tokens"], expected);

  write_file(work_ / "one.jsonl", R"({"instruction": "tin", "output": ""})");
  EXPECT_EQ(json(learn_ + Arguments{"one.jsonl", "--steps", "1"})["data_tokens"],
            expected.size() + 1);
  json({"eval", "chat", "--data", "one.jsonl", "--save-logits", "logits"});
  const Tensor scored = read_safetensors(work_ / "logits").tensors.at("tokens");
  EXPECT_EQ(Json(scored.values<int32_t>().first(scored.size() - 1)), expected);

  write_file(work_ / "m.json",
             R"({"messages": [{"role": "user", "content": "tin"}], "tools": [{"name": "f"}]})");
  EXPECT_EQ(json({"tokenize", "chat", "--messages", "m.json"})["tokens"], expected);
  expect_refusal(generate + Arguments{"--messages", "m.json"}, 1, "no place for the tools");
}

TEST_F(FineTuning, TheVerdictAndEvalAskEachRecordAlone) {
  give_template();
  write_file(work_ / "test.csv",
             "instruction,output\r\n07 tin,grey\r\n08 gold,yellow\r\n09 gold,blue\r\n");
  const Json result =
      json(learn_ + Arguments{"chat.jsonl", "--epochs", "16", "--lr", "0.005", "--eval-data",
                              "test.csv", "--report", "page.html", "--log", "log.jsonl"});
  EXPECT_EQ(result["records"], 100);
  // Every token but each record's last is an input, and none is held out.
  EXPECT_EQ(log_lines().back()["tokens"], 16 * (result["data_tokens"].get<int>() - 100));
  const Json& table = result["comparison"];
  EXPECT_EQ(table["float"]["exact_match"], 0);
  EXPECT_DOUBLE_EQ(table["qat"]["exact_match"], 2.0 / 3);
  EXPECT_EQ(table["qat"]["ended"], 1);
  EXPECT_LT(table["qat"]["answer_loss"], table["float"]["answer_loss"]);
  EXPECT_GT(table["qat"]["general_kl"], table["rtn"]["general_kl"]);
  for (const char* part : {"QAT answers 2 of 3 exactly", "blue", "What it forgot"})
    EXPECT_THAT(contents("page.html"), HasSubstr(part));

  const Json scores = json({"eval", "out.ingot", "--data", "test.csv", "--answers"});
  EXPECT_EQ(scores["exact_match"], table["qat"]["exact_match"]);
  EXPECT_EQ(scores["perplexity"], table["qat"]["perplexity"]);
  EXPECT_EQ(scores["answers"][2]["text"], "yellow");
  EXPECT_EQ(scores["answers"][2]["target"], "blue");

  write_file(work_ / "prompts",
             "\xEF\xBB\xBF"
             "07 tin\r\n\r\n08 gold");
  EXPECT_EQ(json({"generate", "out.ingot", "--chat", "--prompts-file", "prompts"})["text"],
            Json({"grey", "yellow"}));
  expect_refusal({"eval", "out.ingot", "--data", "data.txt", "--answers"}, 1, "has none");
  expect_refusal({"eval", "out.ingot", "--data", "test.csv", "--answers", "--context", "8"}, 1,
                 "whole records");
}

TEST_F(FineTuning, OwnTextForgetsLess) {
  const auto general_kl = [&](const char* share) {
    return json(learn_ + Arguments{"chat.jsonl", "--steps", "60", "--lr", "0.003", "--own-text",
                                   share})["comparison"]["qat"]["general_kl"]
        .get<double>();
  };
  EXPECT_LT(general_kl("0.3"), 0.7 * general_kl("0"));
}

TEST_F(FineTuning, ABaseModelGetsATemplateAndStopsAlsoUnderLora) {
  // It stops at the end of a text, and has never seen the end of a turn.
  write_file(work_ / "chat/generation_config.json", R"({"eos_token_id": 0})");
  for (const std::string& base : {std::string("chat"), llama_}) {
    json({"qat",           base,      "-o",        "out.ingot", "--loss",       "ce",      "--data",
          "chat.jsonl",    "--train", "lora",      "--lr",      "0.01",         "--steps", "150",
          "--eval-tokens", "0",       "--threads", "1",         "--checkpoint", "run"});
    const Json reply = json({"generate", "out.ingot", "--chat", "--prompt", "07 gold"});
    EXPECT_THAT(reply["text"].get<std::string>(), ::testing::EndsWith("yellow"));
    EXPECT_EQ(reply["stop_reason"], "stop_token");

    // With no template's help, from the checkpoint and from an export.
    std::string prompt;
    for (const Json& token : reply["prompt_tokens"]) prompt += token.dump() + " ";
    fs::remove_all(work_ / "exported");
    json({"export", "out.ingot", "--format", "compressed-tensors", "-o", "exported"});
    for (const char* model : {"run", "exported"}) {
      EXPECT_EQ(json({"generate", model, "--tokens", prompt})["tokens"], reply["tokens"]) << model;
      EXPECT_EQ(json({"generate", model, "--chat", "--prompt", "07 gold"})["prompt_tokens"],
                reply["prompt_tokens"]);
    }
  }
}

TEST_F(FineTuning, ARunFromAStartKeepsWhatItWasTaught) {
  write_file(work_ / "chat/generation_config.json", R"({"eos_token_id": 0})");
  const Arguments briefly = {"chat.jsonl", "--steps", "2", "--eval-tokens", "0"};
  json(learn_ + briefly + Arguments{"--train", "scales", "--checkpoint", "run"});
  json({"convert", "run", "-o", "converted.ingot"});
  EXPECT_TRUE(contents("converted.ingot") == contents("out.ingot"));

  const Json plain = json(learn_ + briefly + Arguments{"--chat-format", "plain"});
  fs::rename(work_ / "out.ingot", work_ / "start.ingot");
  EXPECT_EQ(json(learn_ + briefly + Arguments{"--start", "start.ingot"})["data_tokens"],
            plain["data_tokens"]);
}

TEST_F(FineTuning, ATemplatesVariablesAreThoseOfTrainingUnlessTheyAreGiven) {
  give_template("{{ mood | default('calm') }}" + std::string(kTemplate));
  json(learn_ +
       Arguments{"chat.jsonl", "--steps", "1", "--eval-tokens", "0", "--template-var", "mood=7"});
  const auto first_token = [&](const Arguments& more) {
    return json(Arguments{"generate", "out.ingot", "--chat", "--prompt", "x", "--max-tokens", "0"} +
                more)["prompt_tokens"][0];
  };
  EXPECT_EQ(first_token({}), ids_of("7")[0]);
  EXPECT_EQ(first_token({"--template-var", "mood=False"}), ids_of("False")[0]);
  expect_refusal(learn_ + Arguments{"chat.jsonl", "--template-var", "mod=7"}, 1,
                 "no variable 'mod'");
}

TEST_F(FineTuning, EachLayoutAndEncodingTrainsTheSameWeights) {
  const std::vector<std::string> files = {
      R"({"messages": [{"role": "user", "content": "tin, please"}, {"role": "assistant", "content": "grey"}]})",
      R"([{"conversations": [{"from": "human", "value": "tin, please"}, {"from": "gpt", "value": "grey"}]}])",
      (R"({"prompt": [{"role": "user", "content": [{"type": "text", "text": "tin, please"}]}],)"
       R"( "completion": [{"role": "assistant", "content": "grey"}]})"),
      "\xEF\xBB\xBFinstruction,input,output\r\n\"tin, please\",,grey\r\n",
      "instruction\toutput\ntin, please\tgrey\n"};
  std::set<std::string> results;
  for (const std::string& file : files) {
    write_file(work_ / "records.txt", file);
    EXPECT_EQ(json(learn_ + Arguments{"records.txt", "--steps", "2"})["records"], 1);
    results.insert(contents("out.ingot"));
  }
  EXPECT_EQ(results.size(), 1U);
}

TEST_F(FineTuning, TheDefaultsFollowTheData) {
  const auto record = [](size_t digits) {
    return Json{{"prompt", std::string(digits, '7')}, {"completion", "x"}}.dump() + "\n";
  };
  write_file(work_ / "long.jsonl", record(127));
  const Outcome whole = run(learn_ + Arguments{"long.jsonl", "--json"});
  EXPECT_EQ(parse_json_object(whole.output)["epochs"], 20);
  EXPECT_THAT(whole.errors, Not(HasSubstr("longer than")));
  write_file(work_ / "long.jsonl", record(1) + record(128));
  expect_refusal(learn_ + Arguments{"long.jsonl"}, 1,
                 "line 2: it has 130 tokens, and the model takes 128");
  EXPECT_THAT(run(learn_ + Arguments{"long.jsonl", "--context", "64", "--steps", "1"}).errors,
              HasSubstr("1 records are longer than --context 64"));

  std::string many;
  for (int i = 0; i < 300; ++i) many += record(100 + i % 9);
  write_file(work_ / "many.jsonl", many);
  const Json result = json(learn_ + Arguments{"many.jsonl", "--eval-tokens", "0"});
  EXPECT_EQ(result["epochs"], 2);
  EXPECT_GT(result["steps"], 100);
}

TEST_F(FineTuning, ChatsCalibrateAndScore) {
  EXPECT_EQ(
      json({"quantize", "chat", "-o", "out.ingot", "--data", "chat.jsonl"})["calibration_windows"],
      100 + 32);  // Each record, and the model's own half of the 64 windows.
  const Json score = json({"eval", "out.ingot", "--reference", "chat", "--data", "chat.jsonl"});
  EXPECT_EQ(score["predictions"], json(learn_ + Arguments{"chat.jsonl", "--steps", "1",
                                                          "--eval-tokens", "0"})["answer_tokens"]);
  EXPECT_LT(score["kl"], 0.1);
}

TEST_F(FineTuning, ACheckpointOfFormatVersion1GoesOnInTheLayoutThatItBeganIn) {
  give_template();
  fs::create_directory(work_ / "run");
  write_file(work_ / "run/checkpoint.safetensors",
             read_file("testdata/released/v1_chats/checkpoint.safetensors"));
  const Arguments resume =
      learn_ + Arguments{"chat.jsonl", "--checkpoint", "run", "--resume", "--steps"};
  EXPECT_EQ(json(resume + Arguments{"3"})["steps"], 3);
  EXPECT_EQ(json(resume + Arguments{"4"})["steps"], 4);
  EXPECT_EQ(json({"generate", "out.ingot", "--chat", "--prompt", "tin", "--max-tokens",
                  "0"})["prompt_tokens"],
            ids_of("<|im_start|>user\ntin<|im_end|>\n<|im_start|>assistant\n"));
}

}  // namespace
}  // namespace ingot::testing
