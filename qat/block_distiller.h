#pragma once

// Distillation a block at a time.
//
// The text goes through the teacher and the student side by side, and each branch is fitted to
// bring the student's whole residual stream back to the teacher's. Its first layers take the steps
// of branch_tuner.h, and its last is solved by error_moments.h. GPTQ rounds each before the next is
// fitted. Every token teaches as many numbers as the stream is wide, where a loss at the logits
// teaches a few, so this learns from far less text than steps on the whole model do.
//
// It holds the two models' streams and one branch's work.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/autograd/training_backend.h"
#include "core/progress.h"
#include "ptq/calibration_data.h"
#include "qat/error_moments.h"
#include "runtime/model/transformer.h"
#include "runtime/split.h"

namespace ingot::qat {

// The most tokens in one pass, unless a window is longer.
inline constexpr int64_t kMostBlockPassTokens = 1024;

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
  // One of this rank's groups.
  struct Pair {
    size_t group;
    runtime::Streams teacher;
    runtime::Streams student;
    // The tokens' weights by the teacher's stream, before the branch that is being fitted and
    // after.
    std::vector<float> weights_before;
    std::vector<float> weights_after;
  };

  using Lengths = std::vector<int64_t>;
  using Reader = std::function<void(Pair& own, const Lengths& lengths)>;

  void read(const Progress& progress, const Reader& reader);
  std::vector<runtime::LinearGroup> next_layers() const;
  // The original, with these layers in 8 bits.
  runtime::ModelData teacher_for(std::span<const runtime::LinearGroup> groups) const;
  void fit(const runtime::ModelData& model, const runtime::LinearGroup& layers,
           const Progress& progress);
  void run_branch(const runtime::ModelData& model, const runtime::LinearGroup& last,
                  runtime::Streams Pair::* streams, const Progress& progress);
  void advance_teacher(const runtime::ModelData& teacher, const runtime::LinearGroup& last,
                       const Progress& progress);
  ErrorMoments gather(const runtime::ModelData& model, const runtime::LinearGroup& layers,
                      float output_for_stream, const Progress& progress);
  std::vector<Tensor> tune(const runtime::ModelData& model, const runtime::LinearGroup& layers,
                           const ErrorMoments& moments, const Progress& progress);
  void round(const runtime::LinearGroup& layers, const std::vector<Tensor>& weights,
             const Tensor& moment);
  void show(const Progress& progress) const;

  const runtime::ModelData& original_;
  runtime::ModelData& student_;
  std::vector<ptq::WindowGroup> groups_;
  TrainingBackend& backend_;
  runtime::Split split_;
  std::vector<Pair> streams_;
  Tensor channel_factors_;  // For the branch that is being fitted.
  runtime::Workspace workspace_;
  int64_t blocks_done_ = 0;
  double reading_seconds_ = 0;  // Of the block that is being distilled.
};

}  // namespace ingot::qat
