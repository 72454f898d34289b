#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace inferrel {

/// The GGUF blob of `[[host/]namespace/]model[:tag]`, if Ollama has stored that model on this machine.
std::optional<std::filesystem::path> find_ollama_model(std::string_view name);

}  // namespace inferrel
