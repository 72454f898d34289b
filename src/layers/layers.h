#pragma once

// Everything that an architecture builds with.

#include "layers/attention.h"
#include "layers/blocks.h"
#include "layers/experts.h"
#include "layers/feed_forward.h"
#include "layers/latent_attention.h"
#include "layers/linear.h"
#include "layers/norms.h"
#include "layers/pooling.h"
#include "layers/rope.h"
#include "layers/scales.h"
#include "layers/temperature.h"
