set(package_dir ${CMAKE_CURRENT_LIST_DIR}/package)
if(NOT WIN32)
  set(run_time_path " -Wl,-rpath,\${libdir}")
endif()
configure_file(${package_dir}/tensorflow.pc.in tensorflow.pc @ONLY)

# The whole folder: the core, its other names, and whichever optional modules were built beside it.
install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ DESTINATION lib USE_SOURCE_PERMISSIONS PATTERN *.pdb EXCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/../include/ DESTINATION include)
install(FILES ${PROJECT_BINARY_DIR}/tensorflow.pc DESTINATION lib/pkgconfig)
install(FILES ${package_dir}/tensorflow-config.cmake DESTINATION lib/cmake/tensorflow)
