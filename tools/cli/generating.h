#pragma once

#include <optional>

#include "core/cluster/mesh.h"
#include "runtime/session.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

// What `generate` and `chat` share: a session, and the flags as its options.
class Generating {
 public:
  Generating(const CommonFlags& common, const GenerateFlags& flags, int64_t usual_max_tokens);
  Generating(const Generating&) = delete;
  Generating& operator=(const Generating&) = delete;

  const Mesh& mesh() const { return mesh_; }
  runtime::Session& session() { return session_; }
  const runtime::GenerateOptions& options() const { return options_; }
  // Streams to standard output, unless that is to hold JSON.
  runtime::TextCallback printer() const;

 private:
  bool is_quiet_;
  std::shared_ptr<Backend> backend_;
  const Mesh& mesh_;
  runtime::Session session_;
  std::optional<runtime::Session> draft_;
  runtime::GenerateOptions options_;
};

}  // namespace ingot::cli
