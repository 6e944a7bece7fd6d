#pragma once

// Runs the built command as a user would.

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <sstream>
#include <thread>

#include "core/io/file.h"
#include "core/io/json.h"
#include "core/testing.h"

namespace ingot::testing {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using Arguments = std::vector<std::string>;

inline Arguments operator+(Arguments first, const Arguments& second) {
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
    arguments = program_ + arguments;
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
    if (in_child_) in_child_();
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

  std::vector<Json> log_lines() {
    std::vector<Json> lines;
    std::istringstream log(contents("log.jsonl"));
    for (std::string line; std::getline(log, line);) lines.push_back(parse_json_object(line));
    return lines;
  }

  std::string contents(const std::string& name) { return read_file(work_ / name); }

  fs::path root_ = scratch_folder();
  fs::path work_ = root_ / "my wörk";
  Arguments program_ = {"tools/ingot"};
  std::string text_;
  rlim_t file_size_limit_ = RLIM_INFINITY;
  std::function<void()> in_child_;  // Runs in the new process, just before the command does.
  std::string llama_ = fs::absolute("testdata/tiny_llama");
  std::string gpt2_ = fs::absolute("testdata/tiny_gpt2");
  Arguments qat_ = {"qat", llama_, "-o", "out.ingot", "--context", "16", "--eval-tokens", "64"};
};

}  // namespace ingot::testing
