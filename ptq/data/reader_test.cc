// The kinds of file. layouts_test.cc has the layouts of a record.

#include "ptq/data/reader.h"

#include <unistd.h>
#include <zlib.h>

#include "core/io/limits.h"
#include "core/io/limits_testing.h"
#include "ptq/data/reader_testing.h"

namespace ingot::ptq {
namespace {

using std::string_literals::operator""s;
using ::testing::ElementsAre;
using testing::expect_cheap_refusal;
using testing::FailsWith;
using testing::repeated;
using testing::scratch_folder;
using testing::write_file;
using Cases = std::vector<std::pair<std::string, std::string>>;

const std::vector<Record> kPairs = {exchange_of("A 5\" bolt, please", "Bin 4;\nleft"),
                                    exchange_of("Café?", " Yes")};
const std::string kFirst = R"({"question": "A 5\" bolt, please", "answer": "Bin 4;\nleft"})";
const std::string kSecond = R"({"question": "Caf\u00e9?", "answer": " Yes"})";
const std::string kRows = "\"A 5\"\" bolt, please\",\"Bin 4;\nleft\"\nCafé?, Yes\n";
const std::string kCsv = "question,answer\n" + kRows;
const std::string kTsv = "question\tanswer\nA 5\" bolt, please\t\"Bin 4;\nleft\"\nCafé?\t Yes\n";
const std::string kMark = "\xEF\xBB\xBF";

std::string with_line_ends(std::string_view text, std::string_view end) {
  std::string changed;
  for (const char letter : text) changed += letter == '\n' ? end : std::string_view(&letter, 1);
  return changed;
}

// Of characters up to U+00FF.
std::string as_utf16(std::string_view text, bool is_big_endian) {
  std::string wide = is_big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i] == '\xC3' ? static_cast<char>(text[++i] + 0x40) : text[i];
    wide += is_big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  }
  return wide;
}

std::string gzipped(std::string_view bytes, const char* mode = "wb") {
  const std::filesystem::path path = scratch_folder() / "packed";
  gzFile file = gzopen(path.c_str(), mode);
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  std::ifstream packed(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(packed), {}};
}

TEST(DataFiles, EachKindGivesTheSameRecordsWhateverItsName) {
  const std::string jsonl = kFirst + "\n" + kSecond + "\n";
  const Cases kinds = {
      {jsonl, "JSONL"},
      {kMark + kFirst + "\r\n\r\n \t\r\n" + kMark + kSecond, "JSONL"},
      {kFirst + kSecond, "JSONL"},
      {"{\n  " + kFirst.substr(1) + "\n" + kSecond, "JSON"},
      {"[" + kFirst + "," + kSecond + "]", "JSON array"},
      {"\n[\n  " + kFirst + ",\n  " + kSecond + ",\n]\n", "JSON array"},
      {"[" + kFirst + "]\n[" + kSecond + "]\n", "JSON array"},
      {as_utf16(jsonl, false), "JSONL"},
      {gzipped(jsonl), "gzipped JSONL"},
      {gzipped(jsonl.substr(0, 9)) + gzipped("") + gzipped(jsonl.substr(9)) + "\0\0"s,
       "gzipped JSONL"},
      {kCsv, "CSV"},
      {gzipped(kCsv), "gzipped CSV"},
      {kMark + with_line_ends(kCsv, "\r\n"), "CSV"},
      {with_line_ends(kCsv, "\r"), "CSV"},
      {kCsv.substr(0, kCsv.size() - 1), "CSV"},
      {" Question,ANSWER ,\n\n,\n" + kRows + "  \n,,\n", "CSV"},
      {"Parts desk,\n# Exported in May\n,\n" + kCsv, "CSV"},
      {"Conversations,\n" + kCsv, "CSV"},
      {"```csv\n" + kCsv + "```\n", "CSV"},
      {"Conversations\n" + kCsv, "CSV"},
      {kCsv.substr(0, kCsv.find("Café")) + kMark + "question,answer\nCafé?, Yes", "CSV"},
      {",answer,question\n0,\"Bin 4;\nleft\",\"A 5\"\" bolt, please\"\n1, Yes,Café?", "CSV"},
      {"question;answer\nA 5\" bolt, please;\"Bin 4;\nleft\"\nCafé?; Yes", "CSV"},
      {"sep=|\nquestion|answer\nA 5\" bolt, please|\"Bin 4;\nleft\"\nCafé?| Yes", "CSV"},
      {"\"question\", \"answer\"\n\"A 5\"\" bolt, please\", \"Bin 4;\nleft\"\nCafé?, \" Yes\"",
       "CSV"},
      {kTsv, "TSV"},
      {as_utf16(with_line_ends(kTsv, "\r\n"), false), "TSV"},
      {as_utf16(kTsv, true), "TSV"}};
  for (const auto& [bytes, kind] : kinds) {
    for (const char* name : {"data", "data.txt", "data.jsonl", "data.csv"}) {
      const Contents contents = read_bytes(bytes, {}, name);
      EXPECT_EQ(contents.records, kPairs) << bytes;
      EXPECT_EQ(contents.summary.kind, kind) << bytes;
      EXPECT_THAT(contents.summary.unused_fields, ElementsAre()) << bytes;
    }
  }
}

// Each unit's length is odd, so over 65,536 of them a block ends after each of its bytes.
TEST(DataFiles, ABlockMayEndAnywhere) {
  constexpr int kCount = 1 << 16;
  const std::vector<Record> records(kCount, Document{"é\"\n}"});
  const std::string csv = "text\r\n" + repeated("\"é\"\"\r\n}\"\r\n", kCount);
  for (const std::string& bytes : {repeated("{\"text\":\"é\\\"\\n}\"}\r\n\n", kCount), csv,
                                   as_utf16(csv, false), gzipped(csv, "wb0")}) {
    EXPECT_TRUE(read_bytes(bytes).records == records) << bytes.substr(0, 40);
  }
  EXPECT_TRUE(read_bytes(repeated("€ \r\r\n", kCount)).text == repeated("€ \r\n", kCount));
}

TEST(DataFiles, APipeIsReadOnce) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const std::string bytes = gzipped(kCsv);
  ASSERT_EQ(write(ends[1], bytes.data(), bytes.size()), std::ssize(bytes));
  close(ends[1]);
  std::vector<Record> records;
  std::pair<int64_t, int64_t> progress;
  read_data(format("/dev/fd/{}", ends[0]), {},
            {.record = [&](const Record& record) { records.push_back(record); }},
            [&](int64_t done, int64_t total) { progress = {done, total}; });
  close(ends[0]);
  EXPECT_EQ(records, kPairs);
  EXPECT_THAT(progress, ::testing::Pair(std::ssize(bytes), 0));
}

TEST(DataFiles, ProseStaysProseWhateverItsName) {
  std::string counted;
  for (int i = 1; i < 40; ++i) counted += format("Bar {} is poured, and weighs 1,{:03} g.\n", i, i);
  for (const std::string& text :
       {"[1] Smith, J. On bolts.\n[2] Jones, K. On nuts.\n[3] Wu, L. On both.\n"s,
        "[0, 1) is half open.\n"s,
        "[2024-05-01 10:00] [INFO] started\n"s,
        "{Aside} He left.\n"s,
        "{{Infobox}}\nA bolt is a fastener.\n"s,
        "[\"Hello\", she said] and left.\n"s,
        "{\"a\": 1} is how JSON spells an object with one key.\n"s,
        "# The format\n\n" + kFirst + "\n\n" +
            repeated("Each line is one record of the file.\n", 5),
        "Text, images, and sound\n\nAll three are media, as is film.\nSo are books.\n"s,
        "Text\n\nA text is a run of words.\n"s,
        "Question, answer, repeat\n\nSo it goes.\n"s,
        "\"Hello,\" she said.\n\"Go,\" he said.\n\"No,\" she said.\n"s,
        "| Question | Answer |\n|---|---|\n| Why? | So. |\n"s,
        "\tOne paragraph.\n\tAnother.\n\tA third.\n"s,
        "int a;\nint b;\nint c;\n"s,
        repeated("Hello, world\n", 20),
        repeated("It costs 1,000 dollars\n", 20),
        counted,
        "PAR1 is a receptor.\n"s,
        "Conversation\nAnn: Hi\nBob: Hello\n"s,
        "p {font: a,b}\nh1 {font: a,b}\n"s,
        repeated("<|user|>Hi<|assistant|>Hello\n", 3)}) {
    for (const char* name : {"data", "data.json"}) {
      const Contents contents = read_bytes(text, {}, name);
      EXPECT_EQ(contents.text, text);
      EXPECT_EQ(contents.summary.kind, "plain text");
    }
  }
  EXPECT_EQ(read_bytes(gzipped(kMark + "a\r\nb\r")).text, "a\nb\r");
}

TEST(DataFiles, RecordsThatCannotBeReadAreNeverProse) {
  const Cases causes = {
      {"{\"title\": \"a\", \"body\": \"b\"}\n", "this has 'title', 'body'. Rename them"},
      {"{\"data\": [" + kFirst + "]}", "If it holds the records, save that list alone"},
      {"[\"one text\", \"another\"]", "line 1: expected a JSON object"},
      {"[1, 2, 3]\n[4, 5]\n", "line 1: expected a JSON object"},
      {"{'text': 'a'}\n{'text': 'b'}\n", "json.dumps"},
      {"```json\n" + kFirst + "\n```\n", "line 1: expected a JSON object, found ````json`"},
      {"// May\n[\n" + kFirst + "\n]", "line 1: expected a JSON object"},
      {kFirst.substr(20) + "\n" + kFirst + "\n" + kSecond, "line 1: expected a JSON object"},
      {"{\"text\": \"a\n" + kFirst, "line 1: not valid UTF-8 JSON"},
      {kFirst + "\n{\"text\": \"a\"\n" + kFirst, "line 2: not valid UTF-8 JSON"},
      {kFirst + "\n{\"text\":", "line 2: not valid UTF-8 JSON"},
      {"[" + kFirst + ",\n", "cut short"},
      {R"({"text": "a", "text": "b"})", "the key 'text' twice"},
      {"title,body\n" + kRows, "row 2: a record needs"},
      {"Report\n\ntitle;body\na;b\nc;d\n", "this has 'title', 'body'"},
      {"type,body\ntext,a\ntext,b\n", "this has 'type', 'body'"},
      {repeated("Where is it?,In bin 4.\n", 3), "first row must hold the names"},
      {repeated("\"Go\" means what?\tTo leave.\n", 3), "begins with a quote"},
      {"question,answer\nWell, why?,So.\n", "row 2: it has 3 cells, but the header names 2"},
      {kCsv + "Why?,\n", "row 4 (line 5): 'answer' is null or an empty cell"},
      {kCsv + "Why?,\"So", "the file ends within it"},
      {"question\tanswer\n\"Go\" means?\tLeave.\nWhy?\t\"So\"\n",
       "row 2: a cell begins with a quote"},
      {"question,answer,answer\na,b,c\n", "both 'answer' and 'answer'"},
      {"question,answer\n", "is empty"},
      {"id,question,answer\nTotal,,\n", "'question' is null or an empty cell"},
      {R"({"text": {"0": "a", "1": "b"}})", "orient="},
      {"question, answer\nWell, why?, So, then.\n", "it has 4 cells"},
      {"[]", "is empty"},
      {" \n", "is empty"},
      {"", "is empty"}};
  for (const auto& [bytes, cause] : causes) expect_refusal(bytes, cause);
  EXPECT_THAT([] { read_bytes("prompt\nWhy?\n", {}, "data.csv"); },
              FailsWith(ErrorCode::kInvalidArgument, "this has 'prompt'"));
}

TEST(DataFiles, CellsMayHoldLists) {
  const std::string messages =
      R"("[{""role"": ""user"", ""content"": ""a""}, {""role"": ""assistant"", ""content"": ""b""}]")";
  const std::vector<Record> expected = {exchange_of("a", "b")};
  EXPECT_EQ(read_bytes("messages\n" + messages).records, expected);
  EXPECT_EQ(read_bytes("id,messages,tools\n7," + messages + ",[]").records, expected);
  EXPECT_EQ(read_bytes("messages\tid\n"
                       R"([{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}])"
                       "\t7")
                .records,
            expected);
  EXPECT_EQ(read_bytes("id,chat\n7," + messages, {"chat"}).records, expected);
  EXPECT_EQ(read_bytes(R"(prompt,completion
"[{""role"": ""user"", ""content"": ""a""}]",b)")
                .records,
            expected);
  EXPECT_THAT(read_bytes("question,answer\na,\"[{\"\"value\"\": 1}]\"").records,
              ElementsAre(Record(exchange_of("a", R"([{"value": 1}])"))));
  for (const std::string header : {"messages,id", "prompt,completion"})
    expect_refusal(header + "\n\"[{'role': 'user', 'content': 'a'}]\",b\n", "json.dumps");
}

TEST(DataFiles, TheTextColumnIsTheDocument) {
  const std::vector<Record> expected = {Document{"a, b"}, Document{"c"}};
  EXPECT_EQ(read_bytes("Id,Body\n1,\"a, b\"\n2,\n3,c\n", {"body"}).records, expected);
  EXPECT_EQ(read_bytes("body\na, b\nc\n", {"body"}).records, expected);
  EXPECT_EQ(read_bytes("text\n\"a, b\"\nc\n").records, expected);
  EXPECT_EQ(
      read_bytes(R"({"body": "a, b", "chosen": "x"} {"body": ""} {"body": "c"})", {"body"}).records,
      expected);
  EXPECT_THAT(read_bytes("text\nuser;assistant\n", {}, "data.csv").records,
              ElementsAre(Record(Document{"user;assistant"})));
  expect_refusal(kFirst, "no field 'body' among 'question', 'answer'", {"body"});
  expect_refusal("Only words.\n", "neither JSON nor a table", {"body"});
}

TEST(DataFiles, AVisitorsErrorGetsItsPlace) {
  const Cases places = {{"\n" + kFirst + "\n\n" + kSecond, "data, line 4: no"},
                        {"[" + kFirst + "," + kSecond + "]", "data, line 1, record 2: no"},
                        {"Title\n" + kCsv, "data, row 4 (line 5): no"}};
  const std::filesystem::path path = scratch_folder() / "data";
  const auto refuse_second = [](const Record& record) {
    if (record == kPairs[1]) fail(ErrorCode::kNumeric, "no");
  };
  for (const auto& [bytes, place] : places) {
    write_file(path, bytes);
    EXPECT_THAT([&] { read_data(path, {}, {.record = refuse_second}); },
                FailsWith(ErrorCode::kNumeric, place));
  }
}

TEST(DataFiles, OtherFormatsAndEncodingsAreNamed) {
  const std::string packed = gzipped(kCsv);
  std::string damaged = packed;
  damaged[damaged.size() - 6] ^= 1;
  const Cases causes = {{"PAR1\x15\4", "data.jsonl'"},
                        {gzipped("PAR1\x15\4"), "pyarrow.parquet"},
                        {"ARROW1\0\0"s, "Arrow"},
                        {"PK\3\4 xl/workbook.xml", "xlsx"},
                        {"PK\3\4", "zip"},
                        {"\x28\xB5\x2F\xFD", "zstd"},
                        {"BZh91AY&SY", "bzip2"},
                        {gzipped(std::string(257, '\0') + "ustar\0"s), "tar"},
                        {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
                        {damaged, "damaged gzip"},
                        {packed + kRows, "damaged gzip"},
                        {kCsv + "Caf\xE9,a\n", "line 5: not valid UTF-8 at the byte 0xE9"},
                        {repeated("Words.\n", 20'000) + "\xC3", "line 20001: not valid UTF-8"},
                        {as_utf16(kCsv, false).substr(2, 20), "line 1 holds NUL bytes"},
                        {as_utf16(kCsv, false) + "a", "line 5: not valid UTF-16"}};
  for (const auto& [bytes, cause] : causes) expect_refusal(bytes, cause);
  for (size_t size = 2; size < packed.size(); ++size)
    expect_refusal(packed.substr(0, size), "cut short");
  EXPECT_THAT([] { contents_of(scratch_folder() / "none"); },
              FailsWith(ErrorCode::kNotFound, "none"));
  EXPECT_THAT([] { contents_of(scratch_folder()); }, FailsWith(ErrorCode::kIo, "directory"));
}

TEST(DataFiles, ARecordPastALimitIsRefusedCheaply) {
  const std::filesystem::path path = scratch_folder() / "data";
  const auto expect_limit = [&](const std::string& bytes, const std::string& cause) {
    write_file(path, bytes);
    expect_cheap_refusal([&] { contents_of(path); }, cause, 256);
  };
  const std::string book(limits::kRecordBytes, 'a');
  expect_limit(kFirst + "\n{\"text\": \"" + book + "\"}", "line 2: .*64000000 bytes");
  expect_limit("id,text\n1,\"" + book + "\"", "row 2: .*64000000 bytes");
  expect_limit("id,text\n" + std::string(1 << 24, ','), "row 2: .*100000 cells");
  expect_limit("{\"a\": " + std::string(1 << 20, '['), "64 levels");
  expect_limit("{\"messages\": \"" + std::string(1 << 20, '[') + "\"}", "64 levels");
  expect_limit("{\"a\": [" + repeated("0,", limits::kJsonValues) + "0]}", "8000000 JSON values");
  std::string keys = "{";
  for (int i = 0; i < 200'000; ++i) keys += "\"" + std::to_string(i) + "\": 0,";
  expect_limit(keys + "\"a\": 0}", "a record needs");
}

// The file is several times the memory that its reader is allowed.
TEST(DataFiles, MemoryDoesNotGrowWithTheFile) {
  const std::filesystem::path path = scratch_folder() / "data";
  const std::string words(500, 'a');
  constexpr int kCount = 50'000;
  for (const auto& [start, unit] : Cases{{"", "{\"text\": \"" + words + "\"}\n"},
                                         {"[", "{\"text\": \"" + words + "\"},"},
                                         {"id,text\n", "1," + words + "\n"}}) {
    {
      std::ofstream file(path);
      file << start;
      for (int i = 0; i < kCount; ++i) file << unit;
    }
    int count = 0;
    const auto stop_at_last = [&](const Record&) { require(++count < kCount, "all were read"); };
    expect_cheap_refusal([&] { read_data(path, {}, {.record = stop_at_last}); }, "all were read",
                         8);
  }
}

}  // namespace
}  // namespace ingot::ptq
