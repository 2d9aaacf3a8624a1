# These link the library's objects, because the pool and the cgroup reader are tested directly.
ffk_add_gtest(ffk_cpu_tests
  SOURCES dispatch_test.cpp int16_test.cpp isa_test.cpp machine_test.cpp pool_test.cpp
    threads_test.cpp values_test.cpp
  LIBRARIES ffk_test_support ffk_objects)

# An instruction that the processor lacks ends the emulator, and with it the test. Sanitizers
# reserve more address space than it can map.
if(FFK_TARGET_X86_64 AND NOT "${CMAKE_C_FLAGS} ${CMAKE_EXE_LINKER_FLAGS}" MATCHES "-fsanitize|-march")
  find_program(FFK_QEMU_X86_64 qemu-x86_64)
  function(ffk_add_old_cpu_test name processor program filter)
    add_test(NAME OldCpu.${name}/${program}
      COMMAND ${FFK_QEMU_X86_64} -cpu ${processor} $<TARGET_FILE:${program}> --gtest_filter=${filter})
    if(NOT FFK_QEMU_X86_64)
      set_tests_properties(OldCpu.${name}/${program} PROPERTIES DISABLED ON)
    endif()
  endfunction()

  # What runs on the oldest runs on the others, which must only choose the right kernels.
  ffk_add_old_cpu_test(without_avx qemu64 ffk_tests *Quick*-*/gpu)
  ffk_add_old_cpu_test(without_avx qemu64 ffk_cpu_tests *Quick*:Dispatch.*)
  ffk_add_old_cpu_test(avx_only SandyBridge ffk_cpu_tests Dispatch.*)
  ffk_add_old_cpu_test(avx2_without_os_support Haswell,-xsave ffk_cpu_tests Dispatch.*)
  ffk_add_old_cpu_test(avx2_only Haswell ffk_cpu_tests Dispatch.*:Isa.QuickEvery*/avx2)
endif()
