#include "runtime/cpu/onednn.h"

#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <unordered_map>
#include <vector>

#include "core/error.h"
#include "runtime/cpu/scratch.h"

namespace ingot::cpu {
namespace {

using Memory = dnnl::memory;

class SharedThreads final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit SharedThreads(ThreadPool& threads) : threads_(threads) {}

  int get_num_threads() const override { return threads_.size(); }
  bool get_in_parallel() const override { return ThreadPool::in_task(); }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int count, const std::function<void(int, int)>& task) override {
    threads_.for_each(count, [&](int64_t i) { task(static_cast<int>(i), count); });
  }

 private:
  ThreadPool& threads_;
};

const dnnl::engine& engine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

bool multiplies_bf16() {
  const auto wanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

std::optional<dnnl::matmul::primitive_desc> plan(ThreadPool& threads, const LinearWeights& layer,
                                                 int64_t rows) {
  const Tensor& weight = *layer.weight.dense();
  const bool is_bf16 = weight.dtype() == DType::kBf16;
  if (is_bf16 ? !multiplies_bf16() : weight.dtype() != DType::kF32) return std::nullopt;
  const auto f32 = Memory::data_type::f32;
  const auto type = is_bf16 ? Memory::data_type::bf16 : f32;
  const auto row_major = Memory::format_tag::ab;
  // A kernel is planned for this many threads. The setting belongs to the calling thread.
  dnnl_threadpool_interop_set_max_concurrency(threads.size());
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  dnnl::matmul::primitive_desc planned(
      engine(), Memory::desc({rows, weight.columns()}, type, row_major),
      Memory::desc({weight.columns(), weight.rows()}, type, Memory::format_tag::ba),
      layer.bias ? Memory::desc({1, weight.rows()}, f32, row_major) : Memory::desc(),
      Memory::desc({rows, weight.rows()}, f32, row_major), attributes, /*allow_empty=*/true);
  if (!planned || std::string_view(planned.impl_info_str()).find("ref") != std::string::npos) {
    return std::nullopt;
  }
  return planned;
}

Memory view(const Memory::desc& description, const void* data) {
  return {description, engine(), const_cast<void*>(data)};
}

}  // namespace

std::optional<std::string> onednn_kernel(ThreadPool& threads, const LinearWeights& layer,
                                         int64_t rows) {
  const auto planned = plan(threads, layer, rows);
  if (!planned) return std::nullopt;
  return planned->impl_info_str();
}

bool onednn_linear(ThreadPool& threads, const Tensor& input, const LinearWeights& layer,
                   Tensor& output) try {
  const auto planned = plan(threads, layer, input.rows());
  if (!planned) return false;
  thread_local std::vector<std::byte> scratch;
  const Tensor& weight = *layer.weight.dense();
  const Tensor source = input.to(weight.dtype());
  const Memory::desc scratchpad = planned->scratchpad_desc();
  std::unordered_map<int, Memory> arguments = {
      {DNNL_ARG_SRC, view(planned->src_desc(), source.bytes().data())},
      {DNNL_ARG_WEIGHTS, view(planned->weights_desc(), weight.bytes().data())},
      {DNNL_ARG_DST, view(planned->dst_desc(), output.data())},
      {DNNL_ARG_SCRATCHPAD, view(scratchpad, at_least(scratch, scratchpad.get_size()))},
  };
  if (layer.bias) arguments.emplace(DNNL_ARG_BIAS, view(planned->bias_desc(), layer.bias.data()));
  SharedThreads shared(threads);
  dnnl::stream stream = dnnl::threadpool_interop::make_stream(engine(), &shared);
  dnnl::matmul(*planned).execute(stream, arguments);
  stream.wait();
  return true;
} catch (const dnnl::error& error) {
  fail(ErrorCode::kUnsupported, "oneDNN failed: {}", error.what());
}

void onednn_gemm(ThreadPool& threads, int64_t m, int64_t n, int64_t k, float alpha, GemmOperand a,
                 GemmOperand b, float beta, float* c, int64_t c_stride) {
  SharedThreads shared(threads);
  const dnnl_status_t status = dnnl_threadpool_interop_sgemm(
      a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n, k, alpha, a.data, a.stride, b.data,
      b.stride, beta, c, c_stride, &shared);
  if (status != dnnl_success) {
    fail(ErrorCode::kUnsupported, "oneDNN failed on a product of {} x {} x {}, with status {}", m,
         n, k, static_cast<int>(status));
  }
}

}  // namespace ingot::cpu
