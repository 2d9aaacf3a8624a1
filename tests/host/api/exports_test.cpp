// The library's dynamic symbols, read from its file. A stray one could clash with the caller's.
#include <ffk/ffk.h>
#include <gtest/gtest.h>

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <fstream>

namespace {

template <typename T> T read_at(std::ifstream &file, size_t offset) {
    T value{};
    file.seekg(offset).read(reinterpret_cast<char *>(&value), sizeof value);
    return value;
}

std::vector<std::string> exported_symbols(const char *path) {
    std::ifstream file(path, std::ios::binary);
    const auto header = read_at<ElfW(Ehdr)>(file, 0);
    const auto section = [&](size_t index) {
        return read_at<ElfW(Shdr)>(file, header.e_shoff + index * header.e_shentsize);
    };
    std::vector<std::string> names;
    for (size_t index = 0; index < header.e_shnum; index++) {
        const ElfW(Shdr) table = section(index);
        for (size_t at = 0; table.sh_type == SHT_DYNSYM && at < table.sh_size;
             at += table.sh_entsize) {
            const auto symbol = read_at<ElfW(Sym)>(file, table.sh_offset + at);
            if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL)
                continue;
            const size_t name = section(table.sh_link).sh_offset + symbol.st_name;
            std::getline(file.seekg(name), names.emplace_back(), '\0');
        }
    }
    return names;
}

TEST(Library, ExportsOnlyItsOwnNames) {
    Dl_info library;
    ASSERT_NE(dladdr(ffk_version(), &library), 0);
    ASSERT_TRUE(std::strstr(library.dli_fname, "libffk.so")) << library.dli_fname;
    const std::vector<std::string> names = exported_symbols(library.dli_fname);
    for (const std::string &name : names)
        ASSERT_TRUE(name.starts_with("ffk_")) << name;
    EXPECT_EQ(std::count(names.begin(), names.end(), "ffk_run"), 1);
    // The prefix alone would let the library's inner functions through.
    EXPECT_EQ(std::count(names.begin(), names.end(), "ffk_fail"), 0);
}

} // namespace
