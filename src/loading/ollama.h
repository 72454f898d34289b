#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace inferrel {

/// The GGUF blob of `[[host/]namespace/]model[:tag]`, if Ollama has stored that model on this machine.
std::optional<std::filesystem::path> find_ollama_model(std::string_view name);

/// The GGUF blobs of one of Ollama's stores, by their shortest names. Models that cannot be used are left out.
std::map<std::string, std::filesystem::path> list_ollama_models(const std::filesystem::path& store);

}  // namespace inferrel
