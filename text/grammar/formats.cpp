#include "text/grammar/formats.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <string>

namespace troupe::grammar {
namespace {

using Formats = std::map<std::string, std::string, std::less<>>;

/// RFC 3339 without the year 0 and leap seconds, which many parsers refuse.
void add_times(Formats& formats) {
  const std::string year = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])";
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string day =
      "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  const std::string date =
      "(" + year + "-" + day + "|([0-9]{2}" + fourth + "|" + fourth + "00)-02-29)";
  const std::string minute = "([01][0-9]|2[0-3]):[0-5][0-9]";
  const std::string time = minute + R"(:[0-5][0-9](\.[0-9]{1,9})?(Z|[+-])" + minute + ")";
  const std::string count = "[0-9]{1,4}";
  const auto units = [&](const char* large, const char* middle, const char* small) {
    const std::string from_middle = count + middle + "(" + count + small + ")?";
    return "(" + count + large + "(" + from_middle + ")?|" + from_middle + "|" + count + small +
           ")";
  };
  const std::string clock = "T" + units("H", "M", "S");
  formats["date"] = date;
  formats["time"] = time;
  formats["date-time"] = date + "T" + time;
  formats["duration"] =
      "P(" + units("Y", "M", "D") + "(" + clock + ")?|" + clock + "|" + count + "W)";
}

void add_addresses(Formats& formats) {
  const std::string label = "[a-zA-Z0-9](-?[a-zA-Z0-9]){0,23}";
  const std::string domain = "(" + label + R"(\.){1,4}[a-zA-Z]{2,12})";
  const std::string octet = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
  formats["hostname"] = label + "|" + domain;
  formats["email"] = R"([a-zA-Z0-9_%+-](\.?[a-zA-Z0-9_%+-]){0,31}@)" + domain;
  formats["idn-hostname"] = formats["hostname"];
  formats["idn-email"] = formats["email"];
  formats["ipv4"] = octet + R"((\.)" + octet + "){3}";

  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int min, int max) -> std::string {
    if (max == 0) return "";
    return "(" + group + "(:" + group + "){" + std::to_string(std::max(min - 1, 0)) + "," +
           std::to_string(max - 1) + (min == 0 ? "})?" : "})");
  };
  std::string& ipv6 = formats["ipv6"] = groups(8, 8);
  for (int before = 0; before <= 7; ++before)
    ipv6 += "|" + groups(before, before) + "::" + groups(0, 7 - before);
  formats["ipvanyaddress"] = formats["ipv4"] + "|" + ipv6;
}

/// RFC 3986, less what the URL parsers of browsers and of Pydantic refuse: a web address without a
/// host, a host that ends in a number, and a port above 65535.
void add_uris(Formats& formats) {
  const auto one_of = [](const std::string& more) {
    return "([a-zA-Z0-9._~!$&'()*+,;=" + more + "-]|%[0-9a-fA-F]{2})";
  };
  const std::string rest_of_label = "([-_]?[a-zA-Z0-9])*";
  const std::string host = "(([a-zA-Z0-9]" + rest_of_label + R"(\.)*[a-zA-Z])" + rest_of_label +
                           "|" + formats["ipv4"] + R"(|\[::1\]))";
  const std::string port = "(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}))?";
  const std::string path = "(/" + one_of(":@/") + "*)?";
  const std::string with_host = "//(" + one_of(":") + "+@)?" + host + port + path;
  const std::string from_root = "/(" + one_of(":@") + one_of(":@/") + "*)?";
  const std::string end = R"((\?)" + one_of(":@/?") + "*)?(#" + one_of(":@/?") + "*)?";
  const std::string scheme = "[a-z][a-z0-9+.-]{0,31}:";
  const std::string absolute = "file://" + from_root + "|(?!file:)" + scheme + with_host +
                               "|(?!(https?|ftp|wss?):)" + scheme + "(" + from_root + "|" +
                               one_of(":@") + one_of(":@/") + "*)";
  const std::string relative = with_host + "|" + from_root + "|" + one_of("@") + "+" + path;
  formats["uri"] = formats["iri"] = "(" + absolute + ")" + end;
  formats["uri-reference"] = formats["iri-reference"] =
      "(" + absolute + "|" + relative + ")?" + end;
  const std::string variable = R"([a-zA-Z0-9_]+(\*|:[1-9][0-9]{0,2})?)";
  formats["uri-template"] = R"(([a-zA-Z0-9._~!#$&()*+,;=:@/?-]|%[0-9a-fA-F]{2}|\{[+#./;?&]?)" +
                            variable + "(," + variable + R"()*\})*)";
}

/// Patterns that Python and ECMAScript both compile, with groups up to two deep.
std::string simple_patterns() {
  const std::string escape = R"(\\[dDsSwWnrt.*+?()\[\]{}|^$/\\])";
  const std::string members =
      R"(\[\^?(a-[f-z]|A-[F-Z]|[01]-[1-9]|[a-zA-Z0-9 _.,:;@#%+*/=!?$]|)" + escape + R"()+-?\])";
  const std::string atom = R"([^\x00-\x1f\\*+?()\[\]{}|^$]|)" + escape + "|" + members;
  const std::string count = R"((([*+?]|\{([0-9]{1,2},?|[01],[1-9][0-9]?)\})\??)?)";
  const auto run_of = [&](const std::string& more) {
    return "([|^$]|(" + atom + more + ")" + count + ")*";
  };
  const auto or_group = [](const std::string& inner) { return R"(|\((\?:)?)" + inner + R"(\))"; };
  return run_of(or_group(run_of(or_group(run_of("")))));
}

Formats make_formats() {
  Formats formats;
  add_times(formats);
  add_addresses(formats);
  add_uris(formats);
  formats["uuid"] = "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}";
  for (const std::string version : {"1", "3", "4", "5", "6", "7", "8"}) {
    formats["uuid" + version] =
        "[0-9a-f]{8}-[0-9a-f]{4}-" + version + "[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}";
  }
  formats["base64"] = formats["byte"] =
      "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?";
  formats["json-pointer"] = "(/([^~]|~[01])*)?";
  formats["relative-json-pointer"] = "(0|[1-9]{1,3})(#|" + formats["json-pointer"] + ")";
  formats["regex"] = simple_patterns();
  return formats;
}

}  // namespace

std::string_view format_pattern(std::string_view name) {
  static const Formats formats = make_formats();
  const auto found = formats.find(name);
  if (found == formats.end()) return {};
  return found->second;
}

}  // namespace troupe::grammar
