#include "tools/bench/plan.hpp"

#include <random>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"

namespace troupe::bench {
namespace {

namespace json = boost::json;

json::object parse_extra_body(const std::string& text) {
  json::value extra;
  try {
    extra = parse_json(text);
  } catch (const JsonError& error) {
    throw SetupError(fmt::format("--extra-body is not valid JSON: {}", error.what()));
  }
  if (!extra.is_object()) throw SetupError("--extra-body must be a JSON object");
  for (const char* key : {"prompt", "messages", "max_tokens", "n", "stream"}) {
    if (extra.get_object().contains(key))
      throw SetupError(fmt::format("--extra-body may not set \"{}\": the workload does", key));
  }
  return extra.get_object();
}

std::string new_salt(std::mt19937_64& entropy) {
  return fmt::format("{:016x}", entropy());
}

json::object common_fields(const Workload& workload, const RequestSource& source,
                           const Server& server, std::mt19937_64& entropy) {
  json::object fields{{"model", server.model},
                      {"stream", true},
                      {"stream_options", json::object{{"include_usage", true}}},
                      {"temperature", 0.8},
                      {"top_k", 40},
                      {"top_p", 0.95}};
  if (!workload.text.empty()) {
    fields["temperature"] = 0;
    fields["cache_prompt"] = false;  // llama-server knows no salt.
  }
  if (!workload.speculates) fields["speculation"] = false;
  if (workload.ignore_eos) fields["ignore_eos"] = true;
  if (workload.n > 1 && !server.split_n) fields["n"] = workload.n;
  // A file's prompts come round again, and must not find what an earlier round left.
  if (!source.prompts.empty()) fields["cache_salt"] = new_salt(entropy);
  for (const auto& [key, value] : parse_extra_body(source.extra_body)) {
    fields[key] = value;
    if (value.is_null()) fields.erase(key);
  }
  return fields;
}

/// The lowest tenth is left out, since many vocabularies begin with their special tokens.
json::array random_tokens(int count, int vocab_size, std::mt19937_64& entropy) {
  std::uniform_int_distribution<int> draw(vocab_size / 10, vocab_size - 1);
  json::array tokens(count);
  for (json::value& token : tokens) token = draw(entropy);
  return tokens;
}

}  // namespace

std::vector<PlannedRequest> plan_round(const Workload& workload, const RequestSource& source,
                                       const Server& server, int round) {
  std::random_device device;
  std::seed_seq seed{device(), device()};
  std::mt19937_64 entropy(seed);
  std::mt19937_64 arrivals(round);
  const json::object common = common_fields(workload, source, server, entropy);

  std::vector<PlannedRequest> requests;
  std::chrono::duration<double> arrival{};
  for (std::int64_t i = 0; i < workload.num_prompts; ++i) {
    json::object body = common;
    bool is_chat = false;
    int output_len = workload.output_len;
    if (!workload.text.empty()) {
      // The request before has left its prompt in the cache, and its reply for drafts.
      body["cache_salt"] = new_salt(entropy);
      body["prompt"] = json::string(workload.text);
    } else if (source.prompts.empty()) {
      body["prompt"] = random_tokens(workload.input_len.value(), source.vocab_size, entropy);
    } else {
      const FilePrompt& prompt =
          source.prompts[(std::int64_t{round} * workload.num_prompts + i) % source.prompts.size()];
      is_chat = prompt.is_chat;
      output_len = prompt.output_len.value_or(output_len);
      body[is_chat ? "messages" : "prompt"] = parse_json(prompt.json);
    }
    body["max_tokens"] = output_len;
    requests.push_back({server.url + (is_chat ? "/chat/completions" : "/completions"),
                        to_json_text(std::move(body)), std::chrono::round<Duration>(arrival),
                        output_len});
    if (workload.request_rate)
      arrival += decltype(arrival)(std::exponential_distribution(*workload.request_rate)(arrivals));
  }
  return requests;
}

}  // namespace troupe::bench
