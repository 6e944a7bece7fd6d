#include <nccl.h>

#include <deque>
#include <exception>
#include <utility>

#include "core/cluster/exchange.h"
#include "core/shared_library.h"
#include "runtime/cuda/cluster.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/status.h"

namespace ingot::cuda {
namespace {

struct Nccl {
  SharedLibrary file{format("libnccl.so.{}", NCCL_MAJOR), "several GPUs need NCCL"};
  decltype(&ncclGetUniqueId) new_id = INGOT_FIND(file, ncclGetUniqueId);
  decltype(&ncclCommInitRank) join = INGOT_FIND(file, ncclCommInitRank);
  decltype(&ncclCommDestroy) leave = INGOT_FIND(file, ncclCommDestroy);
  decltype(&ncclCommAbort) abandon = INGOT_FIND(file, ncclCommAbort);
  decltype(&ncclGetErrorString) describe = INGOT_FIND(file, ncclGetErrorString);
  decltype(&ncclGroupStart) begin_group = INGOT_FIND(file, ncclGroupStart);
  decltype(&ncclGroupEnd) end_group = INGOT_FIND(file, ncclGroupEnd);
  decltype(&ncclAllReduce) all_reduce = INGOT_FIND(file, ncclAllReduce);
  decltype(&ncclReduce) reduce = INGOT_FIND(file, ncclReduce);
  decltype(&ncclBroadcast) broadcast = INGOT_FIND(file, ncclBroadcast);
  decltype(&ncclSend) send = INGOT_FIND(file, ncclSend);
  decltype(&ncclRecv) receive = INGOT_FIND(file, ncclRecv);

  void check(ncclResult_t status) const {
    if (status == ncclSuccess) return;
    fail(ErrorCode::kIo,
         "NCCL failed: {}. Each rank needs a GPU of its own; NCCL_DEBUG=WARN says more",
         describe(status));
  }
};

const Nccl& nccl() {
  static const Nccl kNccl;
  return kNccl;
}

using Event = std::shared_ptr<CUevent_st>;

Event mark(cudaStream_t stream) {
  Event event = owned(cudaEventDestroy, "make an event", [](cudaEvent_t* made) {
    return cudaEventCreateWithFlags(made, cudaEventDisableTiming);
  });
  check(cudaEventRecord(event.get(), stream), "record an event");
  return event;
}

void wait(cudaStream_t stream, const Event& event) {
  check(cudaStreamWaitEvent(stream, event.get()), "order its streams");
}

// Calls are queued behind the GPU's kernels, and return at once. Sums have a stream of their own.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(std::shared_ptr<Communicator> host, std::shared_ptr<Gpu> gpu)
      : host_(std::move(host)),
        gpu_(std::move(gpu)),
        sums_stream_(owned(cudaStreamDestroy, "start", [](cudaStream_t* stream) {
          return cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
        })) {
    ncclUniqueId id = {};
    if (rank() == 0) nccl_.check(nccl_.new_id(&id));
    nccl_.check(nccl_.join(&handle_, size(), as_first_rank(*host_, id), rank()));
  }
  // Leaving waits for the calls in flight, which after a failure the other ranks may never make.
  ~NcclCommunicator() override {
    (has_failed_ || std::uncaught_exceptions() > 0 ? nccl_.abandon : nccl_.leave)(handle_);
  }
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;

  int rank() const override { return host_->rank(); }
  int size() const override { return host_->size(); }
  std::shared_ptr<Communicator> split(int color) override {
    const std::shared_ptr<Communicator> part = host_->split(color);
    return part->size() == 1 ? part : link_gpus(part, *gpu_);
  }

  void all_reduce(Tensor values) override {
    if (values.device() == nullptr) return host_->all_reduce(values);
    in_order([&](cudaStream_t stream) {
      check_call(nccl_.all_reduce(values.address(), values.address(), values.size(), ncclFloat32,
                                  ncclSum, handle_, stream));
    });
  }

  void broadcast(Tensor values, int root) override {
    if (values.device() == nullptr) return host_->broadcast(values, root);
    in_order([&](cudaStream_t stream) {
      check_call(nccl_.broadcast(values.address(), values.address(), values.byte_size(), ncclUint8,
                                 root, handle_, stream));
    });
  }

  // NCCL's own all-gather takes only parts of one size.
  void all_gather(const Tensor& own, const Cuts& cuts, Tensor whole) override {
    if (whole.device() == nullptr) return host_->all_gather(own, cuts, whole);
    const int64_t rows = whole.rows();
    const int64_t unit = size_of(whole.dtype());
    const Tensor stacked = rows == 1 ? whole : gpu_->allocate(whole.dtype(), whole.shape());
    const auto at = [&](const Tensor& tensor, int64_t index) {
      return static_cast<std::byte*>(tensor.address()) + index * unit;
    };
    const auto width = [&](int part) { return (cuts[part + 1] - cuts[part]) * unit; };
    in_order([&](cudaStream_t stream) {
      check_call(nccl_.begin_group());
      for (int part = 0; part < size(); ++part) {
        check_call(nccl_.broadcast(own.address(), at(stacked, rows * cuts[part]),
                                   rows * width(part), ncclUint8, part, handle_, stream));
      }
      check_call(nccl_.end_group());
      for (int part = 0; rows > 1 && part < size(); ++part) {
        check(cudaMemcpy2DAsync(at(whole, cuts[part]), cuts.back() * unit,
                                at(stacked, rows * cuts[part]), width(part), width(part), rows,
                                cudaMemcpyDeviceToDevice, stream),
              "copy memory");
      }
    });
  }

  void send(const Tensor& values, int to) override {
    if (values.device() == nullptr) return host_->send(values, to);
    in_order([&](cudaStream_t stream) {
      check_call(nccl_.send(values.address(), values.byte_size(), ncclUint8, to, handle_, stream));
    });
  }

  void receive(Tensor values, int from) override {
    if (values.device() == nullptr) return host_->receive(values, from);
    in_order([&](cudaStream_t stream) {
      check_call(
          nccl_.receive(values.address(), values.byte_size(), ncclUint8, from, handle_, stream));
    });
  }

  void start_sums(std::span<const Sum> sums) override {
    if (sums.empty() || sums.front().values.device() == nullptr) return host_->start_sums(sums);
    // The host queues work far ahead of the GPU, and each bucket keeps its memory until it ends.
    constexpr size_t kMostBuckets = 16;
    if (running_.size() >= kMostBuckets) {
      check(cudaEventSynchronize(running_.front().end.get()), "sum gradients");
      advance_sums();
    }
    in_order([&](cudaStream_t stream) { wait(sums_stream_.get(), mark(stream)); });
    check_call(nccl_.begin_group());
    for (const auto& [values, root] : sums) {
      check_call(nccl_.reduce(values.address(), values.address(), values.size(), ncclFloat32,
                              ncclSum, root, handle_, sums_stream_.get()));
    }
    check_call(nccl_.end_group());
    running_.push_back({{sums.begin(), sums.end()}, mark(sums_stream_.get())});
  }

  void advance_sums() override {
    host_->advance_sums();
    while (!running_.empty()) {
      const cudaError_t status = cudaEventQuery(running_.front().end.get());
      if (status == cudaErrorNotReady) return;
      check(status, "sum gradients");
      running_.pop_front();
    }
  }

  void finish_sums() override {
    host_->finish_sums();
    if (running_.empty()) return;
    in_order([&](cudaStream_t stream) { wait(stream, running_.back().end); });
    running_.clear();
  }

 private:
  // The memory pool knows only of the GPU's own stream, so these keep their tensors until they end.
  struct Bucket {
    std::vector<Sum> sums;
    Event end;
  };

  void check_call(ncclResult_t status) {
    has_failed_ = has_failed_ || status != ncclSuccess;
    nccl_.check(status);
  }

  template <class Queue>
  void in_order(const Queue& queue) {
    gpu_->exclusively([&] {
      queue(static_cast<cudaStream_t>(gpu_->stream().handle()));
      // The next kernel must not read ahead in weights that are still arriving.
      gpu_->queue().serialize();
    });
  }

  const Nccl& nccl_ = nccl();
  std::shared_ptr<Communicator> host_;
  std::shared_ptr<Gpu> gpu_;
  std::shared_ptr<CUstream_st> sums_stream_;
  ncclComm_t handle_ = nullptr;
  std::deque<Bucket> running_;
  bool has_failed_ = false;
};

}  // namespace

std::shared_ptr<Communicator> link_gpus(std::shared_ptr<Communicator> ranks, Device& device) {
  return std::make_shared<NcclCommunicator>(std::move(ranks),
                                            dynamic_cast<Gpu&>(device).shared_from_this());
}

}  // namespace ingot::cuda
