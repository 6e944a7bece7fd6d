#pragma once

// JSON as data sets hold it: many values in one file.

#include <functional>

#include "core/io/record_json.h"
#include "core/io/text_stream.h"

namespace ingot {

enum class JsonContainer { kLines, kObjects, kArray };

// Streams the objects of JSONL, of objects that follow each other in any other way, or of arrays.
// With `lists_are_records`, an outermost array is visited whole. Any Error, from `visit` too, names
// the file and the line on which the record begins.
JsonContainer for_each_json_record(TextStream& text, bool lists_are_records,
                                   const std::function<void(RecordJson& record)>& visit);

}  // namespace ingot
