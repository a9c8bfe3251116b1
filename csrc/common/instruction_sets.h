// Kernel files are compiled once per instruction set, named by INSTRUCTION_SET. Each defines a
// function table. Everything else in them has internal linkage, and they instantiate no standard
// template, so that the linker cannot select a copy with unsupported instructions.
#pragma once

// Declares the table `name` of each instruction set. `get_name()` returns the selected table.
#define DECLARE_TABLE(Table, set, name) \
    namespace set {                     \
    extern const Table name;            \
    }
#ifdef COLORSAL_X86
#define PER_INSTRUCTION_SET(Table, name)                                                         \
    DECLARE_TABLE(Table, BASE_INSTRUCTION_SET, name)                                             \
    DECLARE_TABLE(Table, avx2, name)                                                             \
    DECLARE_TABLE(Table, avx512, name)                                                           \
    static inline const Table& get_##name() {                                                    \
        const Table* const tables[] = {&BASE_INSTRUCTION_SET::name, &avx2::name, &avx512::name}; \
        return *tables[int(get_instruction_set())];                                              \
    }
#else
#define PER_INSTRUCTION_SET(Table, name)             \
    DECLARE_TABLE(Table, BASE_INSTRUCTION_SET, name) \
    static inline const Table& get_##name() { return BASE_INSTRUCTION_SET::name; }
#endif

namespace colorsal {

enum class InstructionSet { BASE, AVX2, AVX512 };

// The widest supported set, unless use_instruction_set has overridden it.
InstructionSet get_instruction_set();

}  // namespace colorsal
