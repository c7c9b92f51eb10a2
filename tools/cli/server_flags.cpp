// The flags for the address, its callers and the log.
#include "tools/cli/serve_sections.hpp"

namespace troupe {
namespace {

/// Takes an element of a JSON list, which is how vLLM is given origins, or a plain one.
CLI::Validator as_origin() {
  const auto check = [](std::string& text) -> std::string {
    const char* padding = "\" \t\r\n";
    text.erase(text.find_last_not_of(padding) + 1).erase(0, text.find_first_not_of(padding));
    const std::size_t scheme_end = text.find("://");
    const bool is_origin = scheme_end != std::string::npos && scheme_end + 3 < text.size() &&
                           text.find('/', scheme_end + 3) == std::string::npos &&
                           text.find_first_of("*,' ") == std::string::npos;
    if (is_origin || text == "*" || text.empty()) return "";
    return "must be * or a scheme and a host with no path, such as https://example.com; got " +
           text;
  };
  return {check, ""};
}

}  // namespace

void add_server_flags(Section section, ServeOptions& options) {
  section.value("--host", options.http.host,
                "The address to listen on; 0.0.0.0 serves other machines.");
  section.value("--port", options.http.port, "The port to listen on; 0 takes a free one.");
  section
      .value("--uds", options.http.uds, "Listen on this Unix socket, instead of a host and port.")
      ->type_name("PATH");
  section.value_or_empty("--root-path", options.api.root_path,
                         "A prefix, such as /llm, that a proxy may leave on each path.");
  section.flag(
      "--dry-run", options.dry_run,
      "Check the flags and the model's configuration, and exit without reading any weights.");
  section.flag(
      "--enable-control-routes", options.api.control_routes,
      "Let an admin pause the engine, put it to sleep, abort requests and reload its weights.");
  section.object(
      "--kv-events-config", options.engine.kv_events_config,
      "Publish changes to the prefix cache over ZeroMQ. Subscribers can read every prompt.");
  section
      .value("--api-key", options.api_keys,
             "Keys, one of which a client must send as a bearer token or in x-api-key. Default: "
             "VLLM_API_KEY, or "
             "none is needed.")
      ->default_str("");
  section
      .value("--tenants", options.tenants_file,
             "A YAML file of tenants, with their names, keys, weights, roles and cache groups. "
             "SIGHUP reads it again.")
      ->type_name("FILE");
  section
      .value("--ssl-certfile", options.http.ssl_certfile,
             "Serve HTTPS with this PEM certificate, which its chain may follow.")
      ->type_name("FILE");
  section
      .value("--ssl-keyfile", options.http.ssl_keyfile,
             "The certificate's PEM key. Default: in the certificate's file.")
      ->type_name("FILE");
  section
      .value_or_empty(
          "--allowed-origins", options.api.cors.allowed_origins,
          "Origins whose pages may call the API from a browser, such as https://example.com, or "
          "* for any. A JSON list works too. Default: none.")
      ->default_str("")
      ->transform(as_origin());
  section.flag("--allow-credentials", options.api.cors.allow_credentials,
               "Let those pages send cookies.");
  section.time<std::chrono::seconds>(
      "--sse-keep-alive-interval", options.http.sse_keep_alive_interval,
      "Seconds of silence after which a stream gets a comment, so that proxies keep it open; 0 "
      "sends none.");
  section.time<std::chrono::seconds>(
      "--shutdown-timeout", options.shutdown_timeout,
      "Seconds that requests in flight get after SIGTERM or SIGINT.");
  section.flag("--exit-on-stdin-close", options.exit_on_stdin_close,
               "Exit at once when standard input closes, as a pipe does when its parent dies.");
  section.value("--log-level", options.log_level, "The least severe lines to log.")
      ->transform(
          CLI::IsMember({"debug", "info", "warning", "error", "critical"}, CLI::ignore_case));
  section
      .one_of("--log-format", options.log_format,
              {{"text", LogFormat::text}, {"json", LogFormat::json}},
              "json writes each line as an object with time, level and message, and a request's "
              "figures as fields.")
      ->default_str("text");
}

}  // namespace troupe
