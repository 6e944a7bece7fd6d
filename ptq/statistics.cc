#include "ptq/statistics.h"

#include "core/io/container.h"
#include "ptq/statistics.pb.h"
#include "runtime/model/model_file.h"

namespace ingot::ptq {
namespace {

constexpr const char* kKind = "set of statistics";
constexpr const char* kTensorName = "statistics";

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

void write_statistics(const std::filesystem::path& path, const Statistics& statistics,
                      const runtime::ModelData& model) {
  SavedStatistics saved;
  saved.set_model(runtime::fingerprint(model));
  for (const auto& [place, observer] : statistics)
    observer.save((*saved.mutable_activations())[place]);
  write_container(path, kKind,
                  {Json::object(), {{kTensorName, tensor_of_bytes(saved.SerializeAsString())}}});
}

Statistics read_statistics(const std::filesystem::path& path, const runtime::ModelData& model) {
  Container container = read_container(path, kKind, /*verify=*/true);
  return with_subject(path.string(), [&] {
    SavedStatistics saved;
    if (!saved.ParseFromString(bytes_of(container.tensors[kTensorName]))) {
      fail(ErrorCode::kCorrupt, "the statistics are damaged");
    }
    require(saved.model() == runtime::fingerprint(model), "these are another model's statistics");
    Statistics statistics;
    for (const auto& [place, observations] : saved.activations())
      statistics.emplace(place, observations);
    return statistics;
  });
}

}  // namespace ingot::ptq
