// What a formula may call, and CUDA lacks.

// For a positive argument. It is raised until the asymptotic series is good to float64.
__device__ inline double digamma(double x) {
  double sum = 0;
  for (int step = 0; step < 12 && x < 12; step++, x++) sum -= 1 / x;
  const double y = 1 / (x * x);
  return sum + log(x) - 0.5 / x - y * (1. / 12 - y * (1. / 120 - y * (1. / 252 - y * (1. / 240 - y / 132))));
}
