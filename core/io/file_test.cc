#include "core/io/file.h"
#include "core/io/text_file.h"
#include "core/testing.h"

namespace ingot {
namespace {

using namespace ingot::testing;

namespace fs = std::filesystem;

TEST(AtomicFile, WritesThroughALink) {
  const fs::path folder = scratch_folder();
  write_file(folder / "real", "old");
  fs::create_symlink("real", folder / "link");
  AtomicFile file(folder / "link");
  file.write("new");
  EXPECT_EQ(read_file(folder / "real"), "old");
  file.commit();
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(read_file(folder / "real"), "new");
}

TEST(AtomicFile, NamesWhatCannotBeWritten) {
  const fs::path folder = scratch_folder();
  EXPECT_THAT([&] { AtomicFile::check_writable(folder, 0); },
              FailsWith(ErrorCode::kIo, "directory"));
  EXPECT_THAT([&] { AtomicFile::check_writable(folder / "no/file", 0); },
              FailsWith(ErrorCode::kNotFound, "no/file: No such file"));
  AtomicFile::check_writable(folder / "file", 1000);
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST(TextFile, ReadsWhatEditorsSave) {
  const fs::path path = scratch_folder() / "text";
  write_file(path, "\xEF\xBB\xBFone\r\ntwo\rthree\r");
  EXPECT_EQ(read_text_file(path), "one\ntwo\rthree\r");

  write_file(path, std::string("o\0k\0", 4));
  EXPECT_THAT([&] { read_text_file(path); }, FailsWith(ErrorCode::kInvalidArgument, "UTF-16"));
}

}  // namespace
}  // namespace ingot
