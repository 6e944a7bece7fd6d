#include <algorithm>

#include "ptq/speed.h"
#include "qat/job/open_model.h"
#include "runtime/cuda/timing.h"
#include "tools/bench/limits.h"
#include "tools/bench/peer.h"
#include "tools/bench/profile.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

using ptq::median_of;
using ptq::SpeedTest;
using Kind = SpeedTest::Kind;

constexpr int64_t kDefaultRepeats = 3;
constexpr int64_t kDefaultPairs = 5;

std::vector<double> ratios_of(const std::vector<double>& above, const std::vector<double>& below) {
  std::vector<double> ratios(above.size());
  std::ranges::transform(above, below, ratios.begin(), std::divides<>());
  return ratios;
}

// Each figure takes turns with what it is compared to, since a machine's speed drifts.
class Bench {
 public:
  Bench(const CommonFlags& common, const BenchFlags& flags, const runtime::Model& model,
        const std::shared_ptr<Backend>& backend)
      : job_(*common.job),
        flags_(flags),
        model_(model),
        backend_(flags.profile ? bench::with_profile(backend, seconds_) : backend),
        isa_(common.cpu.resolved_isa()),
        settings_(flags.peer_settings.empty() ? std::vector<std::string>(1) : flags.peer_settings) {
    require(!(flags.limits || flags.peer) || !common.on_gpu(), "--limits and --peer time the CPU");
    if (flags.peer) peer_.emplace(*flags.peer, model.data(), backend->threads().size());
    if (flags.peer || flags.limits) memory_.emplace();
  }

  Report measure(const std::string& name, const SpeedTest& test) {
    Report report = {{{name + "_tokens", test.tokens}, {name + "_tokens_per_s", nullptr}}};
    if (test.tokens == 0) return report;
    ptq::SpeedRunner runner(model_, backend_, test);
    seconds_.clear();
    std::vector<double> ours;
    std::vector<double> limits;
    std::vector<std::vector<double>> theirs(peer_ ? settings_.size() : 0);
    while (std::ssize(ours) < flags_.repeats.value_or(peer_ ? kDefaultPairs : kDefaultRepeats)) {
      job_.stop_if_asked();
      ours.push_back(runner.run());
      if (const std::optional<double> limit = limit_of(test)) limits.push_back(*limit);
      for (size_t i = 0; i < theirs.size(); ++i) {
        theirs[i].push_back(test.kind == Kind::kPrefill
                                ? peer_->prefill_speed(test.tokens, test.depth, settings_[i])
                                : peer_->decode_speed(test.tokens, test.depth, settings_[i]));
      }
    }
    report.json[name + "_tokens_per_s"] = median_of(ours);
    report.text = format("{:7} {:5} tokens {:9.1f} tokens/s\n", name, test.tokens, median_of(ours));
    if (peer_) append(report, peer_report(name, ours, theirs));
    if (!limits.empty()) append(report, limit_report(name, test, ours, limits));
    if (flags_.profile) append(report, profile_report(name, test.tokens * std::ssize(ours)));
    return report;
  }

 private:
  std::optional<double> limit_of(const SpeedTest& test) const {
    if (!memory_) return std::nullopt;
    return test.kind == Kind::kPrefill ? bench::int8_peak(isa_, backend_->threads())
                                       : memory_->bandwidth(backend_->threads());
  }

  Report peer_report(const std::string& name, const std::vector<double>& ours,
                     const std::vector<std::vector<double>>& theirs) const {
    const auto best = std::ranges::max_element(theirs, {}, median_of);
    const std::string& settings = settings_[best - theirs.begin()];
    const std::vector<double> ratios = ratios_of(ours, *best);
    const auto [lowest, highest] = std::ranges::minmax(ratios);
    return {{{name + "_peer",
              {{"tokens_per_s", median_of(*best)},
               {"settings", settings},
               {"ratio", median_of(ratios)},
               {"ratios", ratios}}}},
            format("  {:.2f} times ({:.2f} to {:.2f}, {} pairs) the peer's {:.1f} tokens/s{}\n",
                   median_of(ratios), lowest, highest, ratios.size(), median_of(*best),
                   settings.empty() ? "" : " with " + printable(settings))};
  }

  Report limit_report(const std::string& name, const SpeedTest& test,
                      const std::vector<double>& ours, const std::vector<double>& limits) const {
    const bool computes = test.kind == Kind::kPrefill;
    const double weights = bench::bytes_to_decode(model_.data(), 0);
    const double cache =
        bench::bytes_to_decode(model_.data(), test.depth + test.tokens / 2) - weights;
    const double work = computes ? bench::operations_to_prefill(model_.spec())
                                 : weights / static_cast<double>(test.conversations) + cache;
    const double share = work * median_of(ratios_of(ours, limits));
    return {{{name + "_share_of_limit", share},
             {computes ? "int8_operations_per_s" : "memory_bytes_per_s", median_of(limits)}},
            format("  {:.0f}% of the {} of {:.1f} {}\n", 100 * share,
                   computes ? "int8 peak" : "memory's bandwidth", median_of(limits) / 1e9,
                   computes ? "GOP/s" : "GB/s")};
  }

  Report profile_report(const std::string& name, int64_t tokens) const {
    std::vector<std::pair<std::string, double>> operations(seconds_.begin(), seconds_.end());
    std::ranges::sort(operations, std::greater<>(), [](const auto& named) { return named.second; });
    double total = 0;
    for (const auto& [operation, seconds] : operations) total += seconds;
    Report report = {Json::object()};
    for (const auto& [operation, seconds] : operations) {
      const double microseconds = 1e6 * seconds / static_cast<double>(tokens);
      report.json[name + "_microseconds_per_token"][operation] = microseconds;
      report.text += format("  {:5.1f}% {:10.1f} us a token  {}\n", 100 * seconds / total,
                            microseconds, operation);
    }
    return report;
  }

  const ptq::Job& job_;
  const BenchFlags& flags_;
  const runtime::Model& model_;
  bench::Seconds seconds_;
  std::shared_ptr<Backend> backend_;
  cpu::Isa isa_;
  std::vector<std::string> settings_;
  std::optional<bench::Peer> peer_;
  std::optional<bench::MemoryProbe> memory_;
};

}  // namespace

Report run_bench_model(const CommonFlags& common, const BenchFlags& flags) {
  const std::shared_ptr<Backend> backend = common.job->make_backend();
  const runtime::Model model = qat::open_model(common.model, *common.job, flags.dtype);
  model.spec().check_task(runtime::Task::kGenerate);
  note_unused_dtype(flags.dtype, !model.data().is_quantized());
  const int64_t room = model.spec().max_positions - flags.depth;
  const int64_t prefill = flags.prefill.value_or(std::min<int64_t>(512, room));
  // Decoding starts from a token, which takes a place too.
  const int64_t decode = flags.decode.value_or(std::min<int64_t>(64, room - 1));
  require(room > 0 && std::max(prefill, decode + 1) <= room,
          "--depth with --prefill or --decode passes the model's limit of {} tokens",
          model.spec().max_positions);

  Report report = {{{"threads", backend->threads().size()},
                    {"depth", flags.depth},
                    {"conversations", flags.conversations}}};
  if (Device* device = backend->device()) {
    report.json["gpu"] = cuda::name_of(*device);
    report.text = cuda::name_of(*device) + "\n";
  } else {
    const std::string_view isa = cpu::name_of(common.cpu.resolved_isa());
    report.json["isa"] = isa;
    report.text = format("{} threads, {}\n", backend->threads().size(), isa);
  }
  std::optional<DeferInterrupts> remove_the_export;
  if (flags.peer) remove_the_export.emplace();
  Bench bench(common, flags, model, backend);
  append(report, bench.measure("prefill", {Kind::kPrefill, prefill, flags.depth}));
  append(report,
         bench.measure("decode", {Kind::kDecode, decode, flags.depth, flags.conversations}));
  return report;
}

}  // namespace ingot::cli
