#pragma once

// What the jobs share in reading data.

#include <string>

#include "ptq/data/dataset.h"
#include "ptq/job/job.h"
#include "ptq/job/request.h"
#include "runtime/model.h"

namespace ingot::ptq {

void note_unused_fields(const DataFileSummary& file, const Job& job);

// With the template's clock at the present.
DataEncoding encoding_for(const runtime::Model& model, const TemplateChoice& chat);

// Reports its progress, and then notes what the file holds.
Dataset read_dataset(const std::string& path, const DataEncoding& encoding,
                     const Dataset::Options& options, const Job& job);

}  // namespace ingot::ptq
