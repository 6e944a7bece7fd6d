#include "ptq/statistics.h"

#include "core/cluster/exchange.h"
#include "core/io/container.h"
#include "ptq/statistics.pb.h"
#include "runtime/model/identity.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

namespace ingot::ptq {
namespace {

constexpr const char* kKind = "statistics";
constexpr const char* kTensorName = "statistics";

SavedStatistics message_of(const Statistics& statistics) {
  SavedStatistics saved;
  for (const auto& [place, observer] : statistics)
    observer.save((*saved.mutable_activations())[place]);
  return saved;
}

// Protobuf would write a map in another order each time.
std::string bytes_in_order(const SavedStatistics& saved) {
  std::string bytes;
  google::protobuf::io::StringOutputStream sink(&bytes);
  google::protobuf::io::CodedOutputStream stream(&sink);
  stream.SetSerializationDeterministic(true);
  require(saved.SerializeToCodedStream(&stream), "the statistics are too large to save");
  stream.Trim();
  return bytes;
}

SavedStatistics parsed(const Tensor& bytes) {
  SavedStatistics saved;
  if (!saved.ParseFromString(bytes_of(bytes)))
    fail(ErrorCode::kCorrupt, "the statistics are damaged");
  return saved;
}

Statistics statistics_in(const SavedStatistics& saved) {
  Statistics statistics;
  for (const auto& [place, observations] : saved.activations())
    statistics.emplace(place, observations);
  return statistics;
}

}  // namespace

const Observer& observer_at(const Statistics& statistics, std::string_view place) {
  const auto found = statistics.find(std::string(place));
  if (found == statistics.end())
    fail(ErrorCode::kNotFound, "calibration has not observed {}", place);
  return found->second;
}

void merge_into(Statistics& total, const Statistics& more) {
  for (const auto& [place, observer] : more) {
    if (const auto [entry, is_new] = total.emplace(place, observer); !is_new)
      entry->second.merge(observer);
  }
}

Statistics merged_over(Communicator& ranks, Statistics own) {
  if (ranks.size() == 1) return own;
  const Tensor bytes = tensor_of_bytes(message_of(own).SerializeAsString());
  Statistics total;
  // In turn, since histograms of each channel are too large to gather from many ranks at once.
  for (int rank = 0; rank < ranks.size(); ++rank)
    merge_into(total,
               statistics_in(parsed(*broadcast_weight(ranks, bytes, rank, nullptr).dense())));
  return total;
}

void write_statistics(const std::filesystem::path& path, const Statistics& statistics,
                      const runtime::ModelData& model) {
  SavedStatistics saved = message_of(statistics);
  saved.set_model(runtime::identity_of(model));
  write_container(path, kKind,
                  {Json::object(), {{kTensorName, tensor_of_bytes(bytes_in_order(saved))}}});
}

Statistics read_statistics(const std::filesystem::path& path, const runtime::ModelData& model) {
  Container container = read_container(path, kKind, /*verify=*/true);
  return with_subject(path.string(), [&] {
    const SavedStatistics saved = parsed(container.tensors[kTensorName]);
    require(runtime::is_stored_identity_of(saved.model(), model),
            "these are another model's statistics");
    return statistics_in(saved);
  });
}

}  // namespace ingot::ptq
