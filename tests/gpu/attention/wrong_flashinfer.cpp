// Stands in for FlashInfer on the emulator, where the simple kernel usually serves. With the fault
// "attention" there is a fast path, whose scores are a tenth too large.
#include "gpu/attention/flashinfer.hpp"
#include "tests/gpu/shim/machine.hpp"
#include "tests/gpu/shim/state.hpp"

namespace troupe::cuda {

bool has_flashinfer_kernel(const PagedLayer& /*layer*/) {
  return shim::has_fault("attention");
}

TaskCapacity prepare_flashinfer(const PagedLayer& layer) {
  return prepare_tile_attention(layer);
}

void enqueue(const FlashInferArgs& args, cudaStream_t stream) {
  AttendArgs wrong = args.attend;
  wrong.scale *= 1.1F;
  enqueue(TileAttentionArgs{wrong}, stream);
}

}  // namespace troupe::cuda
