# The names and symbol versions under which programs know TensorFlow's library, and the installation.
#
# The core's symbols have no version. A program that asks for one is satisfied as long as the file that it
# names has that version node, so the core and the stubs all carry the two nodes, empty.
set(package_dir ${CMAKE_CURRENT_LIST_DIR}/package)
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
  target_link_options(${name} PRIVATE LINKER:--version-script=${package_dir}/versions.map)
  set_property(TARGET ${name} APPEND PROPERTY LINK_DEPENDS ${package_dir}/versions.map)
endforeach()

configure_file(${package_dir}/tensorflow.pc.in tensorflow.pc @ONLY)

# The whole folder: the core, its other names, and whichever optional modules were built beside it.
install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ DESTINATION lib USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/../include/ DESTINATION include)
install(FILES ${PROJECT_BINARY_DIR}/tensorflow.pc DESTINATION lib/pkgconfig)
install(FILES ${package_dir}/tensorflow-config.cmake DESTINATION lib/cmake/tensorflow)
