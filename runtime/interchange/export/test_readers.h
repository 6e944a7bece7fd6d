#pragma once

// Readers of both formats, written from their descriptions. They share no code with the writers.

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "core/io/file.h"
#include "core/io/json.h"
#include "core/io/safetensors.h"

namespace ingot::testing {

inline float fp4_value(unsigned bits) {
  constexpr std::array kSizes = {0.0f, 0.5f, 1.0f, 1.5f, 2.0f, 3.0f, 4.0f, 6.0f};
  return (bits & 8) != 0 ? -kSizes[bits & 7] : kSizes[bits & 7];
}

inline float fp8_value(unsigned bits) {
  const int exponent = static_cast<int>(bits >> 3 & 15);
  const auto fraction = static_cast<float>(bits & 7);
  const float size =
      exponent == 0 ? std::ldexp(fraction, -9) : std::ldexp(8 + fraction, exponent - 10);
  return (bits & 128) != 0 ? -size : size;
}

class GgufReader {
 public:
  struct Entry {
    Shape extents;  // Innermost first.
    int type;
    uint64_t offset;
    std::vector<float> values;
  };

  explicit GgufReader(const std::filesystem::path& path) : bytes_(read_file(path)) {
    require(bytes_.starts_with("GGUF") && next<uint32_t>() == 3, "not GGUF version 3");
    std::vector<std::string> order(next<uint64_t>());
    for (auto count = next<uint64_t>(); count > 0; --count) {
      const std::string key = text();
      require(!keys.contains(key), "{} comes twice", key);
      keys[key] = value(next<uint32_t>());
    }
    for (std::string& name : order) {
      name = text();
      Entry& entry = tensors[name];
      entry.extents.resize(next<uint32_t>());
      for (int64_t& extent : entry.extents) extent = next<int64_t>();
      entry.type = next<int32_t>();
      entry.offset = next<uint64_t>();
    }
    const size_t data = align();
    for (const std::string& name : order) {
      Entry& entry = tensors[name];
      require(at_ == data + entry.offset, "{} is misplaced", name);
      const int64_t count = byte_size(DType::kU8, entry.extents);
      while (std::ssize(entry.values) < count) block(entry.type, entry.values);
      align();
    }
    require(at_ == bytes_.size(), "the file does not end with its last tensor's padding");
  }

  Json keys = Json::object();
  std::map<std::string, Entry> tensors;

 private:
  template <class T>
  T next() {
    require(at_ + sizeof(T) <= bytes_.size(), "the file is cut short");
    T result;
    std::memcpy(&result, &bytes_[at_], sizeof result);
    at_ += sizeof result;
    return result;
  }

  size_t align() { return at_ = (at_ + 31) / 32 * 32; }

  std::string text() {
    const auto length = next<uint64_t>();
    at_ += length;
    return bytes_.substr(at_ - length, length);
  }

  Json value(uint32_t type) {
    if (type == 0) return next<uint8_t>();
    if (type == 4) return next<uint32_t>();
    if (type == 5) return next<int32_t>();
    if (type == 6) return next<float>();
    if (type == 7) return next<uint8_t>() != 0;
    if (type == 8) return text();
    require(type == 9, "unexpected value type {}", type);
    const auto element_type = next<uint32_t>();
    Json list = Json::array();
    for (auto count = next<uint64_t>(); count > 0; --count) list.push_back(value(element_type));
    return list;
  }

  void nibbles(int bytes, float scale, float (*decode)(unsigned), std::vector<float>& values) {
    std::vector<uint8_t> run(bytes);
    for (uint8_t& byte : run) byte = next<uint8_t>();
    for (const int shift : {0, 4}) {
      for (const uint8_t byte : run) values.push_back(decode(byte >> shift & 15) * scale);
    }
  }

  template <size_t kCount>
  std::array<uint8_t, kCount> bytes() {
    return next<std::array<uint8_t, kCount>>();
  }

  static float iq4_value(int code) {
    constexpr std::array<float, 16> kLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                               1,    13,   25,  38,  53,  69,  89,  113};
    return kLevels[code];
  }

  void block_of_32(int type, std::vector<float>& values) {
    const float d = next<F16>();
    const float m = type == 3 || type == 7 ? static_cast<float>(next<F16>()) : 0;
    const uint32_t high = type == 6 || type == 7 ? next<uint32_t>() : 0;
    const auto low = bytes<16>();
    for (int j = 0; j < 32; ++j) {
      const int q = (low[j % 16] >> j / 16 * 4 & 15) + 16 * static_cast<int>(high >> j & 1);
      values.push_back(
          d * (type == 20 ? iq4_value(q) : static_cast<float>(type == 6 ? q - 16 : q)) + m);
    }
  }

  void block_of_256(int type, std::vector<float>& values) {
    const std::map<int, size_t> sizes = {{10, 84},  {11, 110}, {12, 144},
                                         {13, 176}, {14, 210}, {23, 136}};
    std::vector<uint8_t> b(sizes.at(type));
    for (uint8_t& byte : b) byte = next<uint8_t>();
    const auto times = [&](int f16_at, int multiple) {
      return static_cast<float>(std::bit_cast<F16>(std::array{b[f16_at], b[f16_at + 1]})) *
             static_cast<float>(multiple);
    };
    for (int i = 0; i < 256; ++i) {
      const int h = i / 128;
      const int t = i % 128 / 32;
      const int l = i % 32;
      const int k = i / 32;
      const int u = i / 16;
      const auto two = [&](int at) { return b[at + 32 * h + l] >> 2 * t & 3; };
      if (type == 10) {
        values.push_back(times(80, (b[u] & 15) * two(16)) - times(82, b[u] >> 4));
      } else if (type == 11) {
        const int c = (b[96 + u % 8] >> u / 8 * 4 & 15) + 16 * (b[104 + u % 4] >> u / 4 * 2 & 3);
        values.push_back(times(108, (c - 32) * (two(32) + 4 * (b[l] >> k & 1) - 4)));
      } else if (type == 14) {
        const int low = b[64 * h + 32 * (t % 2) + l] >> t / 2 * 4 & 15;
        values.push_back(times(208, static_cast<int8_t>(b[192 + u]) * (low + 16 * two(128) - 32)));
      } else if (type == 23) {
        const int c = (b[4 + k / 2] >> k % 2 * 4 & 15) + 16 * (b[2 + k / 4] >> k % 4 * 2 & 3);
        values.push_back(times(0, c - 32) * iq4_value(b[8 + 16 * k + l % 16] >> l / 16 * 4 & 15));
      } else {
        const uint8_t* s = &b[4];
        const int scale = k < 4 ? s[k] & 63 : (s[k + 4] & 15) + 16 * (s[k - 4] >> 6);
        const int least = k < 4 ? s[k + 4] & 63 : (s[k + 4] >> 4) + 16 * (s[k] >> 6);
        const int low = b[b.size() - 128 + k / 2 * 32 + l] >> k % 2 * 4 & 15;
        const int high = type == 13 ? b[16 + l] >> k & 1 : 0;
        values.push_back(times(0, scale * (low + 16 * high)) - times(2, least));
      }
    }
  }

  void block(int type, std::vector<float>& values) {
    if (type == 0) return values.push_back(next<float>());
    if (type == 1) return values.push_back(static_cast<float>(next<F16>()));
    if (type == 30) return values.push_back(static_cast<float>(next<Bf16>()));
    if (type == 39) return nibbles(16, std::ldexp(1.0f, next<uint8_t>() - 127), fp4_value, values);
    if (type == 40) {
      for (const uint8_t scale : next<std::array<uint8_t, 4>>())
        nibbles(8, fp8_value(scale), fp4_value, values);
      return;
    }
    if (type == 3 || type == 6 || type == 7 || type == 20) return block_of_32(type, values);
    if (type > 8) return block_of_256(type, values);
    const auto scale = static_cast<float>(next<F16>());
    if (type == 2)
      return nibbles(16, scale, [](unsigned bits) { return static_cast<float>(bits) - 8; }, values);
    require(type == 8, "unexpected tensor type {}", type);
    for (int i = 0; i < 32; ++i) values.push_back(static_cast<float>(next<int8_t>()) * scale);
  }

  std::string bytes_;
  size_t at_ = 4;
};

class CompressedTensorsReader {
 public:
  explicit CompressedTensorsReader(const std::filesystem::path& folder)
      : config(parse_json_object(read_file(folder / "config.json"))),
        tensors(read_safetensors(folder / "model.safetensors").tensors) {}

  // The entry of config_groups that targets a linear layer. Null if it is ignored.
  Json scheme_of(const std::string& layer) const {
    const Json& quantization = config.at("quantization_config");
    for (const Json& ignored : quantization.at("ignore")) {
      if (ignored == layer) return {};
    }
    for (const Json& group : quantization.at("config_groups")) {
      for (const Json& target : group.at("targets")) {
        if (target == "Linear" || target == layer) return group;
      }
    }
    fail(ErrorCode::kCorrupt, "{} is neither a target nor ignored", layer);
  }

  std::vector<float> values(const std::string& name) const {
    const std::string layer = name.substr(0, name.rfind('.'));
    if (name.ends_with("_proj.weight") && !scheme_of(layer).is_null()) return unpacked(layer);
    const Tensor floats = tensors.at(name).to(DType::kF32);
    return {floats.values().begin(), floats.values().end()};
  }

  Json config;
  TensorMap tensors;

 private:
  // The codes' values, with the rows and columns.
  Tensor codes_of(const std::string& layer, const Json& scheme) const {
    const std::string layout = scheme.at("format");
    const int bits = scheme.at("weights").at("num_bits");
    const Tensor& stored =
        tensors.at(layer + (layout.ends_with("pack-quantized") ? ".weight_packed" : ".weight"));
    const int64_t columns = layout == "pack-quantized"
                                ? tensors.at(layer + ".weight_shape").data<int64_t>()[1]
                                : stored.columns() * 8 / bits;
    const auto code = [&](int64_t row, int64_t i) -> float {
      if (layout == "int-quantized") return stored.row<int8_t>(row)[i];
      if (layout == "float-quantized") return fp8_value(stored.row<E4m3>(row)[i].bits);
      if (layout != "pack-quantized")
        return fp4_value(stored.row<uint8_t>(row)[i / 2] >> (i % 2 * 4) & 15);
      const int32_t word = stored.row<int32_t>(row)[i * bits / 32];
      return static_cast<float>((word >> (i * bits % 32) & ((1 << bits) - 1)) - (1 << (bits - 1)));
    };
    Tensor codes = Tensor::empty(DType::kF32, {stored.rows(), columns});
    for (int64_t i = 0; i < codes.size(); ++i) codes.data()[i] = code(i / columns, i % columns);
    return codes;
  }

  float scale_of(const std::string& layer, int64_t row, int64_t group) const {
    const Tensor& scales = tensors.at(layer + ".weight_scale");
    if (scales.dtype() == DType::kF32) return scales.row(row)[group];
    if (scales.dtype() == DType::kU8)
      return std::ldexp(1.0f, scales.row<uint8_t>(row)[group] - 127);
    return fp8_value(scales.row<E4m3>(row)[group].bits) /
           tensors.at(layer + ".weight_global_scale").data()[0];
  }

  std::vector<float> unpacked(const std::string& layer) const {
    const Json scheme = scheme_of(layer);
    const Tensor codes = codes_of(layer, scheme);
    const Json& weights = scheme.at("weights");
    const int64_t length = weights.value("group_size", codes.columns());
    require(codes.columns() % length == 0, "{} has a short group", layer);
    const Shape block = weights.value("block_structure", Shape{1, length});
    std::vector<float> result;
    for (int64_t row = 0; row < codes.rows(); ++row) {
      for (int64_t i = 0; i < codes.columns(); ++i)
        result.push_back(codes.row(row)[i] * scale_of(layer, row / block[0], i / block[1]));
    }
    return result;
  }
};

}  // namespace ingot::testing
