add_module(grpc HEADERS grpc/grpc.h LIBRARIES grpc gpr QUIET)
if(NOT TARGET pytfc_grpc)
  add_module(grpc HEADERS grpc/grpc.h LIBRARIES grpc gpr OPTIONS -DBEFORE_GRPC_1_45)
endif()
