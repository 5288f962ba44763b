# find_package(tensorflow) gives the target tensorflow::tensorflow.
if(NOT TARGET tensorflow::tensorflow)
  get_filename_component(_tensorflow_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(tensorflow::tensorflow SHARED IMPORTED)
  set_target_properties(tensorflow::tensorflow PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_tensorflow_prefix}/include")
  if(WIN32)
    set_target_properties(tensorflow::tensorflow PROPERTIES
      IMPORTED_LOCATION "${_tensorflow_prefix}/lib/tensorflow.dll"
      IMPORTED_IMPLIB "${_tensorflow_prefix}/lib/tensorflow.lib")
  else()
    set_target_properties(tensorflow::tensorflow PROPERTIES
      IMPORTED_LOCATION "${_tensorflow_prefix}/lib/libtensorflow.so.2"
      IMPORTED_SONAME libtensorflow.so.2)
  endif()
  unset(_tensorflow_prefix)
endif()
