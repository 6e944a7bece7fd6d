#include "ptq/job/job.h"

#include <utility>

#include "core/cluster/exchange.h"
#include "core/error.h"
#include "core/io/watched_files.h"
#include "runtime/cpu/training_backend.h"
#include "runtime/cuda/cluster.h"
#include "runtime/cuda/training_backend.h"

namespace ingot::ptq {
namespace {

JobObserver* nobody() {
  static JobObserver observer;
  return &observer;
}

cuda::Options on_own_gpu(const Machine& machine) {
  if (machine.host->size() > 1) cuda::choose_gpu(machine.host->rank());
  return {machine.cpu.threads};
}

}  // namespace

Job::Job(Machine machine, JobObserver* observer)
    : machine_(std::move(machine)), observer_(observer != nullptr ? observer : nobody()) {}

JobObserver::Meter Job::meter(const std::string& label) const {
  JobObserver::Meter meter = observer_->begin_task(label);
  return meter ? meter : [](int64_t /*done*/, int64_t /*total*/, const std::string& /*detail*/) {};
}

Progress Job::progress(const std::string& label) const {
  return [this, show = meter(label)](int64_t done, int64_t total) {
    stop_if_asked();
    show(done, total, "");
  };
}

void Job::stop_if_asked() const {
  check_watched_files();
  if (!stops_together_ && observer_->wants_stop()) fail(ErrorCode::kCancelled, "interrupted");
}

std::shared_ptr<Backend> Job::make_backend() const {
  return machine_.on_gpu ? cuda::make_backend(on_own_gpu(machine_))
                         : cpu::make_backend(machine_.cpu);
}

std::shared_ptr<TrainingBackend> Job::make_training_backend() const {
  return machine_.on_gpu ? cuda::make_training_backend(on_own_gpu(machine_))
                         : cpu::make_training_backend(machine_.cpu);
}

std::shared_ptr<TrainingBackend> Job::make_gradient_backend(std::optional<DType> products) const {
  if (!machine_.on_gpu) {
    const bool is_reference = machine_.cpu.resolved_isa() == cpu::Isa::kReference;
    return cpu::make_training_backend(machine_.cpu,
                                      products.value_or(is_reference ? DType::kF32 : DType::kI8));
  }
  require(!products || products == DType::kBf16,
          "a GPU computes gradients in bf16, so it cannot take --precision {}",
          products == DType::kI8 ? "int8" : "f32");
  return make_training_backend();
}

const Mesh& Job::make_mesh(std::shared_ptr<Backend> backend) {
  const std::shared_ptr<Communicator>& all = machine_.ranks;
  const int stages = machine_.pipeline_parallel;
  const int parts = machine_.tensor_parallel;
  const int64_t copy = int64_t{stages} * parts;
  require(stages >= 1 && parts >= 1 && all->size() % copy == 0,
          "--pipeline-parallel {} and --tensor-parallel {} take a multiple of {} ranks, not {}; "
          "start them with mpirun -n {}",
          stages, parts, copy, all->size(), copy);
  mesh_ = {};
  backend_ = std::move(backend);
  Device* device = backend_->device();
  mesh_ = Mesh::of(device != nullptr && all->size() > 1 ? cuda::link_gpus(all, *device) : all,
                   stages, parts);
  return mesh_;
}

std::filesystem::path Job::once_on_each_host(
    const std::function<std::filesystem::path()>& fetch) const {
  std::string path = is_first() ? fetch() : "";
  wait_for_all(*machine_.ranks);
  if (!is_first() && machine_.host->rank() == 0) path = fetch();
  return gather_bytes(*machine_.host, path).front();
}

Job::SharedStops::SharedStops(Job& job) : job_(job), deferral_(job.defer_exit()) {
  job.stops_together_ = job.machine_.ranks->size() > 1;
}

void Job::SharedStops::stop_together(Communicator& ranks) const {
  if (sum_over(ranks, job_.observer_->wants_stop() ? 1 : 0) > 0)
    fail(ErrorCode::kCancelled, "interrupted");
}

}  // namespace ingot::ptq
