set(base_folders posix linux)
find_package(Threads REQUIRED)
set_target_properties(tensorflow PROPERTIES SOVERSION 2)
target_link_libraries(tensorflow PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(tensorflow PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete LINKER:--gc-sections)
if(NOT CMAKE_C_FLAGS MATCHES "sanitize")
  set(complete_link LINKER:--no-undefined)
endif()
target_link_options(tensorflow PRIVATE ${complete_link})
set(module_libraries m Threads::Threads)
set(module_link_options ${complete_link} LINKER:--exclude-libs,ALL)

# The names and symbol versions under which programs know TensorFlow's library.
#
# The core's symbols have no version. A program that asks for one is satisfied as long as the file that it
# names has that version node, so the core and the stubs all carry the two nodes, empty.
set(package_dir ${PROJECT_SOURCE_DIR}/cmake/package)
set(other_names tensorflow_cc tensorflow_framework)

foreach(name ${other_names})
  add_library(${name} SHARED ${package_dir}/stub.c)
  set_target_properties(${name} PROPERTIES
    PREFIX lib SUFFIX .so.2 BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
  target_link_libraries(${name} PRIVATE -Wl,--no-as-needed tensorflow)
  # The linker does not look through a stub, so -lNAME leads to the core itself.
  file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  file(CREATE_LINK libtensorflow.so.2 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lib${name}.so SYMBOLIC)
endforeach()

foreach(name tensorflow ${other_names})
  target_link_options(${name} PRIVATE -Wl,--version-script=${package_dir}/versions.map)
  set_property(TARGET ${name} APPEND PROPERTY LINK_DEPENDS ${package_dir}/versions.map)
endforeach()
