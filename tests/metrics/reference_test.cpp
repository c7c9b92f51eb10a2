// Keeps the manual's metric reference equal to the catalogue.
#include <cstdlib>

#include <fmt/format.h>

#include "metrics/catalogue/catalogue.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/files.hpp"

namespace troupe {
namespace {

constexpr std::array<std::pair<Buckets, const char*>, 12> bucket_names{
    {{Buckets::first_token, "T"},
     {Buckets::token_gap, "I"},
     {Buckets::latency, "R"},
     {Buckets::tokens, "K"},
     {Buckets::request_tokens, "O"},
     {Buckets::samples, "N"},
     {Buckets::preemptions, "M"},
     {Buckets::step_tokens, "S"},
     {Buckets::fine_seconds, "F"},
     {Buckets::residency, "B"},
     {Buckets::http_coarse, "H"},
     {Buckets::http_fine, "G"}}};

std::string row_of(const MetricSpec& spec) {
  std::string type(name_of(spec.type));
  for (const auto& [buckets, name] : bucket_names) {
    if (buckets == spec.buckets) type += fmt::format(" {}", name);
  }
  std::string labels =
      spec.labels.empty() ? "" : fmt::format("`{}`", fmt::join(spec.labels, "`, `"));
  if (!spec.label_values.empty()) labels += fmt::format(": {}", fmt::join(spec.label_values, ", "));
  std::string help(spec.help);
  if (!spec.legacy_alias.empty()) help += fmt::format(" Legacy name: `{}`.", spec.legacy_alias);
  constexpr std::array conditions{"", " Only with `--kv-cache-metrics`.", " Only with speculation.",
                                  " Only with `--enable-lora`.", " Only on a GPU."};
  help += conditions.at(static_cast<std::size_t>(spec.needs));
  if (spec.is_legacy) help += " Legacy.";
  return fmt::format("| `{}` | {} | {} | {} |\n", spec.name, type, labels, help);
}

std::string table_of(Scope scope, std::string_view heading) {
  std::string text = fmt::format(
      "\n## {}\n\n| Name | Type | Own labels | Definition |\n|---|---|---|---|\n", heading);
  for (const MetricSpec& spec : catalogue()) {
    if (spec.scope == scope) text += row_of(spec);
  }
  return text;
}

std::string reference_page() {
  std::string page =
      "# Metric reference\n\n"
      "Every metric on `/metrics`. [Metrics](metrics.md) defines the terms. `--no-legacy-metrics` "
      "leaves out the legacy names.\n"
      "This page is made from `metrics/catalogue/` by `TROUPE_WRITE_DOCS=1 "
      "build/release/metrics_test`.\n" +
      table_of(Scope::engine, "Labelled with `model_name` and `engine`") +
      table_of(Scope::model, "Labelled with `model_name`") +
      table_of(Scope::process, "With their own labels only") +
      "\n## Buckets\n\n| Set | Upper bounds |\n|---|---|\n";
  for (const auto& [buckets, name] : bucket_names) {
    page += fmt::format("| {} | {}{} |\n", name, fmt::join(bucket_bounds(buckets, 100), " "),
                        buckets == Buckets::tokens ? " and so on, up to the context length" : "");
  }
  return page;
}

TEST_CASE("the manual's metric reference is the catalogue") {
  const auto path = test::fixture("../../docs/metric-reference.md");
  if (std::getenv("TROUPE_WRITE_DOCS") != nullptr) test::write_file(path, reference_page());
  CHECK(test::read_file(path) == reference_page());
}

}  // namespace
}  // namespace troupe
