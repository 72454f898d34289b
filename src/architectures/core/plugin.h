#pragma once

// All that a plugin includes.

#include "architectures/core/decoder.h"
#include "base/build_id.h"
#include "base/error.h"

/// The text by which the engine knows a plugin's build before it loads any of it.
#define INFERREL_PLUGIN_MARK "inferrel plugin for build "

/// Starts a plugin's one entry point:
///
///     INFERREL_PLUGIN(registry) { registry.add<Mine>({.name = "mine", .hf = {"MineForCausalLM"}}); }
#define INFERREL_PLUGIN(registry)                                                \
  extern "C" [[gnu::visibility("default")]] const char inferrel_plugin_build[] = \
      INFERREL_PLUGIN_MARK INFERREL_BUILD_ID;                                    \
  extern "C" [[gnu::visibility("default")]] void inferrel_plugin(::inferrel::ArchitectureRegistry&(registry))
