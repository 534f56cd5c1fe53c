#include <Python.h>

__global__ void twice(float *values, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] *= 2;
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "own_kernel"};

PyMODINIT_FUNC PyInit_own_kernel() { return PyModule_Create(&definition); }
