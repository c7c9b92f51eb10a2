#include "cpu/matrices.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/support/check.hpp"
#include "cpu/coded/pack_codes.hpp"
#include "cpu/runtime/simd.hpp"
#include "model/device/int4.hpp"

namespace troupe::cpu {
namespace {

Encoding encoding_for(const CpuOptions& options) {
  const DotProducts narrow = options.narrow_products ? dot_products() : DotProducts{};
  if (options.int8) return narrow.bytes ? Encoding::rotated : Encoding::int8;
  return narrow.bf16 ? Encoding::pairs : Encoding::plain;
}

}  // namespace

Matrices::Matrices(const CpuOptions& options, MemoryBudget& budget, Arena& arena, ThreadPool& pool)
    : encoding_(encoding_for(options)),
      int4_(options.int4),
      byte_activations_(options.byte_activations),
      budget_(budget),
      arena_(arena),
      pool_(pool) {}

std::string_view Matrices::note() const {
  if (int4_) return ", int4";
  if (encoding_ == Encoding::rotated) return ", int8 with VNNI";
  if (encoding_ == Encoding::pairs) return ", BF16 extension";
  return encoding_ == Encoding::int8 ? ", int8" : "";
}

Matrix Matrices::load_matrix(const MatrixSpec& spec) {
  const PackedMatrix matrix = pack(spec);
  embedding_scales_.add(spec.embedding_scale);
  return matrices_.add(matrix);
}

Stack Matrices::load_stack(int count, const StackSource& source) {
  TROUPE_CHECK(count > 0);
  std::vector<PackedMatrix> stack;
  for (int index = 0; index < count; ++index) {
    MatrixSpec spec = source(index);
    spec.input_sizes.clear();  // Products that run together have no gains.
    stack.push_back(pack(std::move(spec)));
    TROUPE_CHECK(stack[index].inputs == stack[0].inputs &&
                 stack[index].outputs == stack[0].outputs);
  }
  return stacks_.add(std::move(stack));
}

void Matrices::embed(Matrix tokens, std::optional<Matrix> positions, const UploadedBatch& batch,
                     const Rows& out) const {
  for (int row = 0; row < out.count; ++row) std::fill_n(out[row], out.width, 0.0F);
  add_embeddings(matrices_[tokens], batch.tokens(), out);
  if (const float scale = embedding_scales_[tokens]; scale != 1) {
    pool_.for_each_row(out.count, [&](int row) {
      for (float& value : std::span(out[row], out.width)) value *= scale;
    });
  }
  if (positions) add_embeddings(matrices_[*positions], batch.positions(), out);
}

void Matrices::add_token_types(Matrix types, const UploadedBatch& batch, const Rows& out) const {
  add_embeddings(matrices_[types], batch.token_types(), out);
}

PackedMatrix Matrices::pack(MatrixSpec spec) {
  std::vector<std::unique_ptr<CodedMatrix>> rounded;
  if (int4_) rounded = round_to_int4(spec);
  return has_codes(spec) ? pack_coded_matrix(spec, byte_activations_, budget_, arena_, pool_)
                         : pack_matrix(spec, encoding_, budget_, arena_, pool_);
}

void Matrices::add_embeddings(const PackedMatrix& table, std::span<const std::int32_t> ids,
                              const Rows& sums) const {
  TROUPE_CHECK(!table.gated && table.inputs == sums.width && sums.count <= std::ssize(ids));
  for (const int id : ids.first(sums.count)) TROUPE_CHECK(id >= 0 && id < table.outputs);
  pool_.for_each_row(sums.count, [&](int row) { table.add_row(ids[row], sums[row]); });
}

}  // namespace troupe::cpu
