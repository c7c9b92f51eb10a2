// The Device contract on one GPU.
#pragma once

#include <memory>
#include <string>

#include "gpu/cuda_backend.hpp"
#include "gpu/runtime/communicator.hpp"

namespace troupe::cuda {

struct Gpu {
  int index = 0;
  std::string name;
  int num_multiprocessors = 0;
  int capability = 0;  ///< As in 90 for compute capability 9.0.
};

/// A lone rank has no communicator.
std::unique_ptr<Device> make_device(const Gpu& gpu, const CudaOptions& options,
                                    std::unique_ptr<Communicator> communicator);

}  // namespace troupe::cuda
