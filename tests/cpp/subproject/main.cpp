// The least that a program needs for every kind of convolution.
#ifdef WITH_CONVOLUTION
#include <fused_quant/fused_quant.h>

int main() {
  using namespace fused_quant;
  const int8_t inp = 3;
  const int8_t weight = 5;
  int8_t out = 0;
  const QParams unit{.scale = {1}};
  const Result<Weights> weights =
      Weights::prepare({contiguous(DType::int8, {1, 1, 1, 1}, &weight), unit});
  if (!weights.ok()) return 1;
  const Result<Plan> plan = plan_convolution({contiguous(DType::int8, {1, 1, 1, 1}), unit},
                                             *weights, {}, {DType::int8, unit});
  if (!plan.ok()) return 1;
  std::vector<std::byte> workspace(plan->workspace_size());
  return plan->run(&inp, &out, workspace).ok() && out == inp * weight ? 0 : 1;
}
#else
int main() {}
#endif
