#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/names.h"

namespace ingot::fuzz {

struct Target {
  // Inputs that `run` accepts. They are made from //testdata.
  std::vector<std::string> (*seeds)();
  // It may refuse an input with an Error. Any other exception is a finding.
  void (*run)(std::string_view input);
};

extern const Target kSafetensors;
extern const Target kManifest;
extern const Target kConfig;
extern const Target kGeneration;
extern const Target kTokenizerSettings;
extern const Target kAdapter;
extern const Target kGguf;
extern const Target kGgufText;
extern const Target kWords;
extern const Target kPickle;
extern const Target kPytorch;
extern const Target kTokenizer;
extern const Target kTables;
extern const Target kText;
extern const Target kSubwords;
extern const Target kEncoderFolder;
extern const Target kEncoderSpec;
extern const Target kTemplate;
extern const Target kRecords;
extern const Target kPlainText;
extern const Target kJsonData;
extern const Target kCsvData;
extern const Target kConversation;
extern const Target kExamples;
extern const Target kSchema;
extern const Target kRegex;
extern const Target kGrammar;
extern const Target kRequest;
extern const Target kCalls;

inline constexpr Names<const Target*, 29> kTargets = {{
    {&kSafetensors, "safetensors"},
    {&kManifest, "manifest"},
    {&kConfig, "config"},
    {&kGeneration, "generation"},
    {&kTokenizerSettings, "tokenizer_settings"},
    {&kAdapter, "adapter"},
    {&kGguf, "gguf"},
    {&kGgufText, "gguf_text"},
    {&kWords, "words"},
    {&kPickle, "pickle"},
    {&kPytorch, "pytorch"},
    {&kTokenizer, "tokenizer"},
    {&kTables, "tables"},
    {&kText, "text"},
    {&kSubwords, "subwords"},
    {&kEncoderFolder, "encoder_folder"},
    {&kEncoderSpec, "encoder_spec"},
    {&kTemplate, "template"},
    {&kRecords, "records"},
    {&kPlainText, "plain_text"},
    {&kJsonData, "json_data"},
    {&kCsvData, "csv_data"},
    {&kConversation, "conversation"},
    {&kExamples, "examples"},
    {&kSchema, "schema"},
    {&kRegex, "regex"},
    {&kGrammar, "grammar"},
    {&kRequest, "request"},
    {&kCalls, "calls"},
}};

// For what must hold of any input that was accepted. It throws std::logic_error.
void expect(bool holds, const char* property);

// A file of this process's own, which is replaced by the next one of that name.
std::filesystem::path file_holding(std::string_view bytes, const char* name);

}  // namespace ingot::fuzz
