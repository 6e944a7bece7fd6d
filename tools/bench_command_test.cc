#include "tools/command_testing.h"

namespace ingot::testing {
namespace {

class Bench : public Command {
 protected:
  Bench() { json({"quantize", llama_, "-o", "q.ingot", "--method", "rtn"}); }

  // A stand-in for llama-bench, which logs its arguments and checks that it was given a GGUF file.
  std::string peer(const std::string& help, const std::string& ending) {
    const fs::path path = work_ / "my peer";
    write_file(path, format("#!/bin/sh\n[ \"$1\" = --help ] && exec echo {}\n"
                            "[ \"$(head -c 4 \"$2\")\" = GGUF ] || exit 3\n"
                            "shift 2; echo \"$*\" >> calls\n{}\n",
                            help, ending));
    fs::permissions(path, fs::perms::owner_all);
    return path;
  }

  Arguments bench_ = {"bench",     "model", "q.ingot",   "--decode", "4",
                      "--repeats", "1",     "--threads", "1"};
};

TEST_F(Bench, ComparesWithThePeersBestSettings) {
  const std::string program = peer("--n-depth", R"(
    case "$*" in *"-n 0"*"-x 1" | *"-p 0"*"-x 2") speed=20;; *) speed=10;; esac
    echo "[{\"samples_ts\": [1, $speed]}]")");
  const Json result =
      json(bench_ + Arguments{"--prefill", "8", "--peer", program, "--peer-settings", "-x 1",
                              "--peer-settings", "-x 2", "--depth", "5"});
  EXPECT_EQ(result["prefill_peer"]["settings"], "-x 1");
  EXPECT_EQ(result["decode_peer"]["settings"], "-x 2");
  EXPECT_DOUBLE_EQ(result["decode_peer"]["ratio"],
                   result["decode_tokens_per_s"].get<double>() / 20);
  EXPECT_GT(result["decode_share_of_limit"], 0);
  EXPECT_THAT(contents("calls"), HasSubstr("-t 1 -o json -p 0 -n 4 -d 5 -r 1 -x 2\n"));
}

TEST_F(Bench, SaysWhyAPeerGaveNoSpeed) {
  const Arguments with = bench_ + Arguments{"--prefill", "0", "--depth", "5", "--peer"};
  expect_refusal(with + Arguments{"./none"}, 1, "cannot run ./none");
  expect_refusal(with + Arguments{peer("", "echo no model >&2; exit 1")}, 1,
                 "ending with: no model");
  EXPECT_THAT(contents("calls"), HasSubstr("-gp 5,4"));
}

TEST_F(Bench, ProfilesByOperation) {
  const Json result = json(bench_ + Arguments{"--profile", "--conversations", "3"});
  for (const char* operation :
       {"norm, q_proj, k_proj, v_proj", "rotate, attend", "lm_head", "sample"})
    EXPECT_GT(result["decode_microseconds_per_token"].value(operation, 0.0), 0) << operation;
}

TEST_F(Bench, GuessingAheadKeepsTheText) {
  const Arguments generate = {"generate",     "q.ingot", "--prompt", "the fire, the fire, the",
                              "--max-tokens", "40"};
  const Json plain = json(generate);
  for (const Arguments& flags : {Arguments{"--lookup"}, Arguments{"--draft", llama_}}) {
    const Json result = json(generate + flags);
    EXPECT_EQ(result["tokens"], plain["tokens"]);
    EXPECT_GT(result["guessed_tokens"], 0);
  }
}

}  // namespace
}  // namespace ingot::testing
