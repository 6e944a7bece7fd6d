#include "core/io/pytorch_file.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "core/io/limits.h"
#include "core/io/other_formats.h"
#include "core/io/pickle.h"
#include "core/io/zip_file.h"
#include "core/names.h"

namespace ingot {
namespace {

using Kind = PickleValue::Kind;

constexpr int kDeepestSubclass = 3;

constexpr const char* kRebuildV2 = "torch._utils._rebuild_tensor_v2";
constexpr const char* kRebuildV3 = "torch._utils._rebuild_tensor_v3";
constexpr const char* kRebuildParameter = "torch._utils._rebuild_parameter";
constexpr const char* kRebuildSubclass = "torch._tensor._rebuild_from_type_v2";

// The classes of storages, and the names of types.
constexpr Names<DType, 23> kTypes = {{
    {DType::kF32, "torch.FloatStorage"},
    {DType::kBf16, "torch.BFloat16Storage"},
    {DType::kF16, "torch.HalfStorage"},
    {DType::kF64, "torch.DoubleStorage"},
    {DType::kI8, "torch.CharStorage"},
    {DType::kU8, "torch.ByteStorage"},
    {DType::kI16, "torch.ShortStorage"},
    {DType::kI32, "torch.IntStorage"},
    {DType::kI64, "torch.LongStorage"},
    {DType::kBool, "torch.BoolStorage"},
    {DType::kU8, "torch.storage.UntypedStorage"},
    {DType::kF32, "torch.float32"},
    {DType::kBf16, "torch.bfloat16"},
    {DType::kF16, "torch.float16"},
    {DType::kF64, "torch.float64"},
    {DType::kI8, "torch.int8"},
    {DType::kU8, "torch.uint8"},
    {DType::kI16, "torch.int16"},
    {DType::kI32, "torch.int32"},
    {DType::kI64, "torch.int64"},
    {DType::kBool, "torch.bool"},
    {DType::kE4m3, "torch.float8_e4m3fn"},
    {DType::kE8m0, "torch.float8_e8m0fnu"},
}};

std::vector<std::string> allowed_globals() {
  std::vector<std::string> names = {
      "collections.OrderedDict",
      kRebuildV2,
      kRebuildV3,
      kRebuildParameter,
      kRebuildSubclass,
      "torch._utils._rebuild_wrapper_subclass",
      "torch.serialization._get_layout",
      "torch.device",
      "torch.Size",
      "torchao.quantization.linear_activation_quantized_tensor.LinearActivationQuantizedTensor",
      "torchao.quantization.quant_api._int8_asymm_per_token_quant",
      "torchao.quantization.quant_primitives.ZeroPointDomain",
      "torchao.dtypes.affine_quantized_tensor.AffineQuantizedTensor",
      "torchao.dtypes.uintx.plain_layout.PlainAQTTensorImpl",
      "torchao.dtypes.utils.PlainLayout"};
  for (const auto& [type, name] : kTypes) names.emplace_back(name);
  return names;
}

std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void check_signature(std::string_view file) {
  if (file.starts_with("PK")) return;
  refuse_other_formats(file);
  if (file.starts_with("\x80")) {
    fail(ErrorCode::kUnsupported,
         "this is a bare pickle, as PyTorch wrote before 1.6; save it again with a newer PyTorch");
  }
  fail(ErrorCode::kCorrupt, "this is not a PyTorch checkpoint");
}

Shape integers_of(const PickleValue& tuple) {
  limits::check(tuple.items.size(), limits::kDimensions, "dimensions");
  Shape integers;
  for (const PickleValue* item : tuple.items) integers.push_back(item->as_integer());
  return integers;
}

// A tensor as PyTorch describes it. Offset and strides count elements.
struct View {
  DType type;
  int64_t offset;
  Shape shape;
  Shape strides;

  // How many elements lie from its first to its last. Fails unless the storage holds them.
  int64_t extent(int64_t storage_bytes) const {
    const int64_t room = storage_bytes / size_of(type);
    bool fits = strides.size() == shape.size() && offset >= 0 && offset < room &&
                byte_size(type, shape) <= storage_bytes;
    int64_t last = offset;
    for (size_t i = 0; fits && i < shape.size(); ++i) {
      if (shape[i] == 1) continue;
      fits = strides[i] >= 0 && strides[i] <= (room - 1 - last) / (shape[i] - 1);
      if (fits) last += strides[i] * (shape[i] - 1);
    }
    if (!fits) fail(ErrorCode::kCorrupt, "it does not lie inside its storage");
    return last + 1 - offset;
  }

  bool is_contiguous() const {
    int64_t step = 1;
    for (size_t i = shape.size(); i-- > 0; step *= shape[i]) {
      if (shape[i] > 1 && strides[i] != step) return false;
    }
    return true;
  }

  Tensor gathered_from(const std::byte* first) const {
    Tensor tensor = Tensor::empty(type, shape);
    const int64_t size = size_of(type);
    for (int64_t index = 0; index < tensor.size(); ++index) {
      int64_t at = 0;
      int64_t rest = index;
      for (size_t i = shape.size(); i-- > 0; rest /= shape[i]) at += rest % shape[i] * strides[i];
      std::memcpy(&tensor.bytes()[index * size], first + at * size, size);
    }
    return tensor;
  }
};

class Reader {
 public:
  explicit Reader(ZipFile zip)
      : zip_(std::move(zip)),
        folder_(zip_.first_name().substr(0, zip_.first_name().find('/')) + "/") {}

  TensorMap read() {
    if (zip_.contains(folder_ + "constants.pkl"))
      fail(ErrorCode::kUnsupported, "this is a TorchScript program; save the model's state_dict()");
    if (!zip_.contains(folder_ + "data.pkl"))
      fail(ErrorCode::kCorrupt, "this zip file is not a PyTorch checkpoint: it has no data.pkl");
    if (const std::string order = folder_ + "byteorder";
        zip_.contains(order) && text_of(zip_.read(order).bytes()) != "little") {
      fail(ErrorCode::kUnsupported, "it was saved on a big-endian machine");
    }
    limits::check(zip_.size_of(folder_ + "data.pkl"), limits::kHeaderBytes, "bytes of pickle");
    const Pickle pickle(text_of(zip_.read(folder_ + "data.pkl").bytes()), allowed_globals());
    const PickleValue* state = &pickle.root();
    for (const char* key : {"model", "state_dict", "model_state_dict"}) {
      if (const PickleValue* inner = state->find(key); inner != nullptr && !inner->entries.empty())
        state = inner;
    }
    add_entries("", *state, 0);
    if (tensors_.empty()) fail(ErrorCode::kCorrupt, "it holds no dictionary of tensors");
    return std::move(tensors_);
  }

 private:
  // What is no tensor, such as a step count, is passed over.
  void add_entries(const std::string& prefix, const PickleValue& dictionary, int depth) {
    for (size_t i = 0; i < dictionary.entries.size(); i += 2) {
      const PickleValue& key = *dictionary.entries[i];
      limits::check(++entries_seen_, limits::kTensors, "tensors");
      limits::check(prefix.size() + key.text.size(), limits::kNameBytes, "bytes in a name");
      const std::string name = prefix + key.text;
      const PickleValue* value = dictionary.entries[i + 1];
      if (value->kind == Kind::kCall && value->text == kRebuildParameter) value = &value->item(0);
      if (value->kind != Kind::kCall) continue;
      if (value->text == kRebuildV2 || value->text == kRebuildV3) {
        tensors_[name] = with_subject("tensor " + name, [&] { return rebuild(*value); });
      } else if (value->text == kRebuildSubclass && depth < kDeepestSubclass) {
        add_entries(name + ".", value->item(3), depth + 1);
      }
    }
  }

  Tensor rebuild(const PickleValue& call) {
    // ("storage", its class, its key, a device, a count)
    const PickleValue& id = call.item(0).item(0);
    const PickleValue& type = call.text == kRebuildV3 ? call.item(6) : id.item(1);
    const View view = {value_in(kTypes, type.text.substr(0, limits::kNameBytes), "tensor type"),
                       call.item(1).as_integer(), integers_of(call.item(2)),
                       integers_of(call.item(3))};
    if (byte_size(view.type, view.shape) == 0) return Tensor::empty(view.type, view.shape);
    const Tensor& storage = storage_of(id.item(2).as_text());
    const int64_t size = size_of(view.type);
    const int64_t extent = view.extent(storage.size());
    const Tensor bytes = storage.slice_rows(view.offset * size, extent * size);
    if (view.is_contiguous() && reinterpret_cast<uintptr_t>(bytes.address()) % size == 0) {
      const auto owner = std::make_shared<Tensor>(storage);
      return storage.is_mapped()
                 ? Tensor::of_mapped_file(view.type, view.shape, bytes.address(), owner)
                 : Tensor(view.type, view.shape, bytes.address(), owner);
    }
    // Enough for tied tensors, and too little for a small file to fill the memory with views.
    copied_bytes_ += byte_size(view.type, view.shape);
    if (copied_bytes_ > 2 * stored_bytes_)
      fail(ErrorCode::kUnsupported, "too many tensors overlap in one storage");
    Tensor copy = view.gathered_from(bytes.bytes().data());
    bytes.release_pages();
    return copy;
  }

  const Tensor& storage_of(const std::string& key) {
    Tensor& storage = storages_[key];
    if (!storage) {
      storage = zip_.read(folder_ + "data/" + key);
      stored_bytes_ += storage.size();
    }
    return storage;
  }

  ZipFile zip_;
  std::string folder_;  // All entries lie in one, of any name.
  TensorMap storages_;
  TensorMap tensors_;
  size_t entries_seen_ = 0;
  int64_t stored_bytes_ = 0;
  int64_t copied_bytes_ = 0;
};

}  // namespace

TensorMap read_pytorch_file(const std::filesystem::path& path) {
  const MappedFile file = map_file(path);
  return with_subject(path.string(), [&] {
    check_signature(text_of(file.bytes));
    return Reader(ZipFile(path, file)).read();
  });
}

}  // namespace ingot
