// `qat`, `eval` and a size, on encoders.

#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

using ::testing::ElementsAre;

class EncoderTraining : public Command {
 protected:
  // A word of each text gives its label away.
  EncoderTraining() {
    std::string labelled = "text,label\n";
    std::string pairs = "query,positive\n";
    std::string tagged;
    for (int i = 0; i < 120; ++i) {
      labelled += format("Bar {} is {},{}\n", i, i % 2 == 0 ? "in the fire" : "on a barge",
                         i % 2 == 0 ? "Hot" : "Cold");
      pairs += format("Where is bar {0}?,The clerk stamps {0} on it.\n", i);
      tagged += Json{{"tokens", {"Bar", std::to_string(i), "is", "iron"}},
                     {"tags", {"O", "O", "O", "B-METAL"}}}
                    .dump() +
                "\n";
    }
    write_file(work_ / "labelled.csv", labelled);
    write_file(work_ / "pairs.csv", pairs);
    write_file(work_ / "tagged.jsonl", tagged);
  }

  static std::string model(const std::string& name) {
    return fs::absolute("testdata/encoders/" + name);
  }
  static Arguments qat(const std::string& name, const Arguments& more) {
    return Arguments{"qat", model(name),     "-o",  "out.ingot", "--calib-size",
                     "16",  "--eval-tokens", "1000"} +
           more;
  }
};

TEST_F(EncoderTraining, DistilsWithNoData) {
  for (const auto& [name, distance] :
       {std::pair("bert_embed", "cosine"), {"bert_rerank", "kl"}, {"roberta_tag", "kl"}}) {
    const Json result = json(qat(name, {"--steps", "30", "--report", "report.html"}));
    const Json& rows = result["comparison"];
    const auto gap = [&](const char* key) {
      return std::abs(rows[key][distance].get<double>() - rows["float"][distance].get<double>());
    };
    EXPECT_LT(gap("qat"), gap("rtn")) << name;
    EXPECT_LE(gap("qat"), gap("start")) << name;
    EXPECT_THAT(contents("report.html"), HasSubstr("held-out examples of made-up text"));
  }
}

TEST_F(EncoderTraining, TeachesABareModelItsLabelsByDefault) {
  for (const char* train : {"all", "lora", "scales"}) {
    const Json result =
        json(qat("mpnet_embed", {"--data", "labelled.csv", "--train", train, "--lr", "0.01"}));
    EXPECT_EQ(result["records"], 120);
    EXPECT_EQ(result["held_out_records"], 12);
    EXPECT_EQ(result["comparison"]["qat"]["accuracy"], 1) << train;
    EXPECT_THAT(json({"classify", "out.ingot", "--text", "Bar 500 is in the fire", "--text",
                      "Bar 501 is on a barge"})["labels"]
                    .get<Arguments>(),
                ElementsAre("Hot", "Cold"))
        << train;
  }
  json(qat("mpnet_embed", {"--data", "tagged.jsonl", "--lr", "0.01"}));
  EXPECT_EQ(json({"classify", "out.ingot", "--text", "Bar 500 is iron"})["spans"][0][0]["text"],
            "iron");
  EXPECT_EQ(json({"eval", "out.ingot", "--data", "tagged.jsonl"})["f1"], 1);
}

TEST_F(EncoderTraining, KeepsAHeadThatFits) {
  const Arguments data = {"--data", "labelled.csv", "--steps", "40"};
  EXPECT_THAT(run(qat("distilbert_classify", data)).errors, HasSubstr("add --loss ce"));
  const Json rows = json(
      qat("distilbert_classify", data + Arguments{"--loss", "ce", "--lr", "0.01"}))["comparison"];
  EXPECT_GT(rows["qat"]["accuracy"], rows["float"]["accuracy"]);
  EXPECT_THAT(json({"classify", "out.ingot", "--text", "a"})["all_labels"].get<Arguments>(),
              ElementsAre("cold", "warm", "hot"));

  // An embedder stays one, unless it is asked to learn.
  EXPECT_THAT(run(qat("bert_embed", data)).errors, HasSubstr("Only the texts are used"));
  EXPECT_EQ(json({"embed", "out.ingot", "--text", "a"})["embeddings"][0].size(), 20);
}

TEST_F(EncoderTraining, LearnsPairsAndAgreesWithEval) {
  const Json rows =
      json(qat("qwen3_embed", {"--data", "pairs.csv", "--eval-data", "pairs.csv", "--loss", "ce",
                               "--lr", "0.01", "--checkpoint", "kept"}))["comparison"];
  EXPECT_GT(rows["qat"]["mrr"], rows["float"]["mrr"].get<double>() + 0.1);
  const Arguments scoring = {"--data", "pairs.csv", "--reference", model("qwen3_embed")};
  const Json scored = json(Arguments{"eval", "out.ingot"} + scoring);
  EXPECT_NEAR(scored["mrr"], rows["qat"]["mrr"], 1e-9);
  EXPECT_NEAR(scored["reference_mrr"], rows["float"]["mrr"], 1e-9);
  EXPECT_NEAR(scored["cosine"], rows["qat"]["cosine"], 1e-9);
  EXPECT_EQ(json(Arguments{"eval", "kept"} + scoring), scored);
  json({"convert", "kept", "-o", "converted.ingot"});
  EXPECT_EQ(contents("converted.ingot"), contents("out.ingot"));
}

TEST_F(EncoderTraining, GoesOnFromAQuantizedFile) {
  json({"quantize", model("mpnet_embed"), "-o", "start.ingot", "--scheme", "w4a8", "--calib-size",
        "8"});
  const Arguments learn = {"--data", "labelled.csv", "--lr", "0.01"};
  EXPECT_EQ(json(qat("mpnet_embed",
                     learn + Arguments{"--start", "start.ingot"}))["comparison"]["qat"]["accuracy"],
            1);
  fs::rename(work_ / "out.ingot", work_ / "taught.ingot");
  const Json again = json(
      qat("mpnet_embed", {"--data", "labelled.csv", "--start", "taught.ingot", "--steps", "1"}));
  EXPECT_EQ(again["comparison"]["start"]["accuracy"], 1);
  EXPECT_FALSE(again["comparison"].contains("float"));
  expect_refusal(qat("mpnet_embed", {"--start", "taught.ingot"}), 1, "another head");
}

TEST_F(EncoderTraining, ResumesWithTheCheckpointsHead) {
  json(qat("mpnet_embed", {"--data", "labelled.csv", "--steps", "2", "--checkpoint", "kept"}));
  write_file(work_ / "hot.csv", "text,label\na,hot\n");
  json(qat("mpnet_embed", {"--data", "hot.csv", "--steps", "4", "--checkpoint", "kept", "--resume",
                           "--new-data"}));
  EXPECT_THAT(json({"classify", "out.ingot", "--text", "a"})["all_labels"].get<Arguments>(),
              ElementsAre("Cold", "Hot"));
}

TEST_F(EncoderTraining, IsJudgedOnWholeTexts) {
  const Json result =
      json(qat("mpnet_embed", {"--data", "labelled.csv", "--eval-data", "labelled.csv", "--lr",
                               "0.01", "--steps", "40", "--context", "12"}));
  EXPECT_EQ(json({"eval", "out.ingot", "--data", "labelled.csv"})["accuracy"],
            result["comparison"]["qat"]["accuracy"]);
}

TEST_F(EncoderTraining, ReadsLabelsByNameByNumberAndAsFlags) {
  const Arguments score = {"eval", model("xlmr_classify"), "--data", "sets.jsonl"};
  const auto write = [&](const Json& first, const Json& second) {
    write_file(work_ / "sets.jsonl", Json{{"text", "a"}, {"labels", first}}.dump() + "\n" +
                                         Json{{"text", "b"}, {"labels", second}}.dump());
  };
  write({"hot"}, Json::array({"cold", "warm"}));
  const Json by_name = json(score);
  write({2}, {0, 1});
  EXPECT_EQ(json(score), by_name);
  EXPECT_THAT(run(score).errors, HasSubstr("0 is cold, 1 is warm, 2 is hot"));
  write({0, 0, 1}, {1, 1, 0});
  EXPECT_EQ(json(score), by_name);
  write({0, 0, 1}, {1, 0});
  expect_refusal(score, 1, "has a label twice");
}

TEST_F(EncoderTraining, FitsASize) {
  const int64_t whole =
      json({"quantize", model("modernbert_classify"), "-o", "out.ingot"})["bytes"];
  const std::string size = std::to_string(whole - 8000);
  EXPECT_LE(json({"quantize", model("modernbert_classify"), "-o", "out.ingot", "--size", size,
                  "--calib-size", "4"})["bytes"],
            whole - 8000);
  EXPECT_LE(json(qat("modernbert_classify", {"--size", size, "--steps", "3"}))["bytes"],
            whole - 8000);
  EXPECT_LT(json({"eval", "out.ingot", "--data", "data.txt", "--reference",
                  model("modernbert_classify")})["kl"],
            0.01);
}

TEST_F(EncoderTraining, SaysWhatDoesNotFit) {
  write_file(work_ / "other.csv", "text,label\na,tepid\n");
  write_file(work_ / "scores.csv", "query,passage,score\na,b,5\nc,d,0\n");
  expect_refusal({"eval", model("distilbert_classify"), "--data", "other.csv"}, 1,
                 "no label 'tepid'; it has cold, warm, hot");
  expect_refusal({"eval", model("bert_embed"), "--data", "data.txt"}, 1,
                 "compare with a --reference");
  expect_refusal(
      {"eval", model("bert_embed"), "--data", "data.txt", "--reference", model("mpnet_embed")}, 1,
      "another head");
  expect_refusal({"eval", llama_, "--data", "data.txt", "--reference", model("bert_embed")}, 1,
                 "use `embed`");
  expect_refusal(qat("bert_rerank", {"--data", "scores.csv", "--loss", "ce"}), 1,
                 "from 0 to 5; scale it");
  expect_refusal(qat("bert_embed", {"--data", "data.txt", "--loss", "ce"}), 1,
                 "needs something to learn");
  write_file(work_ / "stray.csv", contents("labelled.csv") + "Bar 999,wram\n");
  expect_refusal(qat("distilbert_classify", {"--data", "stray.csv", "--loss", "ce"}), 1,
                 "no label 'wram'");
  expect_refusal(qat("bert_embed", {"--data", "pairs.csv", "--loss", "ce", "--batch", "1"}), 1,
                 "need at least 2");
  expect_refusal(qat("mpnet_embed", {"--data", "other.csv"}), 1, "at least two different labels");
  expect_refusal(qat("mpnet_embed", {"--data", "labelled.csv", "--eval-data", "other.csv"}), 1,
                 "other.csv: the model has no label 'tepid'");
  expect_refusal(qat("mpnet_embed", {"--data", "labelled.csv", "--memory-budget", "1"}), 1, "MiB");
  EXPECT_FALSE(fs::exists(work_ / "out.ingot"));
}

}  // namespace
}  // namespace ingot::testing
