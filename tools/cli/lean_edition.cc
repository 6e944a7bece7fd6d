// Refuses what the lean command lacks: some verbs, and ranks.

#include <cstdlib>
#include <string_view>

#include "core/cluster/mpi_job.h"
#include "tools/cli/commands.h"
#include "tools/cli/edition.h"

namespace ingot::cli {

const Edition& edition() {
  static const Edition kLean = {
      .models = "An .ingot file",
      .missing_verbs = {"qat", "convert", "quantize", "eval", "inspect", "export", "bench"}};
  return kLean;
}

Report run_qat(const CommonFlags& /*common*/,
               qat::Request /*request*/) {  // NOLINT(performance-unnecessary-value-param)
  refuse_verb("qat");
}
Report run_convert(const CommonFlags& /*common*/, const ConvertFlags& /*flags*/) {
  refuse_verb("convert");
}
Report run_quantize(const CommonFlags& /*common*/, const QuantizeFlags& /*flags*/) {
  refuse_verb("quantize");
}
Report run_eval(const CommonFlags& /*common*/, const EvalFlags& /*flags*/) { refuse_verb("eval"); }
Report run_inspect(const CommonFlags& /*common*/, bool /*verify*/) { refuse_verb("inspect"); }
Report run_export(const CommonFlags& /*common*/, const ExportFlags& /*flags*/) {
  refuse_verb("export");
}
Report run_bench_model(const CommonFlags& /*common*/, const BenchFlags& /*flags*/) {
  refuse_verb("bench");
}
Report run_bench_linear(const CommonFlags& /*common*/, const LinearBenchFlags& /*flags*/) {
  refuse_verb("bench");
}

}  // namespace ingot::cli

namespace ingot::mpi {
namespace {

[[noreturn]] void refuse() {
  fail(ErrorCode::kUnsupported,
       "the command for Arm has no MPI, so it cannot be one of several ranks");
}

}  // namespace

// Each rank would otherwise do the whole work.
bool is_launched() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "PMI_SIZE"}) {
    const char* count = std::getenv(variable);
    if (count != nullptr && std::string_view(count) != "1") refuse();
  }
  return false;
}

Groups start() { refuse(); }
void finish() { refuse(); }
void abort(int /*status*/) { refuse(); }

}  // namespace ingot::mpi
