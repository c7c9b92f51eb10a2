#include "metrics/loggers/otlp_encoding.hpp"

#include <protozero/pbf_builder.hpp>
#include <protozero/pbf_message.hpp>

#include "core/support/overloaded.hpp"
#include "core/support/utf8.hpp"

namespace troupe::otlp {
namespace {

template <class Field>
using Message = protozero::pbf_builder<Field>;
using Tag = protozero::pbf_tag_type;

// The field numbers of opentelemetry-proto's messages. protozero fixes their underlying type.
// NOLINTBEGIN(performance-enum-size)
enum class ExportField : Tag { resource_spans = 1 };
enum class ResourceSpansField : Tag { resource = 1, scope_spans = 2 };
enum class ResourceField : Tag { attributes = 1 };
enum class ScopeSpansField : Tag { scope = 1, spans = 2 };
enum class ScopeField : Tag { name = 1 };
enum class KeyValueField : Tag { key = 1, value = 2 };
enum class ValueField : Tag { string = 1, integer = 3, real = 4, array = 5 };
enum class ArrayField : Tag { values = 1 };
enum class EventField : Tag { time = 1, name = 2 };
enum class StatusField : Tag { message = 2, code = 3 };
enum class ResponseField : Tag { partial_success = 1 };
enum class PartialSuccessField : Tag { rejected_spans = 1, error_message = 2 };
enum class RefusalField : Tag { message = 2 };  // Of google.rpc.Status.
enum class SpanField : Tag {
  trace_id = 1,
  span_id = 2,
  trace_state = 3,
  parent_span_id = 4,
  name = 5,
  kind = 6,
  start_time = 7,
  end_time = 8,
  attributes = 9,
  events = 11,
  status = 15,
};
// NOLINTEND(performance-enum-size)

constexpr int error_status = 2;

std::uint64_t unix_nanoseconds(Time time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

void write_strings(Message<ArrayField> out, const std::vector<std::string_view>& strings) {
  for (const std::string_view text : strings)
    Message<ValueField>(out, ArrayField::values)
        .add_string(ValueField::string, to_valid_utf8(text));
}

void write_attribute(Message<KeyValueField> out, const Attribute& attribute) {
  out.add_string(KeyValueField::key, to_valid_utf8(attribute.key));
  Message<ValueField> value(out, KeyValueField::value);
  std::visit(Overloaded{[&](const std::string& text) {
                          value.add_string(ValueField::string, to_valid_utf8(text));
                        },
                        [&](std::int64_t number) { value.add_int64(ValueField::integer, number); },
                        [&](double number) { value.add_double(ValueField::real, number); },
                        [&](const std::vector<std::string_view>& strings) {
                          write_strings({value, ValueField::array}, strings);
                        }},
             attribute.value);
}

void write_event(Message<EventField> out, const Event& event) {
  out.add_fixed64(EventField::time, unix_nanoseconds(event.time));
  out.add_string(EventField::name, std::string(event.name));
}

void write_error(Message<StatusField> out, const std::string& cause) {
  out.add_string(StatusField::message, to_valid_utf8(cause));
  out.add_enum(StatusField::code, error_status);
}

void write_span(Message<SpanField> out, const Span& span) {
  out.add_bytes(SpanField::trace_id, span.trace_id);
  out.add_bytes(SpanField::span_id, span.id);
  if (!span.trace_state.empty()) out.add_string(SpanField::trace_state, span.trace_state);
  if (!span.parent_id.empty()) out.add_bytes(SpanField::parent_span_id, span.parent_id);
  out.add_string(SpanField::name, std::string(span.name));
  out.add_enum(SpanField::kind, static_cast<int>(span.kind));
  out.add_fixed64(SpanField::start_time, unix_nanoseconds(span.start));
  out.add_fixed64(SpanField::end_time, unix_nanoseconds(span.end));
  for (const Attribute& attribute : span.attributes)
    write_attribute({out, SpanField::attributes}, attribute);
  for (const Event& event : span.events) write_event({out, SpanField::events}, event);
  if (span.error) write_error({out, SpanField::status}, *span.error);
}

void write_resource(Message<ResourceField> out, const Resource& resource) {
  for (const auto& [key, value] : resource)
    write_attribute({out, ResourceField::attributes}, {key, value});
}

void write_scope_spans(Message<ScopeSpansField> out, std::span<const Span> spans) {
  Message<ScopeField>(out, ScopeSpansField::scope).add_string(ScopeField::name, "troupe");
  for (const Span& span : spans) write_span({out, ScopeSpansField::spans}, span);
}

void write_export(Message<ExportField> out, const Resource& resource, std::span<const Span> spans) {
  Message<ResourceSpansField> group(out, ExportField::resource_spans);
  write_resource({group, ResourceSpansField::resource}, resource);
  write_scope_spans({group, ResourceSpansField::scope_spans}, spans);
}

/// A string or an inner message. Empty if it is absent.
template <class Field>
std::string read_bytes(std::string_view bytes, Field field) {
  protozero::pbf_message<Field> message(bytes.data(), bytes.size());
  return message.next(field, protozero::pbf_wire_type::length_delimited) ? message.get_bytes() : "";
}

template <class Field>
std::int64_t read_integer(std::string_view bytes, Field field) {
  protozero::pbf_message<Field> message(bytes.data(), bytes.size());
  return message.next(field, protozero::pbf_wire_type::varint) ? message.get_int64() : 0;
}

}  // namespace

std::string encode_export(const Resource& resource, std::span<const Span> spans) {
  std::string bytes;
  write_export(Message<ExportField>(bytes), resource, spans);
  return bytes;
}

PartialSuccess decode_partial_success(std::string_view body) {
  try {
    const std::string inner = read_bytes(body, ResponseField::partial_success);
    return {.rejected_spans = read_integer(inner, PartialSuccessField::rejected_spans),
            .message = read_bytes(inner, PartialSuccessField::error_message)};
  } catch (const protozero::exception&) {
    return {};
  }
}

std::string decode_refusal(std::string_view body) {
  try {
    return read_bytes(body, RefusalField::message);
  } catch (const protozero::exception&) {
    return "";
  }
}

}  // namespace troupe::otlp
