// Compiled by nvcc inside a test, as a user would.
#include <cstdio>

__global__ void fill(float* values) { values[threadIdx.x] = 1; }

float* make_field(size_t count) {
  float* field = nullptr;
  if (cudaMalloc(&field, count * sizeof(float)) != cudaSuccess) return nullptr;  // @field
  fill<<<1, 32>>>(field);
  return field;
}

int main() {
  while (make_field(5 << 20) != nullptr) {
  }
  std::puts(cudaGetErrorString(cudaGetLastError()));
  return 1;
}
