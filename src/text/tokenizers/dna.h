#pragma once

#include "text/tokenizers/pipeline.h"

namespace inferrel::tokenizers {

/// Makes a pipeline read what lies between <dna> and </dna> in runs of six bases, if its vocabulary has those tags.
void add_dna_runs(Pipeline& pipeline);

}  // namespace inferrel::tokenizers
