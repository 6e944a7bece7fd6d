// A kill, and a full disk, at the points at which each verb changes a file. Of a long run of writes
// only some are tried, unless INGOT_EVERY_WRITE is set; faults_test.cc tries all of each kind of
// file.

#include <map>

#include "tools/command_testing.h"
#include "tools/robustness/disk_faults.h"

namespace ingot::testing {
namespace {

using Contents = std::map<fs::path, std::string>;

class VerbFaults : public Command, public ::testing::WithParamInterface<Fault> {
 protected:
  Contents files() const {
    Contents found;
    for (const fs::path& file : fs::recursive_directory_iterator(work_)) {
      // These hold times, which differ from run to run.
      const bool has_times = file.extension() == ".html" ||
                             file.filename() == "checkpoint.safetensors" ||
                             file.extension() == ".jsonl";
      found[file.lexically_relative(work_)] =
          fs::is_directory(file) || has_times ? "" : read_file(file);
    }
    return found;
  }

  Ending strike(Arguments verb, int point) {
    verb = program_ + verb + Arguments{"--threads", "1"};
    const auto job = [&] {
      std::vector<char*> argv;
      for (std::string& argument : verb) argv.push_back(argument.data());
      argv.push_back(nullptr);
      setenv("BUILD_WORKING_DIRECTORY", work_.c_str(), 1);
      for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) close(stream);
      execv(argv[0], argv.data());
    };
    return run_with_fault(job, GetParam(), point,
                          std::getenv("INGOT_EVERY_WRITE") != nullptr ? 1 : 97);
  }

  // `earlier` writes the files that `verb` then replaces with others.
  void expect_each_file_whole(const Arguments& earlier, const Arguments& verb) {
    json(earlier);
    const Contents before = files();
    fs::copy(work_, root_ / "before", fs::copy_options::recursive);
    json(verb + Arguments{"--threads", "1"});
    const Contents after = files();
    ASSERT_TRUE(before != after);
    Ending ending = Ending::kOther;
    for (int point = 0; ending != Ending::kUntouched && !HasFailure(); ++point) {
      SCOPED_TRACE(format("point {}", point));
      fs::remove_all(work_);
      fs::copy(root_ / "before", work_, fs::copy_options::recursive);
      ending = strike(verb, point);
      ASSERT_NE(ending, Ending::kOther);
      expect_whole(before, after, ending);
      if (ending == Ending::kUntouched) RecordProperty("points", point);
      ASSERT_TRUE(ending != Ending::kUntouched || point > 5);
    }
  }

  void expect_whole(const Contents& before, const Contents& after, Ending ending) {
    const Contents found = files();
    for (const auto& [name, bytes] : before) {
      ASSERT_TRUE(found.contains(name)) << name;
      EXPECT_TRUE(found.at(name) == bytes || found.at(name) == after.at(name)) << name;
    }
    // A finished file has a hidden name for a moment, which the next writer removes.
    for (const auto& [name, bytes] : found)
      EXPECT_TRUE(before.contains(name) ||
                  (ending == Ending::kKilled && name.string().find(".ingot-") != std::string::npos))
          << name;
    if (before.contains("ck")) json({"inspect", "ck"});
  }
};

TEST_P(VerbFaults, Quantize) {
  const Arguments verb = {"quantize", llama_,         "-o",      "o.ingot",      "--data",
                          "data.txt", "--calib-size", "1",       "--save-stats", "stats",
                          "--report", "r.html",       "--scheme"};
  expect_each_file_whole(verb + Arguments{"fp8"}, verb + Arguments{"int8"});
}

TEST_P(VerbFaults, Qat) {
  const Arguments verb = {"qat",           llama_,      "-o",           "o.ingot", "--data",
                          "data.txt",      "--context", "16",           "--batch", "1",
                          "--eval-tokens", "0",         "--checkpoint", "ck",      "--log",
                          "log.jsonl",     "--report",  "r.html",       "--steps"};
  expect_each_file_whole(verb + Arguments{"1"}, verb + Arguments{"2", "--resume"});
}

TEST_P(VerbFaults, Convert) {
  expect_each_file_whole({"convert", gpt2_, "-o", "o.ingot"}, {"convert", llama_, "-o", "o.ingot"});
}

TEST_P(VerbFaults, ExportOfAFile) {
  expect_each_file_whole({"export", gpt2_, "-o", "o.gguf"}, {"export", llama_, "-o", "o.gguf"});
}

TEST_P(VerbFaults, ExportOfAFolder) {
  expect_each_file_whole({"export", gpt2_, "-o", "o"}, {"export", llama_, "-o", "o"});
}

TEST_P(VerbFaults, Eval) {
  const Arguments flags = {"--data", "data.txt", "--max-tokens", "16", "--save-logits", "logits"};
  expect_each_file_whole(Arguments{"eval", gpt2_} + flags, Arguments{"eval", llama_} + flags);
}

INSTANTIATE_TEST_SUITE_P(Each, VerbFaults, ::testing::Values(Fault::kKill, Fault::kFullDisk),
                         [](const auto& test) {
                           return test.param == Fault::kKill ? "Kill" : "FullDisk";
                         });

}  // namespace
}  // namespace ingot::testing
