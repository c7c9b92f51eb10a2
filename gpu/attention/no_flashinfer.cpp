// Takes the place of flashinfer.cu in a build without the library.
#include <stdexcept>

#include "gpu/attention/flashinfer.hpp"

namespace troupe::cuda {

bool has_flashinfer_kernel(const PagedLayer& /*layer*/) {
  return false;
}

TaskCapacity prepare_flashinfer(const PagedLayer& /*layer*/) {
  throw std::logic_error("this build has no FlashInfer");
}

void enqueue(const FlashInferArgs& /*args*/, cudaStream_t /*stream*/) {
  throw std::logic_error("this build has no FlashInfer");
}

}  // namespace troupe::cuda
