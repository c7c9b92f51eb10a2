#include "api/pooling/vector_parsing.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

#include "api/openai/sampling_parsing.hpp"

namespace troupe::pooling {
namespace {

constexpr auto number_types = std::to_array<NumberType>({
    {},
    {"float16", 2, 10, 0x7BFF},
    {"bfloat16", 2, 7, 0x7F7F},
    {"fp8_e4m3", 1, 3, 0x7E},
    {"fp8_e5m2", 1, 2, 0x7B},
});

/// Each takes about 110 bytes of one header, and clients read no header of over 64 KiB.
constexpr std::size_t max_described_inputs = 512;

VectorFormat parse_format(const Field& body) {
  std::vector<std::string_view> type_names;
  type_names.reserve(number_types.size());
  for (const NumberType& type : number_types) type_names.push_back(type.name);
  const std::vector<std::string_view> orders{"native", "big", "little"};
  const int encoding =
      parse_word(body["encoding_format"], {"float", "base64", "bytes", "bytes_only"});
  return {static_cast<VectorFormat::Encoding>(encoding),
          number_types[parse_word(body["embed_dtype"], type_names)],
          orders[parse_word(body["endianness"], orders)]};
}

std::string parse_cohere_input(const Field& input) {
  std::string text;
  for (const Field& part : input.required()["content"].required().elements()) {
    parse_word(part["type"], {"text"});
    text.append(text.empty() ? "" : "\n").append(*part["text"].required().string());
  }
  return text;
}

std::vector<CohereType> parse_cohere_types(const Field& list) {
  std::vector<CohereType> types;
  for (const Field& field : list.elements()) {
    const auto type = static_cast<CohereType>(parse_word(field.required(), cohere_type_names));
    if (std::ranges::count(types, type) == 0) types.push_back(type);
  }
  if (types.empty()) types.push_back(CohereType::numbers);
  return types;
}

void parse_cohere_truncation(const Field& body, Request& request) {
  const int way = parse_word(body["truncate"], {"END", "START", "NONE"});
  const std::optional<int> max_tokens = body["max_tokens"].integer();
  if (max_tokens && *max_tokens < 1) body["max_tokens"].expect("at least 1");
  if (way == 2) {
    if (max_tokens) body["max_tokens"].fail(R"(is not supported where truncate is "NONE")");
    return;
  }
  request.truncate_prompt_tokens = max_tokens.value_or(-1);
  request.truncation_side = way == 0 ? Side::right : Side::left;
}

}  // namespace

VectorRequest parse_vector_request(const Field& body, PoolingTask task, std::string_view id_prefix,
                                   const Context& context) {
  VectorRequest parsed{parse_shared_fields(body, task, id_prefix, context), parse_format(body)};
  parsed.request.pooling->dimensions = body["dimensions"].integer();
  parsed.request.prompts = parse_inputs(body, context);
  if (task == PoolingTask::embed || task == PoolingTask::token_embed)
    add_task_prompt(body, context.task_prompts, parsed.request.prompts);
  if (parsed.format.encoding == VectorFormat::Encoding::bytes &&
      parsed.request.prompts.size() > max_described_inputs) {
    body["encoding_format"].fail(fmt::format(
        R"("bytes" describes at most {} inputs in its header; "bytes_only" has no such limit)",
        max_described_inputs));
  }
  return parsed;
}

CohereRequest parse_cohere_request(const Field& body, const Context& context) {
  body["images"].refuse_if_on();
  if (body["texts"] && body["inputs"]) body["texts"].fail("and inputs cannot both be given");
  const bool has_parts = static_cast<bool>(body["inputs"]);
  const Field list = body[has_parts ? "inputs" : "texts"];
  check_num_inputs(list.required(), context.limits);
  CohereRequest parsed;
  parsed.request.id = parse_request_id("embd-", body, context.id_header);
  parsed.request.priority = body["priority"].integer64().value_or(0);
  parsed.request.pooling = {PoolingTask::embed, body["output_dimension"].integer()};
  parsed.types = parse_cohere_types(body["embedding_types"]);
  parse_cohere_truncation(body, parsed.request);
  const std::string prefix = parse_input_type(body["input_type"], context.task_prompts);
  for (const Field& input : list.elements()) {
    std::string text = has_parts ? parse_cohere_input(input) : *input.required().string();
    parsed.request.prompts.push_back({prefix + text});
    if (!has_parts) parsed.texts.push_back(std::move(text));
  }
  return parsed;
}

}  // namespace troupe::pooling
