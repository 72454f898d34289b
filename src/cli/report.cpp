#include "cli/report.h"

#include <fmt/ranges.h>

#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

namespace inferrel::cli {
namespace {

using Json = nlohmann::ordered_json;

Json json_of(const Metadata::Value& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

Json json_of(const Record& record) {
  Json object = Json::object();
  for (const auto& [name, value] : record) object[name] = json_of(value);
  return object;
}

Json json_of(const std::vector<Record>& records) {
  Json list = Json::array();
  for (const Record& record : records) list.push_back(json_of(record));
  return list;
}

std::string dump(const Json& json, int indent) { return json.dump(indent, ' ', false, Json::error_handler_t::replace); }

/// The names, then each record's values.
std::vector<std::vector<std::string>> cells_of(const std::vector<Record>& records) {
  std::vector<std::vector<std::string>> rows(records.size() + 1);
  for (size_t index = 0; index < records.size(); ++index) {
    for (const auto& [name, value] : records[index]) {
      if (index == 0) rows[0].push_back(name);
      rows[index + 1].push_back(to_text(value));
    }
  }
  return rows;
}

}  // namespace

std::string to_json(const Record& record, const std::map<std::string, std::vector<Record>>& tables) {
  Json object = json_of(record);
  for (const auto& [name, records] : tables) object[name] = json_of(records);
  return dump(object, -1);
}

std::string to_json(const std::vector<Record>& records) { return dump(json_of(records), 2); }

std::string to_json(const std::vector<Record>& records, const std::string& name,
                    const std::vector<std::vector<Record>>& tables) {
  Json list = json_of(records);
  for (size_t index = 0; index < tables.size(); ++index) list[index][name] = json_of(tables[index]);
  return dump(list, 2);
}

std::string to_json(const Metadata::Value& value) { return dump(json_of(value), -1); }

std::string to_text(const Metadata::Value& value) {
  return std::visit(
      []<class T>(const T& held) {
        if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
          return fmt::format("{}", held);
        } else {
          return fmt::format("{}", fmt::join(held, ", "));
        }
      },
      value);
}

std::string to_markdown(const std::vector<Record>& records) {
  std::vector<std::vector<std::string>> rows = cells_of(records);
  std::vector<size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < widths.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  auto& rule = *rows.emplace(rows.begin() + 1);
  for (const size_t width : widths) rule.emplace_back(width, '-');
  std::string table;
  for (const auto& row : rows) {
    for (size_t column = 0; column < widths.size(); ++column)
      table += fmt::format("| {:<{}} ", row[column], widths[column]);
    table += "|\n";
  }
  return table;
}

std::string to_csv(const std::vector<Record>& records) {
  std::ostringstream table;
  for (const auto& row : cells_of(records)) {
    for (const std::string& cell : row) {
      // A spreadsheet would run a file name that starts like a formula.
      const bool formula = cell.find_first_of("=+-@\t\r") == 0;
      table << std::quoted((formula ? "'" : "") + cell, '"', '"') << (&cell == &row.back() ? '\n' : ',');
    }
  }
  return table.str();
}

}  // namespace inferrel::cli
