#pragma once

#include "text/jinja/value.h"

// Reaching into a value. What is absent is Undefined, but reaching into Undefined fails.
namespace inferrel::jinja {

/// `subject.name`: a method before an item of that name.
Value get_attribute(const Value& subject, const String& name);

/// `subject[key]`: an item before a method of that name.
Value get_item(const Value& subject, const Value& key);

/// `subject[start:stop:step]`, with none for a part that is left out.
Value get_slice(const Value& subject, const Value& start, const Value& stop, const Value& step);

}  // namespace inferrel::jinja
