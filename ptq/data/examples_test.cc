#include "ptq/data/examples.h"

#include "core/testing.h"

namespace ingot::ptq {
namespace {

using namespace ingot::testing;
using Examples = std::vector<Example>;
using Targets = ExampleLayout::Targets;

struct Contents {
  explicit Contents(std::string_view bytes, const ReadOptions& options = {}) {
    const std::filesystem::path path = scratch_folder() / "data";
    write_file(path, bytes);
    layout = read_examples(path, options,
                           [&](Example&& example) { examples.push_back(std::move(example)); });
  }

  Examples examples;
  ExampleLayout layout;
};

TEST(Examples, AreTheSameHoweverTheyAreSaved) {
  const Examples wanted = {{{"Tin, soft"}, {"1"}}, {{"Café"}, {"0"}}};
  for (const char* saved :
       {"text,label\n\"Tin, soft\",1\nCafé,0\n",
        "\xEF\xBB\xBFSentence;Label;\r\nTin, soft; 1 ;\r\nCafé;0;\r\n;;\r\n",
        ",label,text\n0,1.0,\"Tin, soft\"\n1,0.0,Café\n",
        "sentence\tlabel\tidx\nTin, soft\t1\t0\nCafé\t0\t1",
        R"({"text": "Tin, soft", "label": 1}
           {"label": "0", "text": "Café"})",
        R"([{"review": "Tin, soft", "sentiment": 1.0}, {"review": "Café", "sentiment": 0}])"}) {
    const Contents contents(saved);
    EXPECT_EQ(contents.examples, wanted) << saved;
    EXPECT_EQ(contents.layout.targets, Targets::kLabel) << saved;
  }
}

TEST(Examples, HaveTheLayoutThatTheirFieldsName) {
  const std::vector<std::tuple<std::string, Targets, Example>> cases = {
      {"One line.\r\n\r\n", Targets::kNone, {{"One line."}}},
      {"sentence1,sentence2,score\na,b,3.80\n", Targets::kScore, {{"a", "b"}, {"3.8"}}},
      {"sentence1,sentence2,label\na,b,0.5\n", Targets::kScore, {{"a", "b"}, {"0.5"}}},
      {"premise,hypothesis,label\na,b,TRUE\n", Targets::kLabel, {{"a", "b"}, {"true"}}},
      {R"({"text": "b", "query": "a"})", Targets::kNone, {{"a", "b"}}},
      {R"({"anchor": "a", "positive": "b", "negative": "c"})", Targets::kNone, {{"a", "b", "c"}}},
      {"question,answer,category\na,b,c\n", Targets::kNone, {{"a", "b"}}},
      {"text,score,sentiment\na,5,good\n", Targets::kLabel, {{"a"}, {"good"}}},
      {"text,label,label_text\na,1,good\n", Targets::kLabel, {{"a"}, {"good"}}},
      {"text,positive,negative\na,1,0\n", Targets::kNone, {{"a"}}},
      {"text,labels\na,\"[\"\"x\"\", 2]\"\n", Targets::kLabels, {{"a"}, {"x", "2"}}},
      {R"({"text": "a", "labels": []})", Targets::kLabels, {{"a"}}},
      {R"({"tokens": ["In", "Oslo"], "ner_tags": ["O", "B-LOC"]})",
       Targets::kTags,
       {{"In Oslo"}, {"O", "B-LOC"}, {0, 3}}}};
  for (const auto& [saved, targets, example] : cases) {
    const Contents contents(saved);
    EXPECT_EQ(contents.examples, Examples{example}) << saved;
    EXPECT_EQ(contents.layout.targets, targets) << saved;
  }
  const Contents named("id,body,label\n7,a,x\n", {"body"});
  EXPECT_EQ(named.examples, (Examples{{{"a"}, {"x"}}}));
  EXPECT_THAT(named.layout.file.unused_fields, ::testing::ElementsAre("id"));
}

TEST(Examples, AreRefusedWithTheirCause) {
  for (const auto& [saved, cause] : std::vector<std::pair<std::string, std::string>>{
           {"text,label\na,1\nb,\n", "'label' is null or an empty cell"},
           {"text,label\n ,1\n", "'text' is"},
           {"sentence1;sentence2;score\na;b;3,8\n", "write 1.5 with a point"},
           {"sentence1,sentence2,score\na,b,nan\n", "not a number"},
           {"a fine film\t1\nnot for me\t0\nit drags on\t0\nsuch fun here\t1\nso very dull\t0\n",
            "first row must hold the names"},
           {"{\"text\": \"a\"}\n{\"text\": \"b\", \"label\": 1}", "the first record lacks"},
           {"{\"text\": \"a\", \"label\": 1}\n{\"text\": \"b\", \"label\": [1]}", "is a list"},
           {R"({"query": "a", "pos": ["b", "c"]})", "'pos' is array, not text"},
           {R"({"tokens": ["a", "b"], "tags": ["O"]})", "2 'tokens' and 1 'tags'"},
           {R"({"tokens": ["a"], "ner_tags": [3]})", "by its name"},
           {"text,label\n", "holds no records"}}) {
    EXPECT_THAT([&] { const Contents contents(saved); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr(cause)))
        << saved;
  }
}

}  // namespace
}  // namespace ingot::ptq
