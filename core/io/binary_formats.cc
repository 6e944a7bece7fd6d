#include "core/io/binary_formats.h"

#include <string>

#include "core/error.h"

namespace ingot {
namespace {

using std::string_view_literals::operator""sv;

struct BinaryFormat {
  std::string_view magic;
  std::string_view name;
  std::string_view advice;
  size_t offset = 0;        // Of `magic`.
  std::string_view member;  // For a format within zip, a name that is near its start.
};

constexpr std::string_view kExport = "export its data as JSONL, CSV or plain text";
constexpr std::string_view kSaveSheet = "save the sheet as \"CSV UTF-8\"";
constexpr std::string_view kUnpack = "unpack it, and pass the file that it holds";
constexpr std::string_view kExportArrow = "export it as JSONL, as Dataset.to_json does";

constexpr BinaryFormat kFormats[] = {
    {"ARROW1\0"sv, "an Arrow or Feather file", kExportArrow},
    {"\xFF\xFF\xFF\xFF", "an Arrow stream", kExportArrow},
    {"PK\3\4", "an Excel workbook (xlsx)", kSaveSheet, 0, "xl/worksheets/"},
    {"PK\3\4", "an Excel workbook (xlsx)", kSaveSheet, 0, "xl/workbook."},
    {"PK\3\4", "an OpenDocument spreadsheet", kSaveSheet, 0, "opendocument.spreadsheet"},
    {"PK\3\4", "a Word document (docx)", kExport, 0, "word/document."},
    {"PK\3\4", "a zip archive", kUnpack},
    {"\xD0\xCF\x11\xE0", "an Excel or Word file (xls, doc)", kExport},
    {"\x28\xB5\x2F\xFD", "compressed with zstd", "pass it through a pipe, as <(zstdcat FILE)"},
    {"\xFD\x37zXZ", "compressed with xz", "pass it through a pipe, as <(xzcat FILE)"},
    {"1AY&SY", "compressed with bzip2", "pass it through a pipe, as <(bzcat FILE)", 4},
    {"\x04\x22\x4D\x18", "compressed with lz4", "pass it through a pipe, as <(lz4cat FILE)"},
    {"\x1F\x8B", "gzipped twice", "pass it through a pipe, as <(zcat FILE)"},
    {"7z\xBC\xAF", "a 7z archive", kUnpack},
    {"Rar!\x1A", "a RAR archive", kUnpack},
    {"ustar\0"sv, "a tar archive", kUnpack, 257},
    {"ustar  \0"sv, "a tar archive", kUnpack, 257},
    {"SQLite format 3\0"sv, "an SQLite database", kExport},
    {"Obj\1", "an Avro file", kExport},
    {"\x89HDF", "an HDF5 file", kExport},
    {"\x93NUMPY", "a NumPy array", kExport},
    {"\x80\4\x95", "a Python pickle", kExport},
    {"\x80\5\x95", "a Python pickle", kExport},
    {"%PDF-", "a PDF document", kExport},
    {"{\\rtf1", "an RTF document", kExport},
    {"version https://git-lfs", "a Git LFS pointer", "fetch the data with 'git lfs pull'"},
};

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

// pandas is not used, since its JSON rounds floats. A pipe has no name that the command could open.
[[noreturn]] void refuse_parquet(const std::filesystem::path& path) {
  const std::string file = is_regular_file(path) ? path.string() : "data.parquet";
  fail(ErrorCode::kUnsupported,
       "{} is a Parquet file, which Ingot does not read. With pyarrow installed, this converts it: "
       "python3 -c 'import sys, json, pyarrow.parquet as p; [print(json.dumps(r, default=str)) for "
       "b in p.ParquetFile(sys.argv[1]).iter_batches(1000) for r in b.to_pylist()]' {} > {}",
       path.string(), shell_word(file), shell_word(file + ".jsonl"));
}

}  // namespace

void refuse_binary_formats(const std::filesystem::path& path, std::string_view start) {
  // 0x15 opens the Thrift structure that follows Parquet's four letters.
  if (start.starts_with("PAR1\x15")) refuse_parquet(path);
  for (const auto& [magic, name, advice, offset, member] : kFormats) {
    if (offset < start.size() && start.substr(offset).starts_with(magic) &&
        start.find(member) != std::string_view::npos) {
      fail(ErrorCode::kUnsupported, "{} is {}, which Ingot does not read; {}", path.string(), name,
           advice);
    }
  }
}

}  // namespace ingot
