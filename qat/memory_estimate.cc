#include "qat/memory_estimate.h"

#include <algorithm>
#include <map>

#include "core/autograd/delta_gradient.h"
#include "ptq/job/request.h"
#include "ptq/memory_estimate.h"
#include "ptq/plan.h"
#include "qat/block_distiller.h"
#include "qat/checkpoint.h"
#include "qat/token_loss.h"

namespace ingot::qat {
namespace {

constexpr int64_t kFloat = 4;
// oneDNN's code and buffers, the data's index, and what malloc holds of freed blocks.
constexpr int64_t kLeastWorkingBytes = 24 << 20;
constexpr int64_t kMostWorkingBytes = 96 << 20;
// Gaps in the pool of buffers depend on the order of its requests. One part in this many covers
// them.
constexpr int64_t kSpareShare = 16;
// Closing scores compare float with up to three quantized models.
constexpr int64_t kQuantizedModelsScored = 3;

// The sizes that the phases of a run are made of, in bytes unless they are counts.
class Estimate {
 public:
  Estimate(const runtime::ModelData& model, const Run& run, const Circumstances& circumstances)
      : model_(model),
        spec_(model.info.spec),
        graph_(runtime::graph_of(spec_)),
        run_(run),
        given_(circumstances),
        plan_(ptq::plan_of(run.recipe(), spec_)),
        packed_(ptq::result_bytes(model, plan_)),
        longest_(std::max(spec_.encoder ? 0 : run.context(), circumstances.longest_sequence)),
        tokens_(pass_tokens()) {
    for (const auto& [name, weight] : model.parameters) {
      const int64_t count = weight.rows() * weight.columns();
      // It never trains, and a pass reads only a few of its rows.
      if (name == runtime::kLayerTableName + ".weight") continue;
      if (weight.dense()->is_mapped()) mapped_ += weight.byte_size();
      if (ptq::never_trains(spec_, name)) continue;
      parameters_ += count;
      const auto layer = plan_.layers.find(name.substr(0, name.rfind(".weight")));
      if (layer == plan_.layers.end()) continue;
      adapters_ += run.lora_rank() * (weight.rows() + weight.columns());
      if (const auto& grid = layer->second.weights; grid && needs_start(run))
        scales_ += weight.rows() * grid->supers(weight.columns());
    }
    if (plan_.unties_head) parameters_ += table();
  }

  // The largest phase, with the float model's mapped pages or without them.
  int64_t peak(bool counts_mapped) const {
    const int64_t teacher = counts_mapped ? mapped_ : 0;
    // Otherwise a matrix's pages are released once it has been copied or packed.
    const bool keeps_teacher =
        loss_of(run_) == Loss::kKl || run_.own_text() > 0 || needs_start(run_);
    int64_t in_training = run_.chose_stages() ? in_eight_bits() : keeps_teacher ? teacher : 0;
    if (spec_.encoder) in_training = teacher + in_eight_bits();
    const int64_t largest =
        std::max({starting(teacher), run_.distils_blocks() ? distilling() : 0,
                  run_.steps() > 0 ? training() + in_training : 0, scoring() + teacher});
    return base() + std::min(kMostWorkingBytes, kLeastWorkingBytes + largest / 24) + largest +
           largest / kSpareShare;
  }

  // The pool of buffers grows by doubling, and may never touch its last chunk. Nothing touches the
  // placeholders of latent weights.
  int64_t untouched() const {
    if (run_.steps() == 0) return 0;
    return std::min<int64_t>(buffers(), int64_t{1} << 30) +
           (keeps_codes(train_of(run_)) ? kFloat * parameters_ : 0);
  }

 private:
  // An encoder's batch counts examples, and its context is only where they are cut.
  int64_t pass_tokens() const {
    if (spec_.encoder) return std::min(run_.batch() * longest_, given_.most_pass_tokens);
    return std::max(ceil_div(run_.batch(), given_.ranks) * run_.context(), longest_);
  }
  // Those that logits have, and the table that trains.
  int64_t vocabulary() const { return graph_.has_logits() ? spec_.vocabulary : 0; }
  int64_t table() const { return vocabulary() * spec_.width; }
  int64_t base() const { return ptq::base_memory(model_); }
  bool is_lora() const { return has_low_rank(train_of(run_)); }

  // How many weights have a copy in f32.
  int64_t latents() const {
    if (keeps_codes(train_of(run_))) return run_.new_tokens().empty() ? 0 : 2 * table();
    return is_lora() && !needs_start(run_) ? 0 : parameters_;
  }
  int64_t in_eight_bits() const { return parameters_ * 9 / 8; }

  int64_t writing(int64_t sequences, int64_t length) const {
    if (spec_.encoder) return 0;
    return ptq::writing_memory(model_, {sequences, length}, given_.threads) - base() -
           model_.byte_size();
  }

  // Calibrating, and then making latent weights of the start and copying them into the model.
  int64_t starting(int64_t teacher) const {
    const int64_t windows =
        plan_.needs_calibration() || given_.chooses_mix ? gradient_windows(run_) : 0;
    const int64_t length = ptq::window_length(spec_.max_positions);
    // A long record is calibrated on in one piece.
    const int64_t longest = std::max(length, std::min(given_.longest_sequence, ptq::kLongRecord));
    const ptq::CalibrationSize size = {ceil_div(windows * length, longest), longest, false,
                                       given_.chooses_mix, given_.recomputes};
    const int64_t quantizing = ptq::memory_needed(model_, plan_, size, given_.threads) - base();
    const int64_t copies = (needs_start(run_) ? 1 : 0) + (train_of(run_) == Train::kAll ? 1 : 0);
    const int64_t preparing = packed_ + (run_.steps() > 0 ? copies * kFloat * latents() : 0);
    if (!run_.distils_blocks())
      return teacher + std::max({quantizing, writing(windows, length), preparing});
    // A copy in 8 bits writes the text, and the float model's pages go as each layer is read.
    return std::max(
        {in_eight_bits() + writing(run_.calibration_windows(), length), quantizing, preparing});
  }

  int64_t distilling() const {
    const int64_t length = ptq::window_length(spec_.max_positions);
    const int64_t tokens = run_.calibration_windows() * length;
    const int64_t widest = graph_.widest();
    const int64_t streams = 2 * ceil_div(tokens, given_.ranks) * graph_.streams_width();
    // A workspace, and one branch's activations with their gradients.
    const int64_t passing =
        std::min(tokens, kMostBlockPassTokens) * 12 * (widest + 2 * spec_.width);
    // The moment and two factors. Then the matrices that a correction or a step is made of.
    const int64_t solving = widest * (3 * widest + 12 * spec_.width);
    return packed_ + kFloat * (streams + passing + solving + parameters_ / spec_.layers());
  }

  // Each has a gradient and two moments, in one of the ranks.
  int64_t trained() const {
    return scales_ + (train_of(run_) == Train::kAll ? parameters_ : is_lora() ? adapters_ : 0);
  }

  bool is_lean() const { return run_.has_lean_moments() && train_of(run_) == Train::kAll; }
  int64_t moment_bytes() const { return is_lean() ? 1 : 2 * kFloat; }
  // Ranks sum their gradients in f32.
  int64_t gradient_bytes() const { return !is_lean() ? kFloat : given_.ranks > 1 ? 2 + kFloat : 2; }

  // What the backward pass keeps of one token in all the blocks: the inputs of norms, gates and
  // operations with a state in f32, and those of activations and of linear layers in the run's
  // precision.
  int64_t kept_per_token() const {
    namespace op = runtime::op;
    int64_t bytes = 0;
    for (const runtime::Segment& segment : graph_.segments) {
      if (segment.kind != runtime::Segment::Kind::kBranch) continue;
      std::map<int, int64_t> element_sizes;  // By node, since layers that read one value share it.
      for (const runtime::Node& node : segment.nodes) {
        for (const int input : node.inputs) {
          if (node.keeps_inputs()) element_sizes[input] = kFloat;
          if (node.is<op::Linear>() || node.is<op::Activate>())
            element_sizes[input] = given_.keeps_bf16 ? 2 : kFloat;
        }
      }
      for (const auto& [node, size] : element_sizes) bytes += size * segment.nodes[node].width;
    }
    return bytes;
  }

  // Activations and gradients share one pool, and the first make way for the second.
  int64_t buffers() const {
    const int64_t kept = given_.recomputes ? kept_per_token() / spec_.layers() +
                                                 kFloat * spec_.width * spec_.layers()
                                           : kept_per_token();
    // A block's backward pass has up to 6 of its widest values alive, and 8 as wide as the stream.
    const int64_t passing = kFloat * (6 * graph_.widest() + 8 * spec_.width);
    // Beside their gradient, there are the logits, and for distillation the teacher's.
    const int64_t logits = kFloat * vocabulary() * std::min(tokens_, kScoredAtOnce);
    const int64_t freed = (loss_of(run_) == Loss::kKl || run_.own_text() > 0 ? 2 : 1) * logits +
                          (spec_.logit_cap != 0 ? logits : 0);
    // The backward pass widens the head to floats, which may fit where those two were.
    const int64_t widened =
        !given_.multiplies_bytes && kFloat * table() > freed ? kFloat * table() : 0;
    // Each later piece of the loss adds a gradient of the head to the first one's.
    const int64_t added = tokens_ > kScoredAtOnce && !is_lora() ? kFloat * table() : 0;
    int64_t states = 0;
    for (const runtime::DeltaNetSpec* net : spec_.mixers<runtime::DeltaNetSpec>())
      states = std::max(states, given_.threads * delta_gradient_bytes(net->shape, longest_));
    const int64_t activations =
        tokens_ * (kept + passing) + states + logits + freed + widened + added;
    // The embedding's gradient is whole even where only its scales, or a few rows, train.
    const int64_t of_table = is_lora() && run_.new_tokens().empty() ? 0 : kFloat * table();
    const int64_t gradients =
        gradient_bytes() * trained() / given_.ranks +
        (train_of(run_) == Train::kAll && !run_.has_lean_moments() ? 0 : of_table);
    const bool adds_up = spec_.encoder || run_.accumulate() > 1 || longest_ > run_.context();
    return adds_up ? activations + gradients + of_table
                   : std::max(activations + of_table, gradients + tokens_ * passing + of_table);
  }

  int64_t training() const {
    const int64_t extras = kFloat * (scales_ * 2 + (is_lora() ? adapters_ : 0));
    const int64_t state = kFloat * latents() + extras + moment_bytes() * trained() / given_.ranks;
    // A GPU holds all that, and the host only a copy while it writes a checkpoint.
    if (given_.is_on_gpu) return state + 2 * packed_;
    const bool writes = run_.data() == 0 || run_.own_text() > 0;
    // A distillation's result is compared with its start, in the room that the buffers leave.
    const int64_t comparing = loss_of(run_) == Loss::kKl && needs_start(run_)
                                  ? 3 * ptq::scoring_memory(model_, longest_) / 2
                                  : 0;
    return state + (needs_start(run_) ? 2 : 1) * packed_ + std::max(buffers(), comparing) +
           (writes ? writing(INT64_MAX, run_.context()) : 0);
  }

  int64_t scoring() const {
    const int64_t models = needs_start(run_) ? kQuantizedModelsScored : kQuantizedModelsScored - 1;
    return models * packed_ + (models + 1) * ptq::scoring_memory(model_, longest_) / 2;
  }

  const runtime::ModelData& model_;
  const runtime::ModelSpec& spec_;
  runtime::Graph graph_;
  const Run& run_;
  const Circumstances& given_;
  ptq::Plan plan_;
  int64_t packed_;
  int64_t longest_;  // The tokens of a sequence, and of one pass.
  int64_t tokens_;
  int64_t mapped_ = 0;
  // Counts of values.
  int64_t parameters_ = 0;
  int64_t adapters_ = 0;
  int64_t scales_ = 0;
};

}  // namespace

int64_t gradient_windows(const Run& run) {
  constexpr int64_t kFewest = 16;
  constexpr int64_t kMost = 48;
  const int64_t all = run.calibration_windows();
  return run.distils_blocks() ? std::min(all, std::clamp(all / 8, kFewest, kMost)) : all;
}

ptq::MemoryNeed memory_needed(const runtime::ModelData& model, const Run& run,
                              const Circumstances& circumstances) {
  const Estimate estimate(model, run, circumstances);
  return {estimate.peak(true), estimate.peak(false) + estimate.untouched()};
}

}  // namespace ingot::qat
