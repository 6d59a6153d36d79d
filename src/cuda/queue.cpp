#include "cuda/queue.h"

#include <utility>

#include "cuda/kernels/checking.h"
#include "cuda/overlap.h"
#include "cuda/source.h"

namespace planish::cuda {
namespace {

Element element_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return Element::kHalf;
    case DType::kBFloat16: return Element::kBFloat16;
    case DType::kFloat32: return Element::kFloat;
    case DType::kFloat64: return Element::kDouble;
    case DType::kUint8: return Element::kUint8;
    default: break;
  }
  const int64_t bytes = size_of(dtype);
  return bytes == 1 ? Element::kInt8 : bytes == 2 ? Element::kInt16 : bytes == 4 ? Element::kInt32 : Element::kInt64;
}

}  // namespace

class CudaQueue::Graph final : public Recording {
 public:
  // Built node by node. Capturing a stream would break, and be broken by, another thread's cuCtxSynchronize.
  Graph(CudaQueue& queue, size_t count, const EnqueueStep& enqueue) : queue_(queue) {
    const Device& device = queue.device_;
    const ContextScope scope = device.enter();
    GraphHandle graph = nullptr;
    driver().create_graph(&graph, 0);
    graph_ = device.own(graph, driver().destroy_graph);
    for (size_t index = 0; index < count; ++index) {
      divert(index, enqueue);
      first_nodes_.push_back(nodes_.size());
    }
    GraphExec executable = nullptr;
    driver().instantiate(&executable, graph, 0);
    executable_ = device.own(executable, driver().destroy_graph_exec);
  }

  void replay() override {
    const ContextScope scope = queue_.device_.enter();
    driver().launch_graph(executable_.get(), queue_.stream_);
  }

  void patch(size_t index, const EnqueueStep& enqueue) override {
    divert(index, enqueue);
    PLANISH_ASSERT(next_node_ == first_nodes_.at(index + 1));
  }

  // Adds or updates the next node.
  void take(const Program& program, const LaunchShape& shape, void* params, const Step& step, const Launch& operands) {
    const size_t index = next_node_++;
    if (executable_) {
      Node& node = nodes_.at(index);
      void* arguments[] = {&node.turn, params};
      const KernelNodeParams update{program.get(), shape.grid, {shape.threads}, shape.shared_bytes, arguments, nullptr};
      driver().update_node(executable_.get(), node.handle, &update);
      return;
    }
    // A kernel of many waves has nothing to gain.
    const Gpu& gpu = queue_.device_.gpu();
    const bool small = int64_t{shape.grid.x} * shape.grid.y <= int64_t{16} * gpu.sms;
    const bool independent = running_.add(step, operands, small && gpu.has_dependent_launch(), shape.release_early);
    Turn turn{independent, shape.release_early, index % 2 != 0};
    void* arguments[] = {&turn, params};
    const KernelNodeParams kernel{program.get(), shape.grid, {shape.threads}, shape.shared_bytes, arguments, nullptr};
    const GraphNode* before = nodes_.empty() ? nullptr : &nodes_.back().handle;
    const bool overlaps = before && gpu.has_dependent_launch();
    GraphNode node = nullptr;
    driver().add_node(&node, graph_.get(), overlaps ? nullptr : before, before && !overlaps ? 1 : 0, &kernel);
    if (const ProgrammaticEdge edge; overlaps) driver().add_edges(graph_.get(), before, &node, &edge, 1);
    nodes_.push_back({node, turn, program});
  }

 private:
  struct Node {
    GraphNode handle;
    Turn turn;
    Program program;
  };

  void divert(size_t index, const EnqueueStep& enqueue) {
    const auto restore = [](CudaQueue* queue) { queue->diverted_to_ = nullptr; };
    const std::unique_ptr<CudaQueue, decltype(restore)> guard(&queue_);
    next_node_ = first_nodes_.at(index);
    queue_.diverted_to_ = this;
    enqueue(index);
  }

  CudaQueue& queue_;
  RunningKernels running_;
  Owned<GraphHandle> graph_;  // It owns the nodes.
  Owned<GraphExec> executable_;
  std::vector<Node> nodes_;
  size_t next_node_ = 0;
  std::vector<size_t> first_nodes_ = {0};  // For each step, and one past the last.
};

CudaQueue::CudaQueue(Device device, std::shared_ptr<Programs> programs)
    : device_(std::move(device)),
      programs_(std::move(programs)),
      own_stream_(device_.make_stream()),
      start_(device_.make_event()),
      stop_(device_.make_event()) {}

void CudaQueue::launch(const Program& program, const LaunchShape& shape, void* params, const Step& step,
                       const Launch& operands) {
  const ContextScope scope = device_.enter();
  if (diverted_to_) return diverted_to_->take(program, shape, params, step, operands);
  odd_ = !odd_;
  launch_on(stream_, program, shape, {false, shape.release_early, odd_}, params);
}

void CudaQueue::launch_on(Stream stream, const Program& program, const LaunchShape& shape, Turn turn,
                          void* params) const {
  void* arguments[] = {&turn, params};
  if (device_.gpu().has_dependent_launch()) {
    // If the caller is capturing the stream, the attribute becomes a programmatic edge of their graph.
    const LaunchAttribute overlap{LaunchAttribute::kProgrammaticSerialization, {1}};
    const LaunchConfig config{shape.grid, {shape.threads}, shape.shared_bytes, stream, &overlap, 1};
    driver().launch_with_attributes(&config, program.get(), arguments, nullptr);
  } else {
    driver().launch(program.get(), shape.grid.x, shape.grid.y, shape.grid.z, shape.threads, 1, 1, shape.shared_bytes,
                    stream, arguments, nullptr);
  }
}

void CudaQueue::on_stream(std::optional<void*> stream, const std::function<void()>& work) {
  const ContextScope scope = device_.enter();
  int capture = 0;
  if (stream) driver().is_capturing(static_cast<Stream>(*stream), &capture);
  if (!done_) done_ = device_.make_event(kUntimedEvent);
  const auto give_back = [](CudaQueue* queue) {
    if (!std::exchange(queue->captured_, false)) driver().record_event.unchecked(queue->done_.get(), queue->stream_);
    queue->stream_ = queue->own_stream_.get();
  };
  const std::unique_ptr<CudaQueue, decltype(give_back)> guard(this);
  if (stream) stream_ = static_cast<Stream>(*stream);
  captured_ = capture != 0;
  if (!captured_) driver().wait_for_event(stream_, done_.get(), 0);
  work();
}

void CudaQueue::require_not_captured() const {
  if (captured_)
    fail(
        "this run must wait for the GPU, so it cannot be captured into a CUDA graph. Run the context once at these "
        "shapes first, and keep all tensors on the GPU. A model with fallback layers, or whose shapes depend on data, "
        "cannot be captured");
}

void CudaQueue::copy(std::byte* target, const std::byte* source, int64_t bytes) {
  const ContextScope scope = device_.enter();
  driver().copy(target, source, bytes, stream_);
}

void CudaQueue::upload(std::byte* target, const std::byte* host, int64_t bytes) {
  require_not_captured();
  const ContextScope scope = device_.enter();
  if (bytes > 0) driver().upload(target, host, bytes, stream_);
  synchronize();
}

void CudaQueue::download(std::byte* host, const std::byte* source, int64_t bytes) {
  require_not_captured();
  const ContextScope scope = device_.enter();
  if (bytes > 0) driver().download(host, source, bytes, stream_);
  synchronize();
}

void CudaQueue::synchronize() {
  PLANISH_ASSERT(!diverted_to_);
  require_not_captured();
  const ContextScope scope = device_.enter();
  driver().synchronize(stream_);
  if (done_) driver().synchronize_event(done_.get());
}

std::unique_ptr<Recording> CudaQueue::record(size_t count, const EnqueueStep& enqueue) {
  return std::make_unique<Graph>(*this, count, enqueue);
}

double CudaQueue::seconds(const std::function<void()>& enqueue) {
  const ContextScope scope = device_.enter();
  driver().record_event(start_.get(), stream_);
  enqueue();
  driver().record_event(stop_.get(), stream_);
  synchronize();
  float milliseconds = 0;
  driver().elapsed_milliseconds(&milliseconds, start_.get(), stop_.get());
  return 1e-3 * milliseconds;
}

void CudaQueue::fill(std::byte* target, uint8_t value, int64_t bytes) {
  const ContextScope scope = device_.enter();
  if (bytes > 0) driver().fill(target, value, bytes, stream_);
}

std::string fill_random_source() { return Source("checking.cuh", "FillRandom").text(); }
std::string compare_source() { return Source("checking.cuh", "Compare").text(); }

void CudaQueue::launch_helper(const std::string& source, void* params) {
  programs_->compile({&source, 1});
  const Program program = programs_->load(source);
  const ContextScope scope = device_.enter();
  launch_on(stream_, program, {{kCheckingCtas}, kCheckingThreads, kCheckingThreads * sizeof(double)}, {}, params);
}

void CudaQueue::fill_random(std::byte* target, DType dtype, int64_t count, uint32_t seed) {
  FillRandomParams params{address_of(target), count, element_of(dtype), seed};
  launch_helper(fill_random_source(), &params);
}

Difference CudaQueue::compare(const std::byte* found, const std::byte* expected, DType dtype, int64_t count) {
  Difference sums[kCheckingCtas];
  if (!partial_sums_) partial_sums_ = device_.allocate(sizeof sums);
  CompareParams params{address_of(found), address_of(expected), address_of(partial_sums_.get()), count,
                       element_of(dtype)};
  launch_helper(compare_source(), &params);
  download(reinterpret_cast<std::byte*>(sums), partial_sums_.get(), sizeof sums);
  Difference total;
  for (const Difference& part : sums) total = {total.error + part.error, total.norm + part.norm};
  return total;
}

}  // namespace planish::cuda
