#pragma once

// Distillation a block at a time.
//
// The text goes through the teacher and the student side by side. Each linear layer is fitted to
// give the teacher's output from the student's input, and the last of a branch to bring the whole
// residual stream back to the teacher's. error_moments.h solves that exactly, and GPTQ rounds the
// result. Every token teaches as many numbers as the stream is wide, where a loss at the logits
// teaches a few, so this learns from far less text than gradient steps do.
//
// It holds the two streams and one block's work, and forms no gradient.

#include <cstdint>
#include <memory>
#include <vector>

#include "core/autograd/training_backend.h"
#include "core/progress.h"
#include "ptq/calibration_data.h"
#include "qat/error_moments.h"
#include "runtime/model/transformer.h"
#include "runtime/split.h"

namespace ingot::qat {

// The most tokens in one pass, unless a window is longer.
inline constexpr int64_t kMostBlockPassTokens = 2048;

// The ranks of the mesh make the same calls. They share out the groups of windows, and the rows to
// round.
class BlockDistiller {
 public:
  struct Seconds {
    double reading = 0;  // What grows with the text.
    double solving = 0;
  };

  // `student` is a quantized form of `original`. Its blocks' packed weights are replaced, on the
  // same kinds of grid. Both models and the back end outlive the distiller.
  BlockDistiller(const runtime::ModelData& original, runtime::ModelData& student,
                 std::vector<ptq::WindowGroup> groups, TrainingBackend& backend,
                 const Mesh& mesh = {});

  int64_t blocks_done() const { return blocks_done_; }
  int64_t tokens() const;

  // Each goes through the next block. The second leaves it as it is, for one that is done already.
  // If `progress` throws, the student is still a whole model, but the distiller is of no more use.
  Seconds distil_next(const Progress& progress = {});
  void pass_next(const Progress& progress = {});
  // The blocks to come read only the first groups that fit, and at least two.
  void shorten_to(int64_t tokens);
  const std::vector<ptq::WindowGroup>& groups() const { return groups_; }

 private:
  // One of this rank's groups. Each stream is [tokens, width].
  struct Streams {
    size_t group;
    Tensor teacher;
    Tensor student;
  };

  std::vector<runtime::LinearGroup> next_layers() const;
  runtime::Transformer next_teacher() const;
  ErrorMoments gather(const runtime::Transformer& teacher, const runtime::LinearGroup& layers,
                      const Progress& progress);
  void solve(const runtime::LinearGroup& layers, ErrorMoments moments);
  void run_branch(const runtime::Transformer& model, const runtime::LinearGroup& last,
                  Tensor Streams::* stream, const Progress& progress);

  const runtime::ModelData& original_;
  runtime::ModelData& student_;
  std::vector<ptq::WindowGroup> groups_;
  TrainingBackend& backend_;
  runtime::Split split_;
  std::vector<Streams> streams_;
  runtime::Workspace teachers_space_;
  runtime::Workspace students_space_;
  int64_t blocks_done_ = 0;
};

}  // namespace ingot::qat
