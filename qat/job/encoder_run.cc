#include "qat/job/encoder_run.h"

#include <algorithm>
#include <utility>

#include "core/cluster/exchange.h"
#include "ptq/evaluate_encoder.h"
#include "ptq/job/budget.h"
#include "ptq/job/encoder_job.h"
#include "ptq/job/outputs.h"
#include "ptq/memory_room.h"
#include "qat/encoder_head.h"
#include "qat/job/encoder_objective.h"
#include "qat/job/grids.h"
#include "qat/job/outcome.h"
#include "qat/job/room.h"
#include "qat/job/settings.h"
#include "qat/job/start.h"
#include "qat/rates.h"
#include "qat/teacher.h"

namespace ingot::qat {
namespace {

using Targets = ptq::ExampleLayout::Targets;

// A teacher in 8 bits is faster, and its errors hide behind those of a student
// whose blocks have fewer bits than this.
constexpr int kFewestBitsOfFloatTeacher = 6;

// A label or a score is one number, which GPTQ's start has nearly right. Moving codes, or scales at
// the usual rates, adds more noise to it than the steps take away.
constexpr float kRateShareForLabels = 0.3f;

bool hides_teachers_errors(const ptq::Plan& plan) {
  return std::ranges::any_of(plan.layers, [](const auto& named) {
    return named.second.weights &&
           bits_of(named.second.weights->format) < kFewestBitsOfFloatTeacher;
  });
}

class EncoderRun : OpenedRun {
 public:
  explicit EncoderRun(const OpenedRun& opened)
      : OpenedRun(opened),
        forward_(forward_of(backend)),
        data_(read_encoder_data(request, job, run)),
        known_(request.resume ? saved.start() : start),
        model_(with_fitting_head()),
        reader_(encoder_of(model_), run.context()) {}

  Result finish() {
    const ptq::EncoderTask task = distils() ? reader_ : learning_task();
    divide(request, job, reader_, run, data_);
    // Refused here, before any long work, if --eval-data does not fit.
    const ptq::EncoderTask judged = judging_task();
    settle_encoder_run(request, start, data_.trained, [&] { return seconds_per_example(); }, run);
    run = agreed_run(*mesh.all, run);
    check_steps_left(run, saved);

    const std::optional<ptq::MixSearch> search =
        search_for_mix(request, model_.data(), false, 0, run);
    const ptq::Plan plan = ptq::plan_of(run.recipe(), model_.spec());
    const std::string scheme =
        known_ && !known_->info.scheme.empty() ? known_->info.scheme : plan.name;
    std::optional<runtime::Encoder> teacher;
    if (distils())
      teacher = encoder_of(
          hides_teachers_errors(plan) ? in_eight_bits(model_.data(), forward_->threads()) : model_);
    const EncoderLoss loss(task, teacher);
    const EncoderLoss held_out_loss(distils() ? reader_ : judged, teacher);
    Circumstances circumstances = circumstances_of(request, job, run, data_.longest, *backend);
    circumstances.chooses_mix = search.has_value();
    circumstances.most_pass_tokens =
        loss.couples_examples() ? INT64_MAX : kEncoderPassTokens + data_.longest;
    const int64_t estimate = fit_into_memory(request, model_.data(), run, circumstances, job);
    StartMaker maker(model_, run, std::bind_front(&EncoderRun::fill_calibration, this), *backend,
                     job,
                     {.memory_budget = ptq::bytes_of_mebibytes(request.memory_budget_mib),
                      .mesh = mesh,
                      .recomputes_blocks = circumstances.recomputes});
    const std::optional<ptq::Mix> mix = settle_grids(request, job, search, known_, maker, run);

    Checkpointer checkpoints(request, job, *mesh.all, saved.steps_done(), saved.raises_rates);
    Checkpoint current = saved.steps ? std::move(*saved.steps) : begun(maker);
    if (run.learning_rate() == 0) {
      run.set_learning_rate(default_learning_rate(current.model, distils()) *
                            (distils_labels() ? kRateShareForLabels : 1));
    }
    *current.state.mutable_run() = run;
    announce(scheme);
    const EncoderSources sources = {data_, loss, held_out_loss, reader_, forward_, *mesh.all};
    const Outcome trained = train_and_save(request,
                                           {encoder_objective(run, sources), backend, watch,
                                            mesh.all, job, checkpoints, circumstances.recomputes},
                                           std::move(current));
    Result result = conclude(request, trained, scheme, mix, job, [&](Result& scored) {
      scored.comparison = compare(trained, judged, maker);
    });
    result.estimated_memory_bytes = estimate;
    return result;
  }

 private:
  bool distils() const { return loss_of(run) == Loss::kKl; }
  bool distils_labels() const {
    return distils() && original.spec().task() != runtime::Task::kEmbed;
  }
  runtime::Encoder encoder_of(runtime::Model model) const {
    return runtime::Encoder(std::move(model), {forward_});
  }
  // What ships reads whole texts, so it is judged on those, whatever --context is.
  ptq::EncoderTask judging_task() const {
    const ptq::ExampleSet& set = data_.test ? *data_.test : data_.set;
    if (distils()) return ptq::task_or_texts(reader_.encoder(), 0, set, job);
    return with_subject(data_.source, [&] {
      ptq::EncoderTask task = data_.test ? ptq::task_of(reader_.encoder(), 0, set, job)
                                         : ptq::EncoderTask(reader_.encoder(), 0, set);
      require(task.goal() != ptq::Goal::kNone, "it has no label, score or pair to judge by");
      return task;
    });
  }

  ptq::EncoderTask learning_task() const {
    return with_subject(request.data.value_or(""), [&] {
      ptq::EncoderTask task = ptq::task_of(reader_.encoder(), run.context(), data_.set, job);
      require(task.goal() != ptq::Goal::kNone,
              "--loss ce needs something to learn: a 'label' or a 'score' in each record, a "
              "'positive' for an embedder, or that and a 'negative' for a reranker");
      require(!task.couples_examples() || data_.set.layout.texts() == 3 ||
                  std::min(run.batch(), std::ssize(data_.set.examples)) > 1,
              "pairs are learned by comparing those of a batch, so --batch and the data need at "
              "least 2");
      return task;
    });
  }

  void settle_loss() {
    const ptq::ExampleLayout& layout = data_.set.layout;
    if (!request.loss && !request.resume &&
        (layout.targets != Targets::kNone || layout.texts() > 1)) {
      if (is_bare) run.set_loss(name_in(kLossNames, Loss::kCrossEntropy));
      job.note(
          is_bare ? "The model has no task of its own, so it learns the data's. --loss kl would "
                    "only copy it."
                  : "Distillation only copies the float model. To learn this data, add --loss ce.");
    }
    require(distils() || (request.data && run.own_text() == 0),
            "for an encoder, --loss ce needs --data, and takes no --own-text");
    require(!distils() || !start || start->info.spec == original.spec(),
            "--start has another head than the model, so it cannot copy that; add --loss ce");
    if (!distils_labels() || request.resume) return;
    if (!request.train && !request.code_learning_rate && run.quantize_after() == 0)
      run.set_train(name_in(kTrainNames, Train::kScales));
    if (!request.scale_learning_rate)
      run.set_scale_learning_rate(kRateShareForLabels * kDefaultScaleLearningRate);
  }

  // The float model as the run trains it, once the loss is settled. Any start gets its head too.
  runtime::Model with_fitting_head() {
    settle_loss();
    runtime::ModelData donor = start ? *start : original.data();
    if (saved.steps) {
      donor = {saved.steps->model.info()};
      for (const auto& [name, parameter] : saved.steps->model.parameters()) {
        if (is_of_encoder_head(name)) donor.parameters[name] = parameter.value().clone();
      }
    }
    runtime::Model model = donor.info.spec == original.spec()
                               ? original
                               : runtime::Model(with_head_of(donor, original.data()));
    const std::string misfit =
        distils() || request.resume ? "" : why_head_must_go(encoder_of(model), data_.set, is_bare);
    if (misfit.empty()) return model;
    model = runtime::Model(with_subject(request.data.value_or(""), [&] {
      return with_new_head(model.data(), data_.set, run.seed());
    }));
    std::string labels;
    for (const std::string& label : model.spec().encoder.value().labels)
      labels += (labels.empty() ? "" : ", ") + label;
    job.note(
        format("The model gets a new head, since {}. Its labels are {:.400}.", misfit, labels));
    if (known_) known_ = with_head_of(model.data(), *known_);
    starts_guessing_ = true;
    return model;
  }

  // A guess, from timing the float model.
  double seconds_per_example() const {
    constexpr int64_t kProbeTokens = 256;
    constexpr double kForwardPassesPerToken = 2;
    runtime::TextBatch probe;
    while (std::ssize(probe.tokens) < kProbeTokens)
      probe.add(reader_.encoder().read("A short text, to be timed."));
    runtime::Workspace workspace;
    reader_.encoder().logits(probe, workspace);  // Brings the weights into memory.
    const Stopwatch probing;
    reader_.encoder().logits(probe, workspace);
    return probing.seconds() * kForwardPassesPerToken * data_.mean_tokens /
           static_cast<double>(probe.tokens.size());
  }

  void fill_calibration(ptq::QuantizeOptions& options) const {
    options.tokens_at_once = ptq::window_length(model_.spec().max_positions);
    ptq::set_encoder_windows(reader_, data_.training(),
                             run.calibration_windows() * options.tokens_at_once,
                             data_.trained == 0 ? 1 : run.own_text(), run.seed(), options);
  }

  Checkpoint begun(StartMaker& maker) const {
    if (!needs_start(run)) return {prepared_for(run, model_.data(), std::nullopt)};
    const runtime::ModelData first = known_ ? *known_ : maker.by_method();
    return {prepared_for(run, first, first)};
  }

  void announce(const std::string& scheme) const {
    std::string length = request.minutes ? "steps" : format("{} steps", run.steps());
    if (run.epochs() > 0) length = format("{:g} epochs, in {}", run.epochs(), length);
    job.note(format("Training {} from {} {} {}: {} of {} examples, learning rate {:.2g}.", scheme,
                    request.start.value_or(run.recipe().method()),
                    distils() ? "with distillation on" : "to learn",
                    request.data.value_or("made-up text"), length, run.accumulate() * run.batch(),
                    run.learning_rate()));
  }

  report::Comparison compare(const Outcome& trained, const ptq::EncoderTask& judged,
                             StartMaker& maker) const {
    if (data_.held_out().empty()) return {};
    // The float blocks have never met a head that is not their own. Calibrating takes every rank.
    const auto rounded =
        model_.spec() == original.spec() ? std::optional(maker.rounded()) : std::nullopt;
    if (!trained.result) return {};
    report::Comparison comparison = {.source = data_.source,
                                     .examples = std::ssize(data_.held_out())};
    std::vector<runtime::Encoder> models;
    const auto add = [&](const char* key, const std::string& label, const runtime::Model& model) {
      comparison.models.push_back(
          {key, label, model.data().is_quantized() ? trained.bytes : model.data().byte_size()});
      models.push_back(encoder_of(model));
    };
    if (rounded) {
      add("float", "float", model_);
      add("rtn", "plain rounding", runtime::Model(*rounded));
    }
    if (trained.start && (rounded || (start && !starts_guessing_ && !request.resume)))
      add("start", run.given_start() != 0 ? "start" : run.recipe().method(), *trained.start);
    add("qat", "QAT", *trained.result);
    const std::vector<ptq::EncoderScore> scores =
        ptq::evaluate_encoders(models, rounded ? &models.front() : nullptr, judged,
                               data_.held_out(), job.progress("scoring"));
    for (size_t i = 0; i < scores.size(); ++i) {
      comparison.models[i].figures = scores[i].figures;
      comparison.models[i].kl = scores[i].distance.value_or(0);
    }
    comparison.has_measure = scores.back().measure.has_value();
    if (scores.size() == 1) return comparison;
    const ptq::EncoderScore& before = scores[scores.size() - 2];
    comparison.is_worse_than_start = distils() ? scores.back().distance > before.distance
                                               : scores.back().measure < before.measure;
    return comparison;
  }

  std::shared_ptr<Backend> forward_;
  EncoderData data_;
  std::optional<runtime::ModelData> known_;  // A start that need not be made.
  bool starts_guessing_ = false;             // With a head that this process has made.
  runtime::Model model_;
  ptq::EncoderTask reader_;
};

}  // namespace

Result run_encoder(const OpenedRun& opened) {
  const Request& request = opened.request;
  runtime::runnable_encoder_of(opened.original);
  ptq::refuse_for_encoders(
      {{request.chat.format || !request.chat.variables.empty(), "a chat template"},
       {request.train == Train::kAdapter, "--train adapter"}});
  return EncoderRun(opened).finish();
}

}  // namespace ingot::qat
