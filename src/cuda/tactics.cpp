#include "cuda/tactics.h"

namespace planish::cuda {

std::vector<Candidate> candidates(const Step& /*step*/, const TacticQuery& /*query*/, const Gpu& /*gpu*/) { return {}; }

}  // namespace planish::cuda
