#include "tools/bench/peer.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <sstream>
#include <system_error>

#include "core/io/file.h"
#include "core/io/json.h"
#include "runtime/interchange/export/export.h"

namespace ingot::bench {
namespace {

namespace fs = std::filesystem;

constexpr size_t kShownErrorBytes = 600;

fs::path make_temporary_folder() {
  std::string name = fs::temp_directory_path() / "ingot-bench-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    fail(ErrorCode::kIo, "cannot make {}: {}", name, std::generic_category().message(errno));
  return name;
}

}  // namespace

Peer::Peer(fs::path program, const runtime::ModelData& model, int threads)
    : program_(std::move(program)), folder_(make_temporary_folder()), threads_(threads) {
  try {
    takes_depth_ = run({"--help"}).find("--n-depth") != std::string::npos;
    exporting::write_gguf(folder_ / "model.gguf", model);
  } catch (...) {
    fs::remove_all(folder_);
    throw;
  }
}

Peer::~Peer() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

// A first run warms the peer up, as one does us. Filling a cache does that too.
double Peer::prefill_speed(int64_t tokens, int64_t depth, const std::string& settings) const {
  if (depth == 0) return speed(format("-p {} -n 0 -r 2 {}", tokens, settings));
  require(takes_depth_, "{} cannot time a prefill at a depth; add --prefill 0", program_.string());
  return speed(format("-p {} -n 0 -d {} -r 1 {}", tokens, depth, settings));
}

double Peer::decode_speed(int64_t tokens, int64_t depth, const std::string& settings) const {
  if (depth == 0) return speed(format("-p 0 -n {} -r 2 {}", tokens, settings));
  if (takes_depth_) return speed(format("-p 0 -n {} -d {} -r 1 {}", tokens, depth, settings));
  return speed(format("-p 0 -n 0 -gp {},{} -r 1 {}", depth, tokens, settings));
}

double Peer::speed(const std::string& test) const {
  std::vector<std::string> arguments = {"-m", folder_ / "model.gguf"};
  std::istringstream words(format("-t {} -o json {}", threads_, test));
  std::copy(std::istream_iterator<std::string>(words), {}, std::back_inserter(arguments));
  const std::string output = run(std::move(arguments));
  return reading_json(format("the output of {}", program_.string()), [&] {
    // A setting with several values gives a result for each.
    double best = 0;
    for (const Json& result : Json::parse(output))
      best = std::max<double>(best, result.at("samples_ts").back());
    if (best <= 0) fail(ErrorCode::kCorrupt, "it holds no speed");
    return best;
  });
}

std::string Peer::run(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), program_);
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(),
                         [](std::string& text) { return text.data(); });
  const fs::path output = folder_ / "output";
  const fs::path errors = folder_ / "errors";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [descriptor, path] :
       {std::pair(STDOUT_FILENO, &output), {STDERR_FILENO, &errors}})
    posix_spawn_file_actions_addopen(&actions, descriptor, path->c_str(),
                                     O_WRONLY | O_CREAT | O_TRUNC, 0600);
  pid_t child = 0;
  const int cause = posix_spawnp(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (cause != 0) {
    fail(ErrorCode::kIo, "cannot run {}: {}", program_.string(),
         std::generic_category().message(cause));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) {
    const std::string text = read_file(errors);
    fail(ErrorCode::kIo, "{} failed, ending with: {}", program_.string(),
         text.substr(text.size() - std::min(text.size(), kShownErrorBytes)));
  }
  return read_file(output);
}

}  // namespace ingot::bench
