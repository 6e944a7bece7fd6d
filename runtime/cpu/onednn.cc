#include "runtime/cpu/onednn.h"

#include <oneapi/dnnl/dnnl.hpp>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <unordered_map>
#include <vector>

#include "core/error.h"
#include "core/headroom.h"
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

// oneDNN writes the code that it generates without checking that it got memory for it. The most
// that one product takes, beside its scratchpad, is a fraction of this.
constexpr size_t kHeadroomBytes = 32 << 20;

void require_headroom() {
  if (!has_headroom(kHeadroomBytes)) throw std::bad_alloc();
}

[[noreturn]] void fail_with(dnnl_status_t status, std::string_view what) {
  if (status == dnnl_out_of_memory) throw std::bad_alloc();
  fail(ErrorCode::kUnsupported, "oneDNN failed: {}", what);
}

const dnnl::engine& engine() {
  static const dnnl::engine kEngine = [] {
    dnnl_set_verbose(0);  // ONEDNN_VERBOSE would have it print to standard output.
    return dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return kEngine;
}

using Plan = dnnl::matmul::primitive_desc;
using Type = Memory::data_type;
constexpr auto kRowMajor = Memory::format_tag::ab;

bool has_instructions(dnnl::cpu_isa isa) {
  const auto wanted = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

// Empty if oneDNN has no such product.
Plan plan(ThreadPool& threads, const Memory::desc& input, const Memory::desc& weight,
          const Memory::desc& bias, const Memory::desc& output) {
  // A kernel is planned for this many threads. The setting belongs to the calling thread.
  dnnl_threadpool_interop_set_max_concurrency(threads.size());
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return {engine(), input, weight, bias, output, attributes, /*allow_empty=*/true};
}

Memory::desc described(const Tensor& matrix, bool transposed) {
  const Type type = matrix.dtype() == DType::kBf16 ? Type::bf16 : Type::f32;
  return transposed ? Memory::desc({matrix.columns(), matrix.rows()}, type, Memory::format_tag::ba)
                    : Memory::desc({matrix.rows(), matrix.columns()}, type, kRowMajor);
}

Plan float_plan(ThreadPool& threads, const LinearWeights& layer, int64_t rows) {
  require_headroom();
  const Tensor& weight = *layer.weight.dense();
  const Memory::desc transposed = described(weight, true);
  return plan(threads,
              Memory::desc({rows, weight.columns()}, transposed.get_data_type(), kRowMajor),
              transposed,
              layer.bias ? Memory::desc({1, weight.rows()}, Type::f32, kRowMajor) : Memory::desc(),
              Memory::desc({rows, weight.rows()}, Type::f32, kRowMajor));
}

// With a width of whole 64s, PackedMatrix's tiles are one of oneDNN's own layouts.
Plan integer_plan(ThreadPool& threads, const PackedMatrix& weight, int64_t rows) {
  const int64_t width = round_up(weight.columns(), kBlockColumns);
  const int64_t outputs = round_up(weight.rows(), kTileRows);
  if (width % 64 != 0) return {};
  require_headroom();
  return plan(threads, Memory::desc({rows, width}, Type::u8, kRowMajor),
              Memory::desc({width, outputs}, Type::s8, Memory::format_tag::BA16a16b4a),
              Memory::desc(), Memory::desc({rows, outputs}, Type::s32, kRowMajor));
}

std::optional<std::string> optimized_name(const Plan& planned) {
  if (!planned || std::string_view(planned.impl_info_str()).find("ref") != std::string::npos) {
    return std::nullopt;
  }
  return planned.impl_info_str();
}

void execute(ThreadPool& threads, const Plan& planned, const void* input, const void* weight,
             const void* bias, void* output) try {
  const auto view = [](const Memory::desc& description, const void* data) {
    return Memory(description, engine(), const_cast<void*>(data));
  };
  auto& scratch = per_thread<std::vector<std::byte>>([] {});
  const Memory::desc scratchpad = planned.scratchpad_desc();
  std::unordered_map<int, Memory> arguments = {
      {DNNL_ARG_SRC, view(planned.src_desc(), input)},
      {DNNL_ARG_WEIGHTS, view(planned.weights_desc(), weight)},
      {DNNL_ARG_DST, view(planned.dst_desc(), output)},
      {DNNL_ARG_SCRATCHPAD, view(scratchpad, at_least(scratch, scratchpad.get_size()))},
  };
  if (bias != nullptr) arguments.emplace(DNNL_ARG_BIAS, view(planned.bias_desc(), bias));
  require_headroom();
  SharedThreads shared(threads);
  dnnl::stream stream = dnnl::threadpool_interop::make_stream(engine(), &shared);
  dnnl::matmul(planned).execute(stream, arguments);
  stream.wait();
} catch (const dnnl::error& error) {
  fail_with(error.status, error.what());
}

}  // namespace

std::optional<std::string> onednn_kernel(ThreadPool& threads, const LinearWeights& layer,
                                         int64_t rows) {
  const DType type = layer.weight.dense()->dtype();
  const bool native = type == DType::kF32 || (type == DType::kBf16 && onednn_gains_from_bf16());
  return native ? optimized_name(float_plan(threads, layer, rows)) : std::nullopt;
}

void onednn_linear(ThreadPool& threads, const Tensor& input, const LinearWeights& layer,
                   Tensor& output) {
  const Tensor& weight = *layer.weight.dense();
  execute(threads, float_plan(threads, layer, input.rows()),
          input.to(weight.dtype()).bytes().data(), weight.bytes().data(),
          layer.bias ? layer.bias.data() : nullptr, output.data());
}

std::optional<std::string> onednn_integer_kernel(ThreadPool& threads, const PackedMatrix& weight,
                                                 int64_t rows) {
  const bool exact = has_instructions(dnnl::cpu_isa::avx512_core_vnni) ||
                     has_instructions(dnnl::cpu_isa::avx2_vnni);
  return exact ? optimized_name(integer_plan(threads, weight, rows)) : std::nullopt;
}

void onednn_integer_sums(ThreadPool& threads, const uint8_t* codes, int64_t rows,
                         const PackedMatrix& weight, int32_t* sums) {
  execute(threads, integer_plan(threads, weight, rows), codes, weight.codes().bytes().data(),
          nullptr, sums);
}

void limit_onednn(Isa isa) {
  if (isa == Isa::kAmx) return;
  dnnl::set_max_cpu_isa(isa == Isa::kAvx512Vnni ? dnnl::cpu_isa::avx512_core_bf16
                        : isa == Isa::kAvx512   ? dnnl::cpu_isa::avx512_core
                        : isa == Isa::kAvxVnni  ? dnnl::cpu_isa::avx2_vnni
                        : isa == Isa::kAvx2     ? dnnl::cpu_isa::avx2
                                                : dnnl::cpu_isa::sse41);
}

// Intel's vector instructions for bf16 do half the work of its f32 ones in a cycle.
bool onednn_gains_from_bf16() {
  return has_instructions(dnnl::cpu_isa::avx512_core_amx) ||
         (has_instructions(dnnl::cpu_isa::avx512_core_bf16) && !__builtin_cpu_is("intel"));
}

bool onednn_matmul(ThreadPool& threads, const Tensor& left, bool transposes_left,
                   const Tensor& right, bool transposes_right, Tensor& output) {
  require_headroom();
  const Plan planned =
      plan(threads, described(left, transposes_left), described(right, transposes_right),
           Memory::desc(), described(output, false));
  if (!optimized_name(planned)) return false;
  execute(threads, planned, left.bytes().data(), right.bytes().data(), nullptr, output.data());
  return true;
}

void onednn_gemm(ThreadPool& threads, int64_t m, int64_t n, int64_t k, GemmOperand a, GemmOperand b,
                 float beta, float* c, int64_t c_stride) {
  engine();
  SharedThreads shared(threads);
  const dnnl_status_t status =
      dnnl_threadpool_interop_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n, k, 1,
                                    a.data, a.stride, b.data, b.stride, beta, c, c_stride, &shared);
  if (status != dnnl_success)
    fail_with(status,
              format("status {} on a product of {} x {} x {}", static_cast<int>(status), m, n, k));
}

}  // namespace ingot::cpu
