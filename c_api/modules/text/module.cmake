# RE2 has only a C++ interface. Nothing else in the project needs a C++ compiler, so it may be absent.
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(STATUS "Leaving out the text module, which needs a C++ compiler")
  unset(CMAKE_CXX_COMPILER CACHE)  # The next build looks again.
  return()
endif()
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")

# Since 2023, RE2's header also calls Abseil, whose libraries pkg-config names.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(RE2 QUIET re2)
endif()

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_INCLUDES ${RE2_INCLUDE_DIRS})
set(CMAKE_REQUIRED_LIBRARIES re2 ${RE2_LDFLAGS})
check_cxx_source_compiles([[
  #include <re2/re2.h>
  int main() { return RE2::FullMatch("", RE2("")); }
]] TFC_RE2_LINKS)
unset(CMAKE_REQUIRED_INCLUDES)
unset(CMAKE_REQUIRED_LIBRARIES)
if(NOT TFC_RE2_LINKS)
  message(STATUS "Leaving out the text module, which needs: re2")
  unset(TFC_RE2_LINKS CACHE)
  return()
endif()

add_module(text HEADERS utf8proc.h LIBRARIES utf8proc)
if(TARGET pytfc_text)
  target_include_directories(pytfc_text SYSTEM PRIVATE ${RE2_INCLUDE_DIRS})
  target_link_libraries(pytfc_text PRIVATE re2 ${RE2_LDFLAGS})
endif()
