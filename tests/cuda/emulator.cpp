// Stands in for NVIDIA's driver and NVRTC, so that the fused engine's kernels are tested where there is no device.
// The host's compiler builds each program with device.h, which is at DEVICE_HEADER. Fresh memory is all NaN.

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

namespace {

struct Program {
    std::string folder, output;
};

struct Index {
    unsigned x, y;
};

int copy(void *to, const void *from, size_t bytes) { return std::memcpy(to, from, bytes), 0; }

}  // namespace

extern "C" {

int nvrtcCreateProgram(Program **program, const char *source, ...) {
    std::string folder = std::filesystem::temp_directory_path() / "netbag-emulator-XXXXXX";
    if (!mkdtemp(folder.data())) return 1;
    std::ofstream(folder + "/source.cpp") << source;
    return *program = new Program{folder, {}}, 0;
}

// The "binary" is the folder that holds the library.
int nvrtcCompileProgram(Program *program, ...) {
    const std::string command = "cd '" + program->folder + "' && c++ -std=c++17 -O1 -shared -fPIC -fno-gnu-unique " +
                                "-static-libstdc++ -Wl,--exclude-libs,ALL -Wl,-Bsymbolic " +
                                "-fno-strict-aliasing -U_FORTIFY_SOURCE -Wall -Wextra -Werror -Wno-unknown-pragmas " +
                                "-Wno-unused -Wno-unused-parameter -Wno-maybe-uninitialized " +
                                "-include '" DEVICE_HEADER "' source.cpp -o kernels.so 2> log";
    const bool failed = std::system(command.c_str()) != 0;
    std::ifstream log(program->folder + "/log");
    program->output = failed ? std::string(std::istreambuf_iterator<char>(log), {}) : program->folder;
    return failed;
}

int nvrtcGetCUBINSize(Program *program, size_t *size) { return *size = program->output.size(), 0; }
int nvrtcGetCUBIN(Program *program, char *to) { return copy(to, program->output.data(), program->output.size()); }
int nvrtcGetProgramLogSize(Program *program, size_t *size) { return nvrtcGetCUBINSize(program, size); }
int nvrtcGetProgramLog(Program *program, char *to) { return nvrtcGetCUBIN(program, to); }
int nvrtcDestroyProgram(Program **program) { return delete *program, 0; }

int cuModuleLoadData(void **module, const char *folder) {
    *module = dlopen((std::string(folder) + "/kernels.so").c_str(), RTLD_NOW);
    std::filesystem::remove_all(folder);
    return *module == nullptr;
}
int cuModuleUnload(void *module) { return dlclose(module); }
int cuModuleGetFunction(void **function, void *module, const char *name) { return !(*function = dlsym(module, name)); }

int cuLaunchKernel(void *function, unsigned across, unsigned down, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned shared_bytes, void *, void **arguments, void **) {
    Dl_info found;
    if (!dladdr(function, &found) || shared_bytes > 227 * 1024) return 1;
    void *module = dlopen(found.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    const auto launch = reinterpret_cast<void (*)(void *, bool, Index, unsigned, size_t, void **)>(dlsym(module, "launch"));
    launch(function, found.dli_sname == std::string("rearrange"), {across, down}, threads, shared_bytes, arguments);
    return dlclose(module);
}

// Compute capability 9.0, with two multiprocessors.
int cuDeviceGetAttribute(int *value, int attribute, int) {
    return *value = attribute == 75 ? 9 : attribute == 16 ? 2 : attribute == 81 ? 228 * 1024 : 0, 0;
}
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuMemGetInfo_v2(size_t *free, size_t *) { return *free = size_t(1) << 36, 0; }
int cuGetErrorString(int, const char **text) { return *text = "the emulator failed", 0; }

int cuMemAlloc_v2(void **address, size_t bytes) {
    if (posix_memalign(address, 256, bytes) != 0) return 2;
    return std::memset(*address, 0xff, bytes), 0;
}
int cuMemHostAlloc(void **address, size_t bytes, unsigned) { return cuMemAlloc_v2(address, bytes); }
int cuMemFree_v2(void *address) { return std::free(address), 0; }
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *) { return copy(to, from, bytes); }
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *) { return copy(to, from, bytes); }
int cuMemsetD8Async(void *to, unsigned char value, size_t bytes, void *) { return std::memset(to, value, bytes), 0; }

int nvrtcVersion(...) { return 0; }
int cuInit(...) { return 0; }
int cuDevicePrimaryCtxRetain(...) { return 0; }
int cuCtxSetCurrent(...) { return 0; }
int cuStreamCreate(...) { return 0; }
int cuStreamSynchronize(...) { return 0; }
int cuFuncSetAttribute(...) { return 0; }
}
