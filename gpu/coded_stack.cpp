#include "gpu/coded_stack.hpp"

#include <algorithm>
#include <deque>
#include <future>
#include <span>
#include <thread>
#include <utility>

#include "core/support/check.hpp"
#include "gpu/coded_rows.hpp"
#include "gpu/kernels/sizes.hpp"

namespace troupe::cuda {
namespace {

/// CUDA rounds an allocation up to 2 MiB, so a stack's matrices share chunks of up to this size.
constexpr std::int64_t chunk_bytes = 256 << 20;
constexpr std::int64_t piece_alignment = 16;
constexpr std::int64_t weights_per_task = 1 << 19;
constexpr unsigned max_packing_threads = 16;

/// A piece on its way to the GPU, where its columns follow its rows.
struct PendingPiece {
  PendingPiece(const TensorView& from, int first_output)
      : view(from), piece(describe_piece(from)), columns(stored_columns(from)) {
    piece.first_output = first_output;
  }

  std::int64_t rows_bytes() const {
    return round_up(view.rows * piece.layout.bytes, piece_alignment);
  }
  std::int64_t bytes() const {
    return rows_bytes() + std::ssize(std::as_bytes(std::span(columns)));
  }

  TensorView view;
  CodedPiece piece;
  std::vector<std::int32_t> columns;
};

std::vector<PendingPiece> pieces_of(const MatrixSpec& spec) {
  std::vector<PendingPiece> pieces;
  int outputs = 0;
  for (const TensorView& part : spec.parts) {
    pieces.emplace_back(part, outputs);
    outputs += static_cast<int>(part.rows);
  }
  if (spec.gate) pieces.emplace_back(*spec.gate, stride_for(outputs));
  return pieces;
}

/// Other threads pack runs of rows, since reading codes can cost far more than copying them.
void upload_packed(const TensorView& view, DType dtype, std::byte* to, Queue& queue) {
  static const unsigned threads =
      std::clamp(std::thread::hardware_concurrency(), 1U, max_packing_threads);
  const std::int64_t step = divide_up(weights_per_task, view.cols);
  const auto policy = view.rows > step ? std::launch::async : std::launch::deferred;
  std::deque<std::future<std::vector<std::byte>>> tasks;
  for (std::int64_t first = 0; first < view.rows || !tasks.empty(); tasks.pop_front()) {
    for (; first < view.rows && tasks.size() < threads; first += step) {
      const TensorView run = view.slice_rows(first, std::min(step, view.rows - first));
      tasks.push_back(std::async(policy, pack_rows, run, dtype));
    }
    const std::vector<std::byte> packed = tasks.front().get();
    queue.upload<std::byte>(packed, to);
    to += packed.size();
  }
}

}  // namespace

bool is_quantized(const MatrixSpec& spec) {
  const auto is_coded = [](const TensorView& view) { return view.coded != nullptr; };
  return std::ranges::any_of(spec.parts, is_coded) || (spec.gate && is_coded(*spec.gate));
}

void CodedStack::add(const MatrixSpec& spec, int remaining, DType dtype, Queue& queue) {
  const std::vector<PendingPiece> pending = pieces_of(spec);
  std::int64_t bytes = 0;
  for (const PendingPiece& each : pending) bytes += each.bytes();
  std::byte* to = take(bytes, remaining);
  for (const PendingPiece& each : pending) {
    TROUPE_CHECK(each.view.cols == spec.parts.front().cols);
    CodedPiece& piece = pieces_.emplace_back(each.piece);
    piece.rows = reinterpret_cast<const std::uint8_t*>(to);
    upload_packed(each.view, dtype, to, queue);
    if (!each.columns.empty()) {
      auto* columns = reinterpret_cast<std::int32_t*>(to + each.rows_bytes());
      queue.upload<std::int32_t>(each.columns, columns);
      piece.columns = columns;
    }
    to += each.bytes();
  }
  starts_.push_back(static_cast<std::int32_t>(pieces_.size()));
  if (remaining > 1) return;
  pieces_on_gpu_ = queue.copy_of(pieces_);
  starts_on_gpu_ = queue.copy_of(starts_);
}

/// A new chunk takes the matrices that remain to be as large as this one, as they nearly always
/// are.
std::byte* CodedStack::take(std::int64_t bytes, int remaining) {
  TROUPE_CHECK(bytes > 0);
  if (bytes > free_bytes_) {
    free_bytes_ = bytes * std::clamp<std::int64_t>(chunk_bytes / bytes, 1, remaining);
    free_ = chunks_.emplace_back(device_array<std::byte>(free_bytes_)).get();
  }
  free_bytes_ -= bytes;
  return std::exchange(free_, free_ + bytes);
}

}  // namespace troupe::cuda
