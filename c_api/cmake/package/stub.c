// A library under one of TensorFlow's other names. It holds no code: it only brings in the core.
typedef int Nothing;
