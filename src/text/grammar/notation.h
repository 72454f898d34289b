#pragma once

#include <string_view>

namespace inferrel {

/// The ways in which models write a JSON value.
enum class Notation {
  json,
  python,  ///< Either quote, True and None too; a call's arguments stand as (key=value, ...).
  gemma,   ///< Keys are bare, and strings stand unescaped between two kGemmaQuote.
};

inline constexpr std::string_view kGemmaQuote = R"(<|"|>)";

}  // namespace inferrel
