// What a CPU or a GPU provides to the engine.
#pragma once

#include <map>

#include "backend/tactic.h"
#include "base/error.h"
#include "ir/quantizer.h"

namespace planish {

struct TargetTraits {
  std::string device;           // "cpu", "cuda:0", or the kind of a GPU that is absent.
  std::string name;             // For people: "NVIDIA H100 80GB HBM3".
  std::string kind;             // Machines of one kind can run the same tactics: "sm_90a", "cpu-avx2".
  std::string model;            // Timings hold for this, which includes the kind and, on a CPU, the number of threads.
  int64_t pixel_alignment = 1;  // In bytes; see Step.
  bool host_memory = false;     // Whether the host can dereference its addresses.
  bool stores_narrow = true;    // If not, activations stay float32 at any precision, and kernels round what they read.
  bool runs_chains = false;     // Of backend/chain.h.
  bool writes_rows = false;     // Its convolutions do: see backend/row_conv.h.
  IntegerSupport integers;
  bool absent = false;  // It is not in this machine: kernels are chosen and compiled for it, and never tried.
  int cuda_major = 0;   // Its driver loads binaries from compilers up to this major version of CUDA.
};

// Something would have to be timed or compiled, and the user has forbidden that.
struct UntunedError : Error {
  using Error::Error;
};

// What the scheduler knows of a step beyond the step itself.
struct TacticQuery {
  // The extents of the model's inputs may change. Tactics then take them, and the strides, as arguments.
  bool dynamic = false;
  // If set, the tactic that an engine chose for this step at another shape. A target offers it wherever it is correct,
  // however slow it would be.
  std::string_view wanted;
  bool only_wanted = false;    // If that is offered, the others may be left out.
  bool only_plainest = false;  // All but the last may be left out.
};

// Compiled code by the hex digest of all that went into it, the compiler's version aside.
using Binaries = std::map<std::string, Bytes>;

// One for each engine. All members are thread-safe.
class Target {
 public:
  virtual ~Target() = default;

  virtual const TargetTraits& traits() const = 0;
  // What this target computes in when it is allowed `wanted`; for int8, in the layers that are not integers.
  virtual Precision precision_for(Precision wanted) const = 0;

  // Best guess first, and cheap to list. The last is the plainest: the tuner checks the others against it, and its
  // source suits any extents, strides and alignment if the query is dynamic. None: the reference runs on the host.
  virtual std::vector<Tactic> tactics(const Step& step, const TacticQuery& query) const = 0;

  // Compiles the sources that it does not have, side by side and through a cache on disk, showing progress.
  virtual void compile(std::span<const std::string> /*sources*/) {}
  virtual bool is_compiled(const std::string& /*source*/) const { return true; }
  virtual int64_t compilations() const { return 0; }  // How many sources it has had to compile or read from disk.
  virtual int compiler_major() const { return 0; }    // The major version of CUDA that compiled those.
  // To and from an engine file. With its binaries added, a target needs no compiler.
  virtual Binaries binaries(std::span<const std::string> /*sources*/) const { return {}; }
  virtual void add_binaries(const Binaries& /*binaries*/) {}

  virtual Memory allocate(int64_t bytes) = 0;  // Fails with a clear error.
  // The tensor's elements in the target's memory; on a CPU, the tensor itself.
  virtual Memory adopt(const Tensor& tensor) = 0;
  virtual std::unique_ptr<Queue> make_queue() = 0;
};

}  // namespace planish
