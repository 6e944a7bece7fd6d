#include "qat/block_distiller.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/error.h"
#include "core/stopwatch.h"
#include "ptq/methods/eigen_views.h"
#include "ptq/solving.h"
#include "qat/teacher.h"

namespace ingot::qat {
namespace {

using ptq::middle_of;
using ptq::view;
using runtime::LinearGroup;

// How much the predictions depend on each token's values, without the backward pass that would
// measure it. Norms divide by the size of the stream, so an error counts by its share of that. An
// early token is read by all that follow, and the first is the attention sink: its stream is huge,
// but its keys and values count for more than any other's.
std::vector<float> token_weights(const Tensor& stream, std::span<const int64_t> lengths,
                                 bool makes_keys) {
  constexpr float kLargestForSize = 4;
  constexpr float kOfSinksKeys = 50;
  const Eigen::VectorXf squares = view(stream).rowwise().squaredNorm();
  const float usual = middle_of({squares.begin(), squares.end()});
  std::vector<float> weights;
  for (const int64_t length : lengths) {
    for (int64_t position = 0; position < length; ++position) {
      const float square = squares[std::ssize(weights)];
      const float for_size = square > 0 ? std::min(usual / square, kLargestForSize) : 1;
      const float for_place = 1 + 4 / std::pow(static_cast<float>(position) + 0.4f, 0.75f);
      weights.push_back(makes_keys && position == 0 ? kOfSinksKeys : for_size * for_place);
    }
  }
  return weights;
}

bool feeds_attention(const runtime::Graph& graph, const LinearGroup& layers) {
  return std::ranges::any_of(
      std::span(graph.segments[layers.segment].nodes).subspan(layers.nodes.front()),
      &runtime::Node::is<runtime::op::Attend>);
}

// What a change of 1 in the stream takes of these layers' output, or 0 if they do not add straight
// to it.
float output_for_stream(const runtime::Graph& graph, const LinearGroup& layers) {
  if (!layers.ends_branch || layers.nodes.size() != 1) return 0;
  float factor = 1;
  for (const runtime::Node& node :
       std::span(graph.segments[layers.segment].nodes).subspan(layers.nodes.front() + 1)) {
    if (const auto* scale = std::get_if<runtime::op::Scale>(&node.op)) {
      factor *= scale->factor;
    } else if (!node.is<runtime::op::Add>()) {
      return 0;
    }
  }
  return factor != 0 ? 1 / factor : 0;
}

void release_pages(const runtime::ModelData& model) {
  for (const auto& [name, weight] : model.parameters) weight.dense()->release_pages();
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
  const runtime::Transformer teacher(original_);
  const runtime::Transformer pupil(student_);
  for (size_t i = mesh.all->rank(); i < groups_.size(); i += mesh.all->size()) {
    const auto& [tokens, lengths] = groups_[i];
    streams_.push_back({i, teacher.embed(backend.forward(), tokens, lengths, teachers_space_),
                        pupil.embed(backend.forward(), tokens, lengths, students_space_)});
  }
  release_pages(original_);
}

int64_t BlockDistiller::tokens() const {
  int64_t count = 0;
  for (const ptq::WindowGroup& group : groups_) count += std::ssize(group.tokens);
  return count;
}

void BlockDistiller::shorten_to(int64_t most) {
  for (int64_t count = tokens(); groups_.size() > 2 && count > most; groups_.pop_back())
    count -= std::ssize(groups_.back().tokens);
  std::erase_if(streams_, [&](const Streams& own) { return own.group >= groups_.size(); });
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

runtime::Transformer BlockDistiller::next_teacher() const {
  runtime::ModelData teacher = original_;
  for (const LinearGroup& layers : next_layers()) {
    for (const std::string& name : layers.names)
      round_to_eight_bits(teacher, name, backend_.forward().threads());
  }
  return runtime::Transformer(teacher);
}

BlockDistiller::Seconds BlockDistiller::distil_next(const Progress& progress) {
  const Stopwatch whole;
  const runtime::Transformer teacher = next_teacher();
  double reading = 0;
  for (const LinearGroup& layers : next_layers()) {
    with_subject(layers.names.front(), [&] {
      const Stopwatch gathering;
      ErrorMoments moments = gather(teacher, layers, progress);
      reading += gathering.seconds();
      solve(layers, std::move(moments));
    });
    const Stopwatch running;
    if (layers.ends_branch)
      run_branch(runtime::Transformer(student_), layers, &Streams::student, progress);
    reading += running.seconds();
  }
  release_pages(original_);
  ++blocks_done_;
  return {reading, whole.seconds() - reading};
}

void BlockDistiller::pass_next(const Progress& progress) {
  const runtime::Transformer teacher = next_teacher();
  const runtime::Transformer student(student_);
  for (const LinearGroup& layers : next_layers()) {
    if (!layers.ends_branch) continue;
    run_branch(teacher, layers, &Streams::teacher, progress);
    run_branch(student, layers, &Streams::student, progress);
  }
  ++blocks_done_;
}

void BlockDistiller::run_branch(const runtime::Transformer& model, const LinearGroup& last,
                                Tensor Streams::* stream, const Progress& progress) {
  for (Streams& own : streams_) {
    if (progress) progress(blocks_done_, original_.info.spec.layers());
    model.input_of(backend_.forward(), last, own.*stream, groups_[own.group].lengths,
                   students_space_);
    model.finish_branch(backend_.forward(), last, students_space_);
  }
}

// For a branch's last layers, it also takes the teacher's streams past that branch.
ErrorMoments BlockDistiller::gather(const runtime::Transformer& teacher, const LinearGroup& layers,
                                    const Progress& progress) {
  Backend& forward = backend_.forward();
  const runtime::Transformer student(student_);
  const Tensor& weight = *original_.parameters.at(layers.names.front() + ".weight").dense();
  const float for_stream = output_for_stream(split_.graph(), layers);
  const Tensor transposed = for_stream != 0 ? weight.transposed().on(forward.device()) : Tensor();
  using enum ErrorMoments::Errors;
  ErrorMoments moments(transposed ? kOfOutputs : kOfInputs, weight.columns(),
                       transposed ? weight.rows() : weight.columns(), backend_);
  for (Streams& own : streams_) {
    if (progress) progress(blocks_done_, original_.info.spec.layers());
    const std::vector<int64_t>& lengths = groups_[own.group].lengths;
    const Tensor wanted = teacher.input_of(forward, layers, own.teacher, lengths, teachers_space_);
    const Tensor inputs = student.input_of(forward, layers, own.student, lengths, students_space_);
    const Tensor stream = own.teacher.on_host();
    Tensor errors = backend_.allocate(inputs.shape());
    backend_.subtract(wanted, inputs, errors);
    if (transposed) {
      // That is the product which takes a gradient back through the transposed layer.
      Tensor outputs = backend_.allocate(stream.shape());
      Tensor unwanted;
      backend_.linear_gradient(transposed, unwanted, errors, outputs, unwanted);
      errors = outputs.on_host();
      const Tensor spoiled = own.student.on_host();
      view(errors) += for_stream * (view(stream) - view(spoiled));
    }
    const std::vector<float> weights =
        token_weights(stream, lengths, feeds_attention(split_.graph(), layers));
    // A workspace's views may be of the stream itself, so the sums get a copy.
    Tensor copy = backend_.allocate(inputs.shape());
    inputs.copy_to(copy);
    moments.add(copy.on_host(), errors.on_host(), weights, static_cast<int>(own.group % 2));
    if (layers.ends_branch) teacher.finish_branch(forward, layers, teachers_space_);
  }
  return moments;
}

void BlockDistiller::solve(const LinearGroup& layers, ErrorMoments moments) {
  moments.finish(*split_.mesh().all, tokens());
  ptq::Problem problem = {.tokens = tokens()};
  std::vector<std::string> names;
  for (const std::string& name : layers.names) {
    const PackedMatrix* packed = student_.parameters.at(name + ".weight").packed();
    if (packed == nullptr) continue;
    const Tensor& weight = *original_.parameters.at(name + ".weight").dense();
    problem.layers.push_back({moments.corrected(weight), packed->spec(), name, moments.moment()});
    names.push_back(name);
  }
  if (names.empty()) return;
  const ptq::Solution solution = ptq::solve_together(ptq::kGptq, problem, names, split_, backend_);
  for (size_t i = 0; i < names.size(); ++i)
    student_.parameters.at(names[i] + ".weight") = solution.weights[i];
}

}  // namespace ingot::qat
