# These link the library's objects, because the pool and the cgroup reader are tested directly.
ffk_add_gtest(ffk_cpu_tests
  SOURCES isa_test.cpp machine_test.cpp pool_test.cpp threads_test.cpp
  LIBRARIES ffk_test_support ffk_objects)

# An instruction that the processor lacks ends the emulator, and with it the test. Sanitizers
# reserve more address space than it can map.
if(FFK_TARGET_X86_64 AND NOT "${CMAKE_C_FLAGS} ${CMAKE_EXE_LINKER_FLAGS}" MATCHES "-fsanitize|-march")
  find_program(FFK_QEMU_X86_64 qemu-x86_64)
  set(names without_avx avx_only avx2_only avx2_without_os_support)
  set(processors qemu64 SandyBridge Haswell Haswell,-xsave)
  foreach(name processor IN ZIP_LISTS names processors)
    foreach(program IN ITEMS ffk_tests ffk_cpu_tests)
      add_test(NAME OldCpu.${name}/${program}
        COMMAND ${FFK_QEMU_X86_64} -cpu ${processor} $<TARGET_FILE:${program}>
                --gtest_filter=*Quick*:Dispatch.*-*/gpu)
      if(NOT FFK_QEMU_X86_64)
        set_tests_properties(OldCpu.${name}/${program} PROPERTIES DISABLED ON)
      endif()
    endforeach()
  endforeach()
endif()
