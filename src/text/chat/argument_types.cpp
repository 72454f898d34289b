#include "text/chat/argument_types.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "text/grammar/notation.h"
#include "text/grammar/schema.h"

namespace inferrel::chat {

struct ArgumentTypes::Impl {
  struct Place {
    std::vector<OrderedJson> cases;
    std::map<std::string, Place> inner{};
  };

  Place& inside(Place& place, const std::string& key) {
    const auto [entry, is_new] = place.inner.try_emplace(key);
    if (!is_new) return entry->second;
    const auto add = [&](const OrderedJson& part) {
      std::ranges::move(schema.cases(part), std::back_inserter(entry->second.cases));
    };
    for (const OrderedJson& outer : place.cases) {
      if (outer["type"] == "object") {
        const bool listed = outer.contains("properties") && outer["properties"].contains(key);
        if (listed || outer.contains("additionalProperties")) add(grammar::Schema::member(outer, key));
      } else if (outer["type"] == "array" && key == kItemTag) {
        if (outer.contains("items")) add(outer["items"]);
        for (const OrderedJson& item : outer.value("prefixItems", OrderedJson::array())) add(item);
      }
    }
    return entry->second;
  }

  grammar::Schema schema;
  Place root{schema.cases(schema.root())};
};

// The reply is under way, and a schema that is missing or past the limits is no reason to lose it.

ArgumentTypes::ArgumentTypes(std::string_view parameters) {
  try {
    impl_ = std::make_unique<Impl>(Impl{{parameters, "a tool's schema", false}});
  } catch (const Error&) {
    impl_ = nullptr;
  }
}

ArgumentTypes::~ArgumentTypes() = default;

Types ArgumentTypes::at(std::span<const std::string> path) try {
  constexpr size_t kMostNesting = 100;
  if (!impl_ || path.size() > kMostNesting) return {};
  Impl::Place* place = &impl_->root;
  for (const std::string& key : path) {
    if (place->cases.empty()) return {};
    place = &impl_->inside(*place, key);
  }
  Types types;
  for (const OrderedJson& type : place->cases) types.insert(type["type"]);
  return types;
} catch (const Error&) {
  return {};
}

}  // namespace inferrel::chat
