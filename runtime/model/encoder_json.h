#pragma once

// The "encoder" object of a manifest's spec, which docs/format.md describes.

#include "core/io/json.h"
#include "runtime/model/encoder_spec.h"

namespace ingot::runtime {

Json json_of(const EncoderSpec& encoder);
// `encoder` is new.
void read_encoder(const Json& json, EncoderSpec& encoder);

}  // namespace ingot::runtime
