#include <atomic>

#include "binding.h"

#ifdef COLORSAL_X86
// __builtin_cpu_supports needs a run-time library that Clang does not link on Windows.
#include <cpuid.h>
#endif

#define STRINGIFY(name) #name
#define EXPAND_AND_STRINGIFY(name) STRINGIFY(name)

namespace colorsal {
namespace {

#ifdef COLORSAL_X86
struct CpuidLeaf {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    explicit CpuidLeaf(unsigned number) { __get_cpuid_count(number, 0, &eax, &ebx, &ecx, &edx); }
};

bool has_all_bits(unsigned bits, unsigned required_bits) {
    return (bits & required_bits) == required_bits;
}

constexpr unsigned YMM_REGISTERS = 0x06, ZMM_REGISTERS = 0xE6;

// XCR0 has a bit for each register state that the operating system saves on a context switch.
unsigned read_xcr0() {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

bool supports_avx2() {
    return has_all_bits(CpuidLeaf(1).ecx, bit_OSXSAVE | bit_AVX | bit_FMA) &&
           has_all_bits(read_xcr0(), YMM_REGISTERS) && has_all_bits(CpuidLeaf(7).ebx, bit_AVX2);
}

bool supports_avx512() {
    return supports_avx2() && has_all_bits(read_xcr0(), ZMM_REGISTERS) &&
           has_all_bits(CpuidLeaf(7).ebx, bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ);
}

// Returns the widest supported instruction set. All preceding ones are supported too.
InstructionSet detect_instruction_set() {
    if (supports_avx512()) return InstructionSet::AVX512;
    return supports_avx2() ? InstructionSet::AVX2 : InstructionSet::BASE;
}
#else
InstructionSet detect_instruction_set() { return InstructionSet::BASE; }
#endif

constexpr const char* INSTRUCTION_SET_NAMES[] = {EXPAND_AND_STRINGIFY(BASE_INSTRUCTION_SET), "avx2",
                                                 "avx512"};

std::atomic<InstructionSet> selected_instruction_set{detect_instruction_set()};

py::list list_instruction_sets() {
    py::list names;
    for (int index = int(detect_instruction_set()); index >= 0; --index)
        names.append(INSTRUCTION_SET_NAMES[index]);
    return names;
}

void use_instruction_set(const std::string& name) {
    int index = int(detect_instruction_set());
    while (index >= 0 && name != INSTRUCTION_SET_NAMES[index]) --index;
    check_argument(index >= 0, "name must be an instruction set that this processor supports");
    selected_instruction_set = InstructionSet(index);
}

}  // namespace

InstructionSet get_instruction_set() { return selected_instruction_set; }

}  // namespace colorsal

PYBIND11_MODULE(_core, module) {
    module.def("list_instruction_sets", colorsal::list_instruction_sets);
    module.def("use_instruction_set", colorsal::use_instruction_set);
    colorsal::bind_segmenter(module);
    colorsal::bind_contrast(module);
    colorsal::bind_image(module);
    colorsal::bind_scorer(module);
}
