#pragma once

#include <string_view>

namespace inferrel {

/// The ways in which models write a JSON value.
enum class Notation {
  json,
  python,  ///< Either quote, True and None too; a call's arguments stand as (key=value, ...).
  gemma,   ///< Keys are bare, and strings stand unescaped between two kGemmaQuote.
  /// A member stands between tags that are named as its key, and an item between kItemTag. Each tag follows
  /// kElementMark, and nothing is quoted.
  elements,
};

inline constexpr std::string_view kGemmaQuote = R"(<|"|>)";
inline constexpr std::string_view kElementMark = "]<]minimax[>[";
inline constexpr std::string_view kItemTag = "item";

}  // namespace inferrel
