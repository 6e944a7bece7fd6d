#pragma once

// What surrounds ptq::run() and qat::run(): where they compute, and whom they tell.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/autograd/training_backend.h"
#include "core/cluster/mesh.h"
#include "core/progress.h"
#include "runtime/cpu/backend.h"

namespace ingot::ptq {

// A job calls it only from the thread that runs the job. By default it ignores everything.
class JobObserver {
 public:
  // Told how far one task has come. A `total` of 0 is unknown, and `detail` may be empty.
  using Meter = std::function<void(int64_t done, int64_t total, const std::string& detail)>;

  virtual ~JobObserver() = default;

  // A message for people, without a line end. It may quote any bytes of a file or a model.
  virtual void note(const std::string& /*message*/) {}
  // For a task that begins now, and has ended once the result is destroyed. It may be empty.
  virtual Meter begin_task(const std::string& /*label*/) { return {}; }
  // Asked often. Once it holds, the job fails with kCancelled at the next clean point, after
  // writing any checkpoint.
  virtual bool wants_stop() { return false; }
  // The job holds the result while it has a temporary file to remove, or a checkpoint to write. A
  // program that ends at once on a signal should wait for that, and use wants_stop() meanwhile.
  virtual std::shared_ptr<void> defer_exit() { return nullptr; }
};

struct Machine {
  cpu::Options cpu;
  bool on_gpu = false;
  // The processes that share the work, and those of them on this host. All make the same calls.
  std::shared_ptr<Communicator> ranks = alone();
  std::shared_ptr<Communicator> host = alone();
  int pipeline_parallel = 1;
  int tensor_parallel = 1;
};

// After a failure among several ranks, keep it until they have ended, since its sums may be under
// way.
class Job {
 public:
  class SharedStops;

  // The observer outlives it.
  explicit Job(Machine machine = {}, JobObserver* observer = nullptr);

  const Machine& machine() const { return machine_; }
  bool is_first() const { return machine_.ranks->rank() == 0; }
  // The one that the mesh was made for, or null.
  Backend* backend() const { return backend_.get(); }

  // The rest is for the steps of a job.

  void note(const std::string& message) const { observer_->note(message); }
  // Each begins a task. The first also calls stop_if_asked() whenever it is told of progress.
  Progress progress(const std::string& label) const;
  JobObserver::Meter meter(const std::string& label) const;
  // Fails with kCancelled if the observer wants that, and with kIo if a watched input has changed.
  void stop_if_asked() const;
  std::shared_ptr<void> defer_exit() const { return observer_->defer_exit(); }

  std::shared_ptr<Backend> make_backend() const;
  std::shared_ptr<TrainingBackend> make_training_backend() const;
  // For gradients with products of this type, or else of the fastest that the kernels have.
  std::shared_ptr<TrainingBackend> make_gradient_backend(std::optional<DType> products) const;

  // Lays out the ranks as the machine says, to exchange that back end's tensors.
  const Mesh& make_mesh(std::shared_ptr<Backend> backend);
  // Runs `fetch` in rank 0, and then in one rank of each other host, which may find that it shares
  // a disk with that one. Each rank gets its host's result.
  std::filesystem::path once_on_each_host(
      const std::function<std::filesystem::path()>& fetch) const;

 private:
  Machine machine_;
  JobObserver* observer_;
  bool stops_together_ = false;
  std::shared_ptr<Backend> backend_;
  Mesh mesh_;
};

// Ranks must all stop at one point to write a checkpoint. While this lives, the program's exit is
// deferred, and one of several ranks stops only in stop_together().
class Job::SharedStops {
 public:
  explicit SharedStops(Job& job);
  ~SharedStops() { job_.stops_together_ = false; }
  SharedStops(const SharedStops&) = delete;
  SharedStops& operator=(const SharedStops&) = delete;

  // Fails with kCancelled in every rank if the observer of any wants that.
  void stop_together(Communicator& ranks) const;

 private:
  Job& job_;
  std::shared_ptr<void> deferral_;
};

}  // namespace ingot::ptq
