#include "qat/block_distiller.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/error.h"
#include "core/stopwatch.h"
#include "ptq/solving.h"
#include "qat/branch_tuner.h"
#include "qat/stream_weights.h"
#include "qat/teacher.h"

namespace ingot::qat {
namespace {

using runtime::LinearGroup;

// The first token is the attention sink: its stream is huge, but its keys and values count for more
// than any other's.
constexpr float kWeightOfSinksKeys = 50;
// Of each rank's groups, this many measure the curvature for a branch's steps.
constexpr size_t kProbedGroups = 2;

bool feeds_keys(const runtime::Graph& graph, const LinearGroup& layers) {
  const runtime::Segment& segment = graph.segments[layers.segment];
  return std::ranges::any_of(std::span(segment.nodes).subspan(layers.nodes.front()),
                             [&](const runtime::Node& node) {
                               const auto* attend = std::get_if<runtime::op::Attend>(&node.op);
                               return attend != nullptr && attend->block == segment.block;
                             });
}

// What a change of 1 in the stream takes of these layers' output, or 0 if they do not add straight
// to it.
float output_for_stream(const runtime::Graph& graph, const LinearGroup& layers) {
  if (!layers.ends_branch || layers.nodes.size() != 1) return 0;
  float factor = 1;
  for (const runtime::Node& node :
       std::span(graph.segments[layers.segment].nodes).subspan(layers.nodes.front() + 1)) {
    if (const auto* scale = std::get_if<runtime::op::Scale>(&node.op);
        scale != nullptr && scale->layer < 0) {
      factor *= scale->factor;
    } else if (!node.is<runtime::op::Add>()) {
      return 0;
    }
  }
  return factor != 0 ? 1 / factor : 0;
}

runtime::ModelData with_layers_of(const runtime::ModelData& donor,
                                  std::span<const LinearGroup> groups, runtime::ModelData model) {
  for (const LinearGroup& layers : groups) {
    for (const std::string& name : layers.names) {
      model.parameters.at(name + ".weight") = donor.parameters.at(name + ".weight");
      model.activations[name] = donor.activations.at(name);
    }
  }
  return model;
}

}  // namespace

BlockDistiller::BlockDistiller(const runtime::ModelData& original, runtime::ModelData& student,
                               std::vector<ptq::WindowGroup> groups, TrainingBackend& backend,
                               const Mesh& mesh)
    : original_(original),
      student_(student),
      groups_(std::move(groups)),
      backend_(backend),
      split_(original, mesh) {
  require(!groups_.empty(), "blocks cannot be distilled without text");
  original_.verify();
  const runtime::Transformer teacher(original_);
  const runtime::Transformer pupil(student_);
  for (size_t i = mesh.all->rank(); i < groups_.size(); i += mesh.all->size()) {
    const auto& [tokens, lengths, types] = groups_[i];
    streams_.push_back({i, teacher.embed(backend.forward(), tokens, lengths, workspace_, types),
                        pupil.embed(backend.forward(), tokens, lengths, workspace_, types)});
  }
  original_.release_pages();
}

int64_t BlockDistiller::tokens() const {
  int64_t count = 0;
  for (const ptq::WindowGroup& group : groups_) count += std::ssize(group.tokens);
  return count;
}

void BlockDistiller::shorten_to(int64_t most) {
  for (int64_t count = tokens(); groups_.size() > 2 && count > most; groups_.pop_back())
    count -= std::ssize(groups_.back().tokens);
  std::erase_if(streams_, [&](const Pair& own) { return own.group >= groups_.size(); });
}

std::vector<LinearGroup> BlockDistiller::next_layers() const {
  const runtime::Graph& graph = split_.graph();
  std::vector<LinearGroup> all = graph.linear_groups();
  std::erase_if(all, [&](const LinearGroup& layers) {
    const runtime::Segment& segment = graph.segments[layers.segment];
    return segment.kind != runtime::Segment::Kind::kBranch || segment.block != blocks_done_;
  });
  require(!all.empty(), "the model has no block {}", blocks_done_);
  return all;
}

runtime::ModelData BlockDistiller::teacher_for(std::span<const LinearGroup> groups) const {
  runtime::ModelData teacher = original_;
  for (const LinearGroup& layers : groups) {
    for (const std::string& name : layers.names)
      round_to_eight_bits(teacher, name, backend_.forward().threads());
  }
  return teacher;
}

void BlockDistiller::show(const Progress& progress) const {
  if (progress) progress(blocks_done_, original_.info.spec.layers());
}

// All work that grows with the text goes through here, or through tune().
void BlockDistiller::read(const Progress& progress, const Reader& reader) {
  const Stopwatch reading;
  for (Pair& own : streams_) {
    show(progress);
    reader(own, groups_[own.group].lengths);
  }
  reading_seconds_ += reading.seconds();
}

BlockDistiller::Seconds BlockDistiller::distil_next(const Progress& progress) {
  const Stopwatch whole;
  reading_seconds_ = 0;
  const std::vector<LinearGroup> all = next_layers();
  for (auto first = all.begin(); first != all.end();) {
    const auto end = std::ranges::find_if(first, all.end(), &LinearGroup::ends_branch) + 1;
    const LinearGroup& last = *(end - 1);
    runtime::ModelData teacher;
    with_subject(last.names.front(), [&] {
      teacher = teacher_for({first, end});
      advance_teacher(teacher, last, progress);
    });
    for (; first != end; ++first) {
      with_subject(first->names.front(),
                   [&] { fit(with_layers_of(teacher, {first, end}, student_), *first, progress); });
    }
    run_branch(student_, last, &Pair::student, progress);
  }
  original_.release_pages();
  ++blocks_done_;
  return {reading_seconds_, whole.seconds() - reading_seconds_};
}

// `model` is the student, with the teacher's form of these layers and of the branch's later ones.
void BlockDistiller::fit(const runtime::ModelData& model, const LinearGroup& layers,
                         const Progress& progress) {
  if (std::ranges::all_of(layers.names, [&](const std::string& name) {
        return student_.parameters.at(name + ".weight").packed() == nullptr;
      }))
    return;
  const float for_stream = output_for_stream(split_.graph(), layers);
  ErrorMoments moments = gather(model, layers, for_stream, progress);
  moments.finish(*split_.mesh().all, tokens());
  const Tensor& first = *original_.parameters.at(layers.names.front() + ".weight").dense();
  round(layers,
        for_stream != 0 ? std::vector{moments.corrected(first)}
                        : tune(model, layers, moments, progress),
        moments.moment());
}

void BlockDistiller::pass_next(const Progress& progress) {
  const std::vector<LinearGroup> all = next_layers();
  const runtime::ModelData teacher = teacher_for(all);
  for (const LinearGroup& layers : all) {
    if (!layers.ends_branch) continue;
    run_branch(teacher, layers, &Pair::teacher, progress);
    run_branch(student_, layers, &Pair::student, progress);
  }
  ++blocks_done_;
}

void BlockDistiller::run_branch(const runtime::ModelData& model, const LinearGroup& last,
                                runtime::Streams Pair::* streams, const Progress& progress) {
  const runtime::Transformer transformer(model);
  read(progress, [&](Pair& own, const Lengths& lengths) {
    transformer.input_of(backend_.forward(), last, own.*streams, lengths, workspace_);
    transformer.finish_branch(backend_.forward(), last, workspace_);
  });
}

void BlockDistiller::advance_teacher(const runtime::ModelData& teacher, const LinearGroup& last,
                                     const Progress& progress) {
  Tensor squares = Tensor::zeros(DType::kF32, {1, original_.info.spec.width});
  read(progress, [&](Pair& own, const Lengths& lengths) {
    own.weights_before = token_weights(backend_, own.teacher.front(), lengths);
    weigh_errors(backend_, own.teacher.front(), own.student.front(), own.weights_before, squares);
  });
  split_.mesh().all->all_reduce(squares);
  channel_factors_ = channel_factors(squares).on(backend_.forward().device());
  run_branch(teacher, last, &Pair::teacher, progress);
  read(progress, [&](Pair& own, const Lengths& lengths) {
    own.weights_after = token_weights(backend_, own.teacher.front(), lengths);
  });
}

// With an `output_for_stream`, it also sums the errors that the layer leaves in the stream.
ErrorMoments BlockDistiller::gather(const runtime::ModelData& model, const LinearGroup& layers,
                                    float output_for_stream, const Progress& progress) {
  Backend& forward = backend_.forward();
  const runtime::Transformer student(model);
  const Weight& weight = original_.parameters.at(layers.names.front() + ".weight");
  ErrorMoments moments(weight.columns(), output_for_stream != 0 ? weight.rows() : 0, backend_);
  const bool makes_keys = feeds_keys(split_.graph(), layers);
  read(progress, [&](const Pair& own, const Lengths& lengths) {
    // Any other stream that this branch writes is written again once all its layers are fitted.
    runtime::Streams streams = own.student;
    Tensor& stream = streams.front() = backend_.allocate(own.student.front().shape());
    own.student.front().copy_to(stream);
    const Tensor viewed = student.input_of(forward, layers, streams, lengths, workspace_);
    // The rest of the branch may overwrite the workspace's view.
    Tensor inputs = backend_.allocate(viewed.shape());
    viewed.copy_to(inputs);
    Tensor errors;
    if (output_for_stream != 0) {
      student.finish_branch(forward, layers, workspace_);
      backend_.subtract(stream, own.teacher.front(), stream);
      backend_.scale_rows(std::vector(stream.rows(), -output_for_stream), stream, stream);
      errors = stream;
    }
    std::vector<float> weights = own.weights_before;
    for (int64_t first = 0; const int64_t length : lengths) {
      if (makes_keys) weights[first] = kWeightOfSinksKeys;
      first += length;
    }
    moments.add(inputs, errors, weights, static_cast<int>(own.group % 2));
  });
  return moments;
}

std::vector<Tensor> BlockDistiller::tune(const runtime::ModelData& model, const LinearGroup& layers,
                                         const ErrorMoments& moments, const Progress& progress) {
  Communicator& ranks = *split_.mesh().all;
  BranchTuner tuner(original_, model, layers, moments.factor(), moments.weight(), backend_, ranks);
  const auto in_turn = [&](size_t turn, const auto& body) {
    show(progress);
    if (turn >= streams_.size()) return body(nullptr);
    const Pair& own = streams_[turn];
    BranchExample example = {groups_[own.group].lengths, own.student, own.teacher.front(),
                             own.weights_before, channel_factors_};
    // A branch that makes a token's stream huge, or undoes that, leaves it a huge error.
    std::ranges::transform(example.weights, own.weights_after, example.weights.begin(),
                           std::ranges::min);
    return body(&example);
  };
  const auto turns = static_cast<size_t>(ceil_div(std::ssize(groups_), ranks.size()));
  for (size_t turn = 0; turn < std::min(turns, kProbedGroups); ++turn)
    in_turn(turn, [&](const BranchExample* example) {
      tuner.probe(example, turn * ranks.size() + ranks.rank());
    });
  const Stopwatch reading;
  for (size_t turn = 0; turn < turns; ++turn) {
    const double pace = 1 - static_cast<double>(turn) / static_cast<double>(turns);
    in_turn(turn, [&](const BranchExample* example) { tuner.step(example, pace); });
  }
  reading_seconds_ += reading.seconds();
  std::vector<Tensor> weights;
  for (const std::string& name : layers.names) weights.push_back(tuner.tuned(name));
  return weights;
}

void BlockDistiller::round(const LinearGroup& layers, const std::vector<Tensor>& weights,
                           const Tensor& moment) {
  ptq::Problem problem = {.tokens = tokens()};
  std::vector<std::string> names;
  for (size_t i = 0; const std::string& name : layers.names) {
    const Tensor& weight = weights[i++];
    const PackedMatrix* packed = student_.parameters.at(name + ".weight").packed();
    if (packed == nullptr) continue;
    problem.layers.push_back({weight, packed->spec(), name, moment});
    names.push_back(name);
  }
  const ptq::Solution solution = ptq::solve_together(ptq::kGptq, problem, names, split_, backend_);
  for (size_t i = 0; i < names.size(); ++i)
    student_.parameters.at(names[i] + ".weight") = solution.weights[i];
}

}  // namespace ingot::qat
