# Each modules/NAME/module.cmake calls add_module(NAME HEADERS x.h ... LIBRARIES x ...), which builds that folder
# into a library beside the core. A library with two names is x|y. OPTIONS go to the compiler, FLAGS to the linker.
# QUIET is for a first choice, which another call follows.
#
# A module is left out, with a message, if its header or library is absent or of a version that it does not
# compile or link with. So it is first built on trial, and again whenever its libraries change.
set_source_files_properties(core/module/module.c PROPERTIES COMPILE_DEFINITIONS
  MODULE_FILE_NAME="${CMAKE_SHARED_MODULE_PREFIX}pytfc_%s${CMAKE_SHARED_MODULE_SUFFIX}")

function(leave_out_module name reason)
  if(NOT needed_QUIET)
    message(STATUS "Leaving out the ${name} module: ${reason}")
  endif()
  set(stale ${CMAKE_SHARED_MODULE_PREFIX}pytfc_${name}${CMAKE_SHARED_MODULE_SUFFIX})
  file(REMOVE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${stale})
endfunction()

# Sets `log` to the compiler's complaints, or to nothing. Only a success is remembered.
function(try_module name sources folders libraries log)
  set(${log} "" PARENT_SCOPE)
  foreach(path ${libraries})
    if(EXISTS ${path})
      file(TIMESTAMP ${path} time)
      list(APPEND times ${time})
    endif()
  endforeach()
  string(MD5 key "${folders};${libraries};${times};${ARGN}")
  if(key STREQUAL TFC_TRIED_${name})
    return()
  endif()
  set(CMAKE_POSITION_INDEPENDENT_CODE OFF)  # Or the trial, which CMake takes for a program, gets -fPIE.
  set(trial ${PROJECT_BINARY_DIR}/trials/${name})
  get_directory_property(own_folders INCLUDE_DIRECTORIES)
  try_compile(is_built ${trial} SOURCES ${sources}
    CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${own_folders};${folders}"
    COMPILE_DEFINITIONS -D_GNU_SOURCE -fPIC -Werror=implicit-function-declaration ${ARGN}
    LINK_OPTIONS -shared ${module_link_options} LINK_LIBRARIES ${libraries} OUTPUT_VARIABLE output)
  if(is_built)
    set(TFC_TRIED_${name} ${key} CACHE INTERNAL "")
  else()
    file(WRITE ${trial}/log.txt "${output}")
    set(${log} ${trial}/log.txt PARENT_SCOPE)
  endif()
  unset(is_built CACHE)
endfunction()

function(add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 needed QUIET "" "HEADERS;LIBRARIES;FLAGS;OPTIONS")
  set(folder ${PROJECT_SOURCE_DIR}/modules/${name})
  file(GLOB module_sources CONFIGURE_DEPENDS ${folder}/*.c ${folder}/*.cc)
  if(module_sources MATCHES "[.]cc" AND NOT CMAKE_CXX_COMPILER)
    leave_out_module(${name} "it needs a C++ compiler")
    return()
  endif()
  foreach(header ${needed_HEADERS})
    find_path(TFC_HEADER_${header} ${header})
    list(APPEND folders ${TFC_HEADER_${header}})
  endforeach()
  foreach(library ${needed_LIBRARIES})
    string(REPLACE "|" ";" names ${library})
    string(MAKE_C_IDENTIFIER TFC_LIBRARY_${library} found)
    find_library(${found} NAMES ${names})
    list(APPEND libraries ${${found}})
  endforeach()
  if("${folders};${libraries}" MATCHES "NOTFOUND")
    list(JOIN needed_LIBRARIES ", " listing)
    leave_out_module(${name} "it needs ${listing}")
    return()
  endif()
  list(APPEND libraries ${needed_FLAGS} ${module_libraries})
  try_module(${name} "${module_sources}" "${folders}" "${libraries}" log ${needed_OPTIONS})
  if(log)
    leave_out_module(${name} "it does not build with these versions of its libraries. See ${log}")
    return()
  endif()
  add_library(pytfc_${name} MODULE ${module_sources})
  target_include_directories(pytfc_${name} SYSTEM PRIVATE ${folders})
  target_compile_options(pytfc_${name} PRIVATE ${needed_OPTIONS})
  target_link_libraries(pytfc_${name} PRIVATE ${libraries})
  target_link_options(pytfc_${name} PRIVATE ${module_link_options})
endfunction()

# Some libraries have only a C++ interface. Nothing else needs a C++ compiler, so it may be absent.
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
  set(CMAKE_CXX_STANDARD 17)
  set(CMAKE_CXX_VISIBILITY_PRESET hidden)
  set(CMAKE_CXX_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")
else()
  unset(CMAKE_CXX_COMPILER CACHE)  # The next build looks again.
endif()

file(GLOB modules CONFIGURE_DEPENDS modules/*/module.cmake)
foreach(module ${modules})
  include(${module})
endforeach()
