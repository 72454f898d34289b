#pragma once

#include "engine/model.h"
#include "memory/digest.h"

namespace inferrel {

/// Stands for all that decides the bytes of a model's states: its files, settings and adapters, the precision, the
/// device and the build. It runs the model on one page of tokens.
Digest cache_identity(const Model& model);

/// Adds a matrix's name, type and shape.
void add_outline(const Matrix& matrix, Hasher& hasher);

}  // namespace inferrel
