// A kill, and a full disk, at each point of each kind of save and of a download.

#include <cstdlib>
#include <map>

#include "core/io/file.h"
#include "core/testing.h"
#include "qat/checkpoint.h"
#include "runtime/hub/hub.h"
#include "runtime/hub/mock_hub.h"
#include "runtime/interchange/export/export.h"
#include "runtime/model/model_file.h"
#include "tools/fuzz/small_model.h"
#include "tools/robustness/disk_faults.h"

namespace ingot {
namespace {

using namespace ingot::testing;

namespace fs = std::filesystem;

using Contents = std::map<std::string, std::string>;
using Save = std::function<void(const fs::path& output, const runtime::ModelData& model)>;

bool is_temporary(const fs::path& path) { return path.filename().string().starts_with(".ingot-"); }

// Of a file, or of a folder's files.
Contents contents_of(const fs::path& path) {
  if (!fs::is_directory(path)) return {{"", read_file(path)}};
  Contents contents;
  for (const fs::path& file : fs::directory_iterator(path)) {
    if (!is_temporary(file)) contents[file.filename()] = read_file(file);
  }
  return contents;
}

// Only a kill leaves open which of the two it is.
bool is_whole(const Contents& found, Ending ending, const Contents& earlier,
              const Contents& later) {
  if (ending == Ending::kKilled || ending == Ending::kKilledInWrite)
    return found == earlier || found == later;
  return found == (ending == Ending::kRefused ? earlier : later);
}

class Faults : public ::testing::TestWithParam<Fault> {
 protected:
  // Before each run, the folder is put back as it is now. `check` sees what the run left.
  void try_each_point(const std::function<void()>& job, const std::function<void(Ending)>& check) {
    constexpr auto kWhole = fs::copy_options::recursive | fs::copy_options::copy_symlinks;
    fs::copy(folder_, root_ / "before", kWhole);
    for (int point = 0; !HasFailure(); ++point) {
      SCOPED_TRACE(format("point {}", point));
      fs::remove_all(folder_);
      fs::copy(root_ / "before", folder_, kWhole);
      const Ending ending = run_with_fault(job, GetParam(), point);
      ASSERT_NE(ending, Ending::kOther);
      check(ending);
      if (ending != Ending::kUntouched) continue;
      RecordProperty("points", point);
      EXPECT_GT(point, 20);
      return;
    }
  }

  void expect_all_or_nothing(const Save& save) {
    fs::create_directory(folder_);
    const fs::path output = folder_ / "output";
    const runtime::ModelData model = fuzz::small_float_model(1);
    save(output, model);
    const Contents later = contents_of(output);
    save(output, fuzz::small_float_model(2));
    const Contents earlier = contents_of(output);
    ASSERT_NE(earlier, later);
    try_each_point([&] { save(output, model); },
                   [&](Ending ending) {
                     EXPECT_TRUE(is_whole(contents_of(output), ending, earlier, later));
                     // A finished file has a hidden name for a moment, until it is renamed.
                     if (ending == Ending::kKilled) save(output, model);
                     for (const fs::path& left : fs::recursive_directory_iterator(folder_))
                       EXPECT_FALSE(is_temporary(left)) << left;
                   });
  }

  fs::path root_ = scratch_folder();
  fs::path folder_ = root_ / "földer one";
};

TEST_P(Faults, AModelFileIsReplacedWholeOrNotAtAll) {
  expect_all_or_nothing(
      [](auto& output, auto& model) { runtime::write_model_file(output, model); });
}

TEST_P(Faults, ACheckpointIsReplacedWholeOrNotAtAll) {
  expect_all_or_nothing([](auto& output, auto& latents) {
    qat::LanguageModel model = qat::prepared_for({}, latents, std::nullopt);
    qat::write_checkpoint(output, model, {}, {});
  });
}

TEST_P(Faults, AGgufFileIsReplacedWholeOrNotAtAll) {
  expect_all_or_nothing([](auto& output, auto& model) { exporting::write_gguf(output, model); });
}

TEST_P(Faults, AnExportedFolderIsReplacedWholeOrNotAtAll) {
  expect_all_or_nothing(
      [](auto& output, auto& model) { exporting::write_compressed_tensors(output, model); });
}

TEST_P(Faults, ADownloadLeavesAWholeModelInUseAndCanBeRepeated) {
  MockHub mock;
  for (const char* name : {"HF_TOKEN", "HF_HUB_OFFLINE"}) unsetenv(name);
  setenv("HF_ENDPOINT", mock.hub.url().c_str(), 1);
  setenv("HF_HOME", folder_.c_str(), 1);
  setenv("HF_HUB_CACHE", folder_.c_str(), 1);
  setenv("no_proxy", "*", 1);
  const auto download = [] { return hub::download_model(MockHub::kId, hub::Files::kModel, {}); };
  const auto files = [](char version) {
    return Contents{{"config.json", std::string(10, version)},
                    {"tokenizer.json", "unchanged"},
                    {"model.safetensors", std::string(3000, version) + "end"}};
  };
  mock.files = files('a');
  const fs::path earlier = download();
  mock.commit = std::string(40, 'b');
  mock.files = files('b');
  try_each_point(download, [&](Ending ending) {
    EXPECT_EQ(contents_of(earlier), files('a'));
    setenv("HF_HUB_OFFLINE", "1", 1);
    const Contents in_use = contents_of(download());
    EXPECT_TRUE(is_whole(in_use, ending, files('a'), files('b')));
    unsetenv("HF_HUB_OFFLINE");
    EXPECT_EQ(contents_of(download()), files('b'));
  });
}

INSTANTIATE_TEST_SUITE_P(Each, Faults, ::testing::Values(Fault::kKill, Fault::kFullDisk),
                         [](const auto& test) {
                           return test.param == Fault::kKill ? "Kill" : "FullDisk";
                         });

}  // namespace
}  // namespace ingot
