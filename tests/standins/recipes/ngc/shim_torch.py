"""Links the public torch to the toolkit, NCCL and HPC-X, and fills in for its GPU libraries.

Runs inside the image. The GPU libraries are gigabytes that a machine with no GPU never calls.
"""

import re
import subprocess
import sys
from pathlib import Path

SITE = Path(sys.argv[1])
LIB = SITE / "torch/lib"
TORCH_SYMBOL = re.compile(r"_Z(NK?|T[VI]N)(2at|4c10d|3sdp|5torch)")
SYSTEM_LIBRARIES = (
    "-L/usr/local/cuda/lib64",
    "-L/opt/hpcx/ucc/lib",
    *("-lcublas", "-lcublasLt", "-lcudart", "-lnccl", "-l:libucc.so.1"),
)

# What torch uses of libtorch_cuda with no GPU. Every other function throws.
TORCH_CUDA = """
#include <cstdint>
#include <stdexcept>
extern "C" int ncclGetVersion(int *);
namespace c10d {
struct ProcessGroupNCCL { virtual ~ProcessGroupNCCL(); };
ProcessGroupNCCL::~ProcessGroupNCCL() {}
void *&get_gil_checker() { static void *checker; return checker; }
}
namespace torch::cuda::nccl {
std::uint64_t version() {
  int code;
  ncclGetVersion(&code);
  return std::uint64_t(code / 10000) << 32 | code / 100 % 100 << 16 | code % 100;
}
const char *version_suffix() { return ""; }
}
[[noreturn]] void no_gpu() { throw std::runtime_error("this stand-in for torch has no GPU code"); }
"""
CUDNN = """
extern "C" long cudnnGetVersion() { return 8902; }
extern "C" int cudnnGetProperty(int part, int *value) {
  const int parts[] = {8, 9, 2};
  *value = parts[part];
  return 0;
}
"""


def symbols(option, libraries):
    command = ["nm", "-D", "--format=just-symbols", option, *libraries]
    return set(subprocess.check_output(command, text=True).split())


def link(soname, source, *options):
    command = ["g++", "-shared", "-fPIC", "-o", LIB / soname, f"-Wl,-soname,{soname}"]
    command += ["-Wl,--no-as-needed,--enable-new-dtags,-rpath,$ORIGIN", "-xc++", "-", *options]
    subprocess.run(command, input=source, text=True, check=True)


def link_versioned(soname, source):
    script = Path("versions.map")
    script.write_text(f"{soname} {{ global: *; }};")
    link(soname, source, f"-Wl,--version-script={script}")


def shim_gpu_libraries():
    libraries = [*LIB.glob("*.so"), *SITE.glob("torchvision/*.so")]
    wanted = symbols("--undefined-only", libraries)
    link_versioned("libcudnn.so.8", CUDNN)
    for soname in ("libcupti.so.12", "libnvToolsExt.so.1"):
        names = sorted(name.partition("@")[0] for name in wanted if name.endswith(soname))
        link_versioned(soname, "".join(f'extern "C" int {n}() {{ return 1; }}\n' for n in names))

    link("libtorch_cuda.so", TORCH_CUDA)
    missing = wanted - symbols("--defined-only", [*libraries, LIB / "libtorch_cuda.so"])
    names = sorted(filter(TORCH_SYMBOL.match, missing))
    stubs = "".join(f'extern "C" void {name}() {{ no_gpu(); }}\n' for name in names)
    link("libtorch_cuda.so", TORCH_CUDA + stubs, *SYSTEM_LIBRARIES)


if (LIB / "libc10_cuda.so").exists():
    shim_gpu_libraries()
link("libtorch_global_deps.so", "", *SYSTEM_LIBRARIES)
