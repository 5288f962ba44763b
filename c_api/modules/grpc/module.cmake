add_module(grpc HEADERS grpc/grpc.h LIBRARIES grpc gpr)
