#include "model/hub/hub_settings.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <string_view>

#include <fmt/core.h>
#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include "model/checkpoint/text_file.hpp"
#include "net/curl_handles.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

/// The first of these that is set and not empty.
std::optional<std::string> variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return std::nullopt;
}

bool is_on(std::initializer_list<const char*> names) {
  const std::string value = variable(names).value_or("");
  return std::ranges::any_of(std::initializer_list<const char*>{"1", "on", "yes", "true"},
                             [&](const char* on) { return ::strcasecmp(value.c_str(), on) == 0; });
}

/// At most a day: libcurl refuses a time-out whose milliseconds overflow an int.
std::chrono::seconds timeout(const char* name) {
  const long long seconds = std::strtoll(variable({name}).value_or("").c_str(), nullptr, 10);
  return std::chrono::seconds(seconds > 0 ? std::min(seconds, 86'400LL) : 10);
}

fs::path user_home() {
  if (const auto home = variable({"HOME"})) return *home;
  const passwd* user = ::getpwuid(::getuid());
  return user != nullptr ? user->pw_dir : ".";
}

/// Fills in each `$NAME` and `${NAME}`. One that is not set stays as it is written.
std::string with_variables(std::string_view text) {
  const auto is_in_name = [](unsigned char each) { return std::isalnum(each) != 0 || each == '_'; };
  std::string result;
  for (std::size_t sign = text.find('$'); sign != std::string_view::npos; sign = text.find('$')) {
    result += text.substr(0, sign);
    text.remove_prefix(sign + 1);
    const bool has_braces = text.starts_with('{') && text.find('}') != std::string_view::npos;
    const std::string name =
        has_braces ? std::string(text.substr(1, text.find('}') - 1))
                   : std::string(text.begin(), std::ranges::find_if_not(text, is_in_name));
    const char* value = std::getenv(name.c_str());
    result += value != nullptr ? value : "$";
    if (value != nullptr) text.remove_prefix(name.size() + (has_braces ? 2 : 0));
  }
  return result.append(text);
}

fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
  const std::optional<std::string> value = variable(names);
  if (!value) return fallback;
  const bool is_in_home = *value == "~" || value->starts_with("~/");
  return with_variables(is_in_home ? user_home().string() + value->substr(1) : *value);
}

/// Scheme, host and port; empty for a URL that does not parse.
std::string origin_of(const std::string& url) {
  curl::Url parsed;
  if (parsed.set(CURLUPART_URL, url) != CURLUE_OK) return {};
  return fmt::format("{} {} {}", parsed.get(CURLUPART_SCHEME), parsed.get(CURLUPART_HOST),
                     parsed.get(CURLUPART_PORT, CURLU_DEFAULT_PORT));
}

std::string without_spaces(std::string token) {
  std::erase_if(token, [](unsigned char character) { return character <= ' '; });
  return token;
}

std::string read_token(const fs::path& hub_home) {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}).value_or("");
  const fs::path file = path_variable({"HF_TOKEN_PATH"}, hub_home / "token");
  // In a shared cache the file may be someone else's.
  if (token.empty() && ::access(file.c_str(), R_OK) == 0) token = read_text_file(file);
  return token;
}

}  // namespace

HubSettings read_hub_settings(const std::string& token) {
  const fs::path caches = path_variable({"XDG_CACHE_HOME"}, user_home() / ".cache");
  const fs::path hub_home = path_variable({"HF_HOME"}, caches / "huggingface");
  std::string endpoint = variable({"HF_ENDPOINT"}).value_or("https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return {
      .endpoint = endpoint,
      .cache_dir = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home / "hub"),
      .token = without_spaces(token.empty() ? read_token(hub_home) : token),
      .ca_bundle = variable({"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}).value_or(""),
      .offline = is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
      .uses_links = !is_on({"HF_HUB_DISABLE_SYMLINKS"}),
      .show_progress = !is_on({"HF_HUB_DISABLE_PROGRESS_BARS"}),
      .metadata_timeout = timeout("HF_HUB_ETAG_TIMEOUT"),
      .download_timeout = timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
  };
}

bool may_have_token(const std::string& url, const std::string& endpoint) {
  const std::string origin = origin_of(url);
  const auto is_origin = [&](const std::string& hub) {
    return ::strcasecmp(origin.c_str(), origin_of(hub).c_str()) == 0;
  };
  return !origin.empty() &&
         (is_origin(endpoint) || is_origin("https://huggingface.co") || is_origin("https://hf.co"));
}

}  // namespace troupe
