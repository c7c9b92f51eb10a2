// Hands a target to libFuzzer. Usage: fuzzer --target=NAME [libFuzzer's flags] FOLDER | FILE...
// A folder is the corpus, and gets the target's seeds. Files are checked once each.
#include <algorithm>
#include <span>

#include "tests/fuzz/target.hpp"
#include "tests/support/files.hpp"

namespace {

troupe::fuzz::Target target;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's.
extern "C" {

std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t max_size);

int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  constexpr std::string_view flag = "--target=";
  const std::span arguments(*argv, *argc);
  const auto named = std::ranges::find_if(
      arguments, [&](std::string_view argument) { return argument.starts_with(flag); });
  target = troupe::fuzz::make_target(named == arguments.end() ? "" : *named + flag.size());
  if (const std::filesystem::path corpus = arguments.back(); is_directory(corpus)) {
    for (std::size_t i = 0; i < target.seeds.size(); ++i)
      troupe::test::write_file(corpus / ("seed-" + std::to_string(i)), target.seeds[i]);
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  target.check({data, size});
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t max_size,
                                    unsigned seed) {
  if (seed % 3 == 0) return LLVMFuzzerMutate(data, size, max_size);
  return target.mutate({data, size}, seed).copy(data, max_size);
}
}
// NOLINTEND(readability-identifier-naming)
