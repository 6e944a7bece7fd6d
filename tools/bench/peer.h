#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "runtime/model/model_data.h"

namespace ingot::bench {

// The llama-bench of llama.cpp or of ik_llama.cpp, with a temporary GGUF export of a model.
class Peer {
 public:
  Peer(std::filesystem::path program, const runtime::ModelData& model, int threads);
  ~Peer();
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;

  // Tokens a second, in one run. `settings` are further arguments, with spaces between them.
  double prefill_speed(int64_t tokens, int64_t depth, const std::string& settings) const;
  double decode_speed(int64_t tokens, int64_t depth, const std::string& settings) const;

 private:
  double speed(const std::string& test) const;
  // Returns its standard output.
  std::string run(std::vector<std::string> arguments) const;

  std::filesystem::path program_;
  std::filesystem::path folder_;
  int threads_;
  bool takes_depth_ = false;
};

}  // namespace ingot::bench
