#include "report/formats/json.hpp"

#include <nlohmann/json.hpp>

#include "core/overloaded.hpp"

namespace gpuinfo::report {
namespace {

using Json = nlohmann::ordered_json;

// Converts records to JSON. An unknown value becomes null, and its path and reason are collected for `unavailable`.
class JsonBuilder {
 public:
  void add(Json& object, const Record& record, const std::string& prefix = "") {
    for (const auto& entry : record.entries()) {
      if (!entry.key) continue;
      const auto path = prefix + *entry.key;
      object[*entry.key] = std::visit([&](const auto& content) { return convert(content, path); }, entry.content);
    }
  }

  [[nodiscard]] Json reasons() const { return Json::object_t(reasons_.begin(), reasons_.end()); }

 private:
  Json convert(const Value& value, const std::string& path) {
    if (const auto* unknown = std::get_if<Unknown>(&value.content)) reasons_.emplace_back(path, unknown->reason);
    return std::visit(Overloaded{[](const Unknown&) { return Json{}; }, [](const auto& known) { return Json(known); }},
                      value.content);
  }
  Json convert(const Record& record, const std::string& path) {
    auto object = Json::object();
    add(object, record, path + ".");
    return object;
  }
  Json convert(const Table& table, const std::string& path) { return convert_each(table.rows, path); }
  Json convert(const List& list, const std::string& path) { return convert_each(list.values, path); }
  static Json convert(const std::shared_ptr<const Picture>& /*picture*/, const std::string& /*path*/) { return {}; }

  template <class Element>
  Json convert_each(const std::vector<Element>& elements, const std::string& path) {
    auto array = Json::array();
    for (const auto& element : elements) array.push_back(convert(element, path + "." + std::to_string(array.size())));
    return array;
  }

  std::vector<std::pair<std::string, Json>> reasons_;
};

Json text_or_null(const std::string& text) {
  return text.empty() ? Json{} : Json(text);
}

Json device_json(const DeviceReport& device) {
  JsonBuilder builder;
  Json object;
  builder.add(object, device.identity());
  builder.add(object, device.body);
  object["unavailable"] = builder.reasons();
  return object;
}

Json check_json(const PlacedCheck& placed) {
  const auto* device = placed.device;
  return {{"id", placed.check->id.text()},
          {"device", device != nullptr && device->index ? Json(*device->index) : Json{}},
          {"uuid", device != nullptr && device->uuid ? Json(*device->uuid) : Json{}},
          {"status", name_of(placed.check->status)},
          {"message", placed.check->message},
          {"remedy", text_or_null(placed.check->remedy)}};
}

Json error_json(const Problem& problem) {
  return {{"kind", name_of(problem.kind)},
          {"message", problem.what},
          {"cause", text_or_null(problem.why)},
          {"remedy", text_or_null(problem.remedy)}};
}

}  // namespace

std::string render_json(const Report& report, JsonLayout layout) {
  Json document{{"schema_version", schema_version},
                {"gpuinfo_version", gpuinfo_version()},
                {"command", report.command},
                {"host", report.host},
                {"time", report.time},
                {"unix_time_seconds",
                 Seconds{std::chrono::floor<std::chrono::milliseconds>(report.started.time_since_epoch())}.count()},
                {"status", name_of(report.status())},
                {"verdict", report.verdict()},
                {"system", Json::object()}};
  JsonBuilder builder;
  builder.add(document["system"], report.system, "system.");
  builder.add(document, report.body);

  document["devices"] = Json::array();
  for (const auto& device : report.devices) document["devices"].push_back(device_json(device));
  document["checks"] = Json::array();
  for (const auto& check : report.all_checks()) document["checks"].push_back(check_json(check));
  document["error"] = report.error ? error_json(*report.error) : Json{};
  document["unavailable"] = builder.reasons();

  // Everything outside ASCII is escaped, so that no Unicode control code reaches a terminal either.
  return document.dump(layout == JsonLayout::indented ? 2 : -1, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace gpuinfo::report
