#include "text/tokenizing/spec.hpp"

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "core/support/json_file.hpp"
#include "core/support/utf8.hpp"

namespace troupe::tokenizing {

bool is_index(const boost::json::value& value) {
  return value.is_int64() && value.get_int64() >= 0 && value.get_int64() <= max_id;
}

bool Spec::present() const {
  return value_ != nullptr && !value_->is_null();
}

Spec Spec::operator[](std::string_view key) const {
  return {object().if_contains(key),
          fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key_in_path(key))};
}

std::vector<Spec> Spec::elements() const {
  std::vector<Spec> elements;
  for (const auto& element : array()) {
    elements.emplace_back(&element, fmt::format("{}[{}]", path_, elements.size()));
  }
  return elements;
}

const boost::json::object& Spec::object() const {
  if (!present() || !value_->is_object()) fail("must be an object");
  return value_->get_object();
}

const boost::json::array& Spec::array() const {
  if (!present() || !value_->is_array()) fail("must be a list");
  return value_->get_array();
}

std::string_view Spec::string() const {
  if (!present() || !value_->is_string()) fail("must be a string");
  return value_->get_string();
}

std::string_view Spec::character() const {
  if (count_characters(string()) != 1) fail("must be one character");
  return string();
}

bool Spec::flag(bool if_absent) const {
  if (!present()) return if_absent;
  if (!value_->is_bool()) fail("must be true or false");
  return value_->get_bool();
}

double Spec::number() const {
  if (!present() || !value_->is_number()) fail("must be a number");
  return value_->to_number<double>();
}

int Spec::index() const {
  if (!present() || !is_index(*value_)) {
    fail(fmt::format("must be a whole number from 0 to {}", max_id));
  }
  return static_cast<int>(value_->get_int64());
}

std::vector<Spec> Spec::components(std::string_view key) const {
  if (!present()) return {};
  if ((*this)["type"].string() != "Sequence") return {*this};
  std::vector<Spec> all;
  for (const Spec& element : (*this)[key].elements()) {
    const std::vector<Spec> inner = element.components(key);
    all.insert(all.end(), inner.begin(), inner.end());
  }
  constexpr std::size_t max_steps = 256;  // Each step of a pre-tokenizer calls the next.
  if (all.size() > max_steps) fail(fmt::format("has more than the limit of {} steps", max_steps));
  return all;
}

void Spec::fail(std::string_view fault) const {
  throw SetupError(fmt::format("tokenizer.json: {} {}", path_, fault));
}

void Spec::refuse(std::string_view supported) const {
  fail(fmt::format("is {}, which is not supported (supported: {})", quote(string()), supported));
}

}  // namespace troupe::tokenizing
