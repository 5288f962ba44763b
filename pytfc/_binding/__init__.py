"""The C library as Python sees it: calls, statuses, arrays, attrs and protobuf."""
