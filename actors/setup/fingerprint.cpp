#include "actors/setup/fingerprint.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <link.h>
#include <xxhash.h>

#include "core/support/arithmetic.hpp"
#include "core/version.hpp"
#include "model/checkpoint/checkpoint_files.hpp"
#include "model/checkpoint/file.hpp"

namespace troupe {
namespace {

using OpenFiles = std::vector<std::shared_ptr<const File>>;

/// It stays in a core's own cache between being read and being hashed.
constexpr std::int64_t piece_bytes = 256 << 10;

std::string in_hex(XXH128_hash_t hash) {
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string digest_of(std::string_view bytes) {
  return in_hex(XXH3_128bits(bytes.data(), bytes.size()));
}

std::string digest_of_files(const OpenFiles& files, const std::stop_token& stop) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       &XXH3_freeState);
  if (!state) throw std::bad_alloc();
  XXH3_128bits_reset(state.get());
  std::vector<std::byte> buffer(piece_bytes);
  for (const auto& file : files) {
    const std::int64_t size = file->size();
    for (std::int64_t at = 0; at < size && !stop.stop_requested(); at += piece_bytes) {
      const std::span piece(buffer.data(), std::min(piece_bytes, size - at));
      file->read_at(at, piece);
      XXH3_128bits_update(state.get(), piece.data(), piece.size());
    }
  }
  return in_hex(XXH3_128bits_digest(state.get()));
}

OpenFiles weight_files(const ModelFolder& folder) {
  if (const PackedModel* packed = folder.packed()) return packed->weight_files();
  OpenFiles files;
  for (const std::string& name : find_weight_files(folder))
    files.push_back(std::make_shared<const File>(folder.path() / name, File::Mode::read));
  return files;
}

std::string_view build_id_among(std::string_view notes) {
  ElfW(Nhdr) note;
  while (notes.size() >= sizeof note) {
    std::memcpy(&note, notes.data(), sizeof note);
    const std::size_t start = sizeof note + round_up<std::size_t>(note.n_namesz, 4);
    const std::size_t end = start + round_up<std::size_t>(note.n_descsz, 4);
    if (end > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID) return notes.substr(start, note.n_descsz);
    notes.remove_prefix(end);
  }
  return {};
}

/// They compute ropes and routers, and cut text into tokens.
bool affects_tokens(std::string_view library) {
  return std::ranges::any_of(
      std::array{"/libm.so", "/libpcre2-8.so", "/libutf8proc.so"},
      [&](const char* name) { return library.find(name) != std::string_view::npos; });
}

/// The linker's hashes of the program or library that holds this code, or failing that the code,
/// and of the libraries that affect tokens.
std::vector<std::string_view> find_builds() {
  std::vector<std::string_view> found;
  const auto look = [](dl_phdr_info* object, std::size_t /*size*/, void* result) {
    const auto here = reinterpret_cast<ElfW(Addr)>(&find_builds);
    std::string_view code;
    std::string_view id;
    for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      const ElfW(Addr) start = object->dlpi_addr + segment.p_vaddr;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
      const std::string_view bytes(reinterpret_cast<const char*>(start), segment.p_filesz);
      if (segment.p_type == PT_NOTE && id.empty()) id = build_id_among(bytes);
      if (segment.p_type == PT_LOAD && here >= start && here < start + bytes.size()) code = bytes;
    }
    if (!code.empty() || affects_tokens(object->dlpi_name))
      static_cast<std::vector<std::string_view>*>(result)->push_back(id.empty() ? code : id);
    return 0;
  };
  dl_iterate_phdr(look, &found);
  return found;
}

/// A device without its number of threads, which changes no bit.
std::string without_threads(std::string device) {
  const std::size_t word = device.find(" thread");
  if (word == std::string::npos) return device;
  const std::size_t start = device.rfind(',', word);
  return device.erase(start, device.find_first_of(",)", word) - start);
}

}  // namespace

Fingerprint::Fingerprint() {
  add("version", version());
  for (const std::string_view build : find_builds()) add("build", build);
}

void Fingerprint::add_weights(const ModelFolder& folder) {
  files_ = weight_files(folder);
  std::packaged_task<std::string(std::stop_token)> task(
      [files = files_](const std::stop_token& stop) { return digest_of_files(files, stop); });
  weights_ = task.get_future();
  reader_ = std::jthread(std::move(task));
}

void Fingerprint::add(std::string_view name, std::string_view value) {
  digests_ += fmt::format("{}={}\n", name, digest_of(value));
}

void Fingerprint::add_settings(const EngineOptions& options, const EngineInfo& info,
                               const RequestPolicy& policy, int asked_length) {
  add("chat", options.chat_settings);
  add("device", without_threads(info.device));
  // The device names any rounding of the weights. Other values of --quantization only confirm.
  add("types", fmt::format("{} {}", options.dtype, info.kv_cache_dtype));
  // The context that was asked for chooses the rope, and the one that is served ends outputs.
  add("layout",
      fmt::format("{} {} {} {} {}", info.tensor_parallel_size, info.block_size, asked_length,
                  info.max_model_len, options.enforce_eager && !info.device.starts_with("cpu")));
  add("logprobs", options.logprobs_mode);
  if (options.simple_kernels && !info.device.starts_with("cpu")) add("kernels", "simple");
  const SamplingRules& rules = policy.defaults;
  add("defaults",
      fmt::format("{} {} {} {} {} {} {} {} {} {} {}", rules.temperature, rules.top_p, rules.top_k,
                  rules.min_p, rules.repetition_penalty, rules.presence_penalty,
                  rules.frequency_penalty, policy.default_max_tokens.value_or(0),
                  policy.max_output_tokens.value_or(0), policy.skips_special_tokens,
                  fmt::join(rules.end_tokens, ",")));
}

void Fingerprint::require_unchanged_weights() const {
  for (const auto& file : files_) file->require_unchanged();
}

std::string Fingerprint::finish() {
  if (weights_.valid()) add("weights", weights_.get());
  require_unchanged_weights();
  return "fp_" + digest_of(digests_).substr(0, 16);
}

}  // namespace troupe
